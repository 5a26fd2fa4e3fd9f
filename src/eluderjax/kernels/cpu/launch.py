"""The host's side of the CPU kernels for finite classes and MDPs: memory, calls and results."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from eluderjax import random
from eluderjax.compiler import target
from eluderjax.kernels import support
from eluderjax.kernels.cpu import jit
from eluderjax.kernels.cpu.build import Builder
from eluderjax.kernels.cpu.driver import Job, drive
from eluderjax.kernels.cpu.memory import Buffer, Shape
from eluderjax.kernels.player import Keeper, Outcome

STRETCH_SECONDS = 0.25  # between the moments at which a long call can save its state


class Host:
    """One agent in one environment. After `compile`, several threads may call `play` at once."""

    backend = "fused"
    workers: int | None = None

    def __init__(
        self,
        repeats: int,
        seed: int,
        checkpoints: np.ndarray,
        records: Mapping[str, Any],
        dtype: str,
    ) -> None:
        self.shape = Shape(jit.lanes(np.dtype(dtype).itemsize), dtype)
        self._repeats, self._records = repeats, records
        self._seed = random.hash_seed(seed)
        self._checkpoints = self.shape.scalars(checkpoints, np.int64)
        self._stop = self.shape.scalars([0], np.int64)
        self._counters: list[Buffer] = []
        self._idle: list[tuple] = []
        self._diagnostics: list[str] = []  # fields of the job
        self.block_size = self.span = self.shape.lanes
        self.device = target.host().description
        self.records = {
            name: np.zeros((), np.int32 if source == "action" else dtype)
            for name, source in records.items()
        }

    def _use(self, builder: Any, driver: Callable) -> None:
        self._builder, self._driver = builder, driver
        self.block_bytes = builder.vectors() * self.span * np.dtype(self.shape.dtype).itemsize

    def _load(self, world: Any, first: int) -> None:
        """Give the world the truth of the group from `first` on, unless the kernel draws it."""

    def compile(self) -> None:
        world, rule, counter = workspace = self._workspace()
        self._drive: Callable = jit.compiled(self._driver, (world, rule, self._job(0, 0, counter)))
        self._idle.append(workspace)

    def play(self, first: int, count: int, keeper: Keeper | None = None) -> Outcome:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._workspace()
        world, rule, counter = workspace
        job = self._job(first, count, counter)
        self._load(world, first)
        if keeper is None:
            self._drive(world, rule, job)
        else:
            self._drive_in_stretches(world, rule, job, keeper)
        if self._stop.array[0] and (job.groups > 1 or job.reached.array[1] < job.points):
            raise InterruptedError
        self._idle.append(workspace)

        def rows(name: str) -> np.ndarray:
            values = np.moveaxis(getattr(job, name).array, -1, 1)
            values = values.reshape(-1, *values.shape[2:])[:count]
            return values.view(np.int32) if name == "action" else values

        return Outcome(
            regret=rows("regret"),
            uniform_regret=rows("uniform_regret"),
            records={name: rows(source) for name, source in self._records.items()},
            diagnostics={name: rows(name) for name in self._diagnostics},
        )

    def steps_done(self) -> int:
        """Instance-steps so far, counting the lanes that only pad a group."""
        return self.shape.lanes * sum(int(counter.array[0]) for counter in self._counters)

    def stop(self) -> None:
        self._stop.array[0] = 1

    def _drive_in_stretches(self, world: Any, rule: Any, job: Job, keeper: Keeper) -> None:
        def state() -> dict[str, np.ndarray]:
            changing = (world, rule, job._replace(checkpoints=None, stop=None, rounds_done=None))
            shared = self._builder.shared()
            own = (buffer for buffer in _buffers(changing) if buffer not in shared)
            return {f"{jit.sources()[:8]}.{i}": b.array for i, b in enumerate(dict.fromkeys(own))}

        # The names hold a digest of the kernel, since another may lay its memory out otherwise.
        if (saved := keeper.restore()) is not None and set(saved) == set(arrays := state()):
            for name, array in arrays.items():
                array[...] = saved[name]
            job.rounds_done.array[0] += job.reached.array[0]
        reached, stride = job.reached.array, 16
        while reached[1] < job.points and not self._stop.array[0]:
            began = time.perf_counter()
            self._drive(world, rule, job._replace(until=min(int(reached[0]) + stride, job.until)))
            stride = int(stride * STRETCH_SECONDS / (time.perf_counter() - began)) + 1
            if reached[1] < job.points and not self._stop.array[0] and keeper.due():
                keeper.save(state())
        if reached[0] and reached[1] < job.points and keeper.due():
            keeper.save(state())

    def _workspace(self) -> tuple:
        counter = self.shape.scalars([0], np.int64)
        self._counters.append(counter)
        return *self._builder.build(), counter

    def _job(self, first: int, count: int, counter: Buffer) -> Job:
        shape, points = self.shape, len(self._checkpoints.array)
        groups = -(-count // shape.lanes)
        instances = (first + np.arange(groups * shape.lanes)).reshape(groups, shape.lanes)
        keys, truth_keys = (shape.vectors(groups, dtype=np.uint32) for _ in range(2))
        keys.array[:] = instances + self._seed[0]
        truth_keys.array[:] = instances // self._repeats + self._seed[0]
        recorded = points if self._records else 0
        return Job(
            groups=groups,
            keys=keys,
            truth_keys=truth_keys,
            seed=int(self._seed[1]),
            checkpoints=self._checkpoints,
            points=points,
            recording=bool(self._records),
            regret=shape.vectors(groups, points),
            action=shape.vectors(groups, recorded, dtype=np.uint32),
            reward=shape.vectors(groups, recorded),
            width=shape.vectors(groups, recorded),
            uniform_regret=shape.vectors(groups),
            ruled_out=shape.vectors(groups),
            until=int(self._checkpoints.array[-1]),
            reached=shape.scalars([0, 0], np.int64),
            totals=shape.vectors(4),
            stop=self._stop,
            rounds_done=counter,
        )


class FiniteKernel(Host):
    """The host of an agent on a finite class."""

    def __init__(
        self,
        env: Any,
        agent: Any,
        seed: int,
        checkpoints: np.ndarray,
        records: Mapping[str, Any],
        dtype: str,
    ) -> None:
        super().__init__(env.repeats, seed, checkpoints, records, dtype)
        self._use(Builder(self.shape, env, support.start(env, agent, int(checkpoints[-1]))), drive)
        self._diagnostics = ["ruled_out"]


def _buffers(part: Any) -> Iterator[Buffer]:
    if isinstance(part, Buffer):
        yield part
    elif isinstance(part, tuple):
        for field in part:
            yield from _buffers(field)
