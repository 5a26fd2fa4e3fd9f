"""The host's side of the CPU kernel: lay out its memory, call it, and read what it wrote."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from eluderjax import agents, environments, random
from eluderjax.agents.optimism import Optimist
from eluderjax.kernels import support
from eluderjax.kernels.cpu import jit, rules
from eluderjax.kernels.cpu.choice import Predictions
from eluderjax.kernels.cpu.driver import Job, drive
from eluderjax.kernels.cpu.gaussian import Factor, sampler
from eluderjax.kernels.cpu.memory import Buffer, Shape
from eluderjax.kernels.cpu.shortlist import Shortlist, longest_useful
from eluderjax.kernels.cpu.tracking import Tracked
from eluderjax.kernels.cpu.world import build_world
from eluderjax.kernels.player import Outcome


class Kernel:
    """One agent in one environment. After `compile`, several threads may call `play` at once."""

    backend = "fused"

    def __init__(
        self,
        env: environments.Linear,
        agent: Any,
        seed: int,
        checkpoints: np.ndarray,
        records: Mapping[str, Any],
        dtype: str,
    ) -> None:
        self.shape = Shape(env.shape[1], jit.lanes(np.dtype(dtype).itemsize), dtype)
        self._env, self._agent, self._records = env, agent, records
        self._seed = random.hash_seed(seed)
        self._checkpoints = self.shape.scalars(checkpoints, np.int64)
        self._stop = self.shape.scalars([0], np.int64)
        self._counters: list[Buffer] = []
        self._idle: list[tuple] = []
        self._start = None
        if not isinstance(agent, agents.Uniform):
            self._start = support.start(env, agent, int(checkpoints[-1]))
        self.block_size = self.shape.lanes
        self.device = jit.processor()
        self.records = {
            name: np.zeros((), np.int32 if source == "action" else dtype)
            for name, source in records.items()
        }
        actions, dim = env.shape
        features = (env.offer_size * (not env.static_offer) + actions * (env.table is None)) * dim
        vectors = features + actions * (12 + dim) + 8 * dim * (dim + 1)
        self.block_bytes = vectors * self.shape.lanes * np.dtype(dtype).itemsize

    def compile(self) -> None:
        world, rule, counter = workspace = self._workspace()
        self._drive: Callable = jit.compiled(drive, (world, rule, self._job(0, 0, counter)))
        self._idle.append(workspace)

    def play(self, first: int, count: int) -> Outcome:
        """Play `count` instances from `first` on."""
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._workspace()
        world, rule, counter = workspace
        job = self._job(first, count, counter)
        self._drive(world, rule, job)
        self._idle.append(workspace)

        def rows(name: str) -> np.ndarray:
            values = np.moveaxis(getattr(job, name).array, -1, 1)
            values = values.reshape(-1, *values.shape[2:])[:count]
            return values.view(np.int32) if name == "action" else values

        return Outcome(
            regret=rows("regret"),
            uniform_regret=rows("uniform_regret"),
            records={name: rows(source) for name, source in self._records.items()},
            diagnostics={"rounding_error": rows("rounding_error")} if self._start else {},
        )

    def steps_done(self) -> int:
        """Instance-steps so far, counting the lanes that only pad a group."""
        return self.shape.lanes * sum(int(counter.array[0]) for counter in self._counters)

    def stop(self) -> None:
        """End every call within a round, leaving its output incomplete."""
        self._stop.array[0] = 1

    def _workspace(self) -> tuple:
        counter = self.shape.scalars([0], np.int64)
        self._counters.append(counter)
        world = build_world(self.shape, self._env)
        return world, self._rule(world.offers.shown.features), counter

    def _rule(self, features: Buffer) -> Any:
        shape, start, offered = self.shape, self._start, self._env.offer_size
        if start is None:
            return rules.Blind(shape)
        common = (shape, Factor.allocate(shape, start.rows), start.noise_sd)
        tracks, radius = self._env.static_offer, shape.vectors(1)
        whole = Tracked.allocate(shape, features, radius, offered)
        optimistic = isinstance(self._agent, Optimist)
        shortlist = Shortlist.allocate(shape, radius, longest_useful(self._env, optimistic))
        counts, dim = shape.scalars([0, 0], np.int64), shape.dim
        if optimistic:
            assert start.radius is not None
            memory = map(shape.vectors, (dim + 1, dim, 1, 2))
            return rules.Optimist(*common, *start.radius, tracks, whole, shortlist, counts, *memory)
        draws: Any = rules.Mean(shape)
        epsilon, spread = float(getattr(self._agent, "epsilon", 0)), 0.0
        if isinstance(self._agent, agents.Thompson):
            draws = sampler(shape, start.rows, start.norm_bound)
            spread = dim**0.5 + 1.75  # about 1 draw in 200 is farther
        anchor, theta = shape.vectors(dim), shape.vectors(dim)
        scorers = (
            Predictions(shape, t.features, theta, t.scores) for t in (whole, shortlist.tracked)
        )
        return rules.Plugin(
            *common, draws, epsilon, spread, whole, shortlist, counts, anchor, theta, *scorers
        )

    def _job(self, first: int, count: int, counter: Buffer) -> Job:
        shape, points = self.shape, len(self._checkpoints.array)
        groups = -(-count // shape.lanes)
        instances = (first + np.arange(groups * shape.lanes)).reshape(groups, shape.lanes)
        keys, truth_keys = (shape.vectors(groups, dtype=np.uint32) for _ in range(2))
        keys.array[:] = instances + self._seed[0]
        truth_keys.array[:] = instances // self._env.repeats + self._seed[0]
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
            rounding_error=shape.vectors(groups),
            stop=self._stop,
            rounds_done=counter,
        )
