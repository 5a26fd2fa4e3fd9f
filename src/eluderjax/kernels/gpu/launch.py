"""The host's side of the GPU kernel: lay out its memory, launch it, and read what it wrote.

A running kernel cannot be interrupted, so the horizon is played in stretches. Each leaves its
registers and shared memory to the next, so their lengths change no bit of the result.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from eluderjax.kernels.gpu import job
from eluderjax.kernels.gpu.card import Card, card
from eluderjax.kernels.gpu.variant import FINITE_RULES, GAUSSIAN_RULES, WARP, Variant
from eluderjax.kernels.player import Keeper, Outcome

FIRST_ROUNDS = 32  # of a call of `span` instances, before its pace is known
MOST_GROWTH = 64  # from one stretch to the next
STRETCH_SECONDS = 0.1
WAVES = 2  # of warps in a call, so that its last ones leave little of the card idle
CALL_BYTES = 2**26  # of curves; a call with longer ones waits on their copy, and not on the card
THREADS_PER_CARD = (2, 8)  # summing the curves on the host takes longer than playing them


class Kernel:
    """A `kernels.player.Player`. Each call of `play` goes to the device that has the fewest.

    `devices` are JAX's, all of one kind. Call it under the precision of `variant.dtype`.
    """

    backend = "fused"

    def __init__(
        self,
        variant: Variant,
        env: Any,
        agent: Any,
        seed: int,
        checkpoints: np.ndarray,
        records: Mapping[str, Any],
        devices: Sequence[Any],
    ) -> None:
        self._variant, self._checkpoints, self._records = variant, checkpoints, records
        self._settings = job.settings(variant, env, agent, seed)
        self._calls = {card(device.local_hardware_id): 0 for device in devices}
        self._stopped, self._lock, self._steps = False, threading.Lock(), 0
        self._curves = {"regret": variant.dtype} | {
            source: "int32" if source == "action" else variant.dtype for source in records.values()
        }
        self.records = {name: np.zeros((), self._curves[s]) for name, s in records.items()}
        self.device = f"gpu ({devices[0].device_kind})"
        self.block_size = WARP // variant.team
        self.block_bytes = 2**16 + variant.shared_bytes  # a block's state, while it is saved
        curves = len(checkpoints) * sum(np.dtype(t).itemsize for t in self._curves.values())
        blocks = WAVES * next(iter(self._calls)).warps(variant)
        self.span = self.block_size * max(min(blocks, CALL_BYTES // curves // self.block_size), 1)
        fewest, most = (len(devices) * count for count in THREADS_PER_CARD)
        self.workers: int | None = max(fewest, min(most, os.cpu_count() or 1))

    def compile(self) -> None:
        for each in self._calls:
            with each.turn():
                each.program(self._variant)

    def play(self, first: int, count: int, keeper: Keeper | None = None) -> Outcome:
        with self._least_busy() as chosen, chosen.turn():
            made = self._play(chosen, first, -(-count // self.block_size), keeper)
        finals = made["finals"][:count]
        return Outcome(
            regret=made["regret"][:count],
            uniform_regret=finals[:, 0],
            records={name: made[source][:count] for name, source in self._records.items()},
            diagnostics={name: finals[:, i] for name, i in _diagnostics(self._variant).items()},
        )

    def steps_done(self) -> int:
        return self._steps

    def stop(self) -> None:
        self._stopped = True

    @contextlib.contextmanager
    def _least_busy(self) -> Iterator[Card]:
        with self._lock:
            chosen = min(self._calls, key=self._calls.__getitem__)
            self._calls[chosen] = self._calls.pop(chosen) + 1  # now last, so equals take turns
        try:
            yield chosen
        finally:
            with self._lock:
                self._calls[chosen] -= 1

    def _play(
        self, chosen: Card, first: int, blocks: int, keeper: Keeper | None
    ) -> dict[str, np.ndarray]:
        program, instances = chosen.program(self._variant), blocks * self.block_size
        arguments, buffers = self._lay_out(chosen, blocks, program.saved_bytes)
        state = keeper.restore() if keeper is not None else None
        done = kept = 0 if state is None else self._restore(state, buffers)
        horizon, stretch = int(self._checkpoints[-1]), FIRST_ROUNDS // -(-instances // self.span)
        self._count(done * instances)
        while done < horizon:
            stopping = self._stopped
            if keeper is not None and done > kept and keeper.due():
                keeper.save(self._state(kept := done, buffers))
            if stopping:
                raise InterruptedError
            rounds = min(max(stretch, 1), horizon - done)
            arguments["first"], arguments["points_done"] = first, self._points(done)
            arguments["done"], arguments["until"] = done, done + rounds
            began = time.perf_counter()
            program.run(blocks, arguments)
            growth = STRETCH_SECONDS / (time.perf_counter() - began)
            done, stretch = done + rounds, int(rounds * min(growth, MOST_GROWTH))
            self._count(rounds * instances)
        return {name: buffers[name].get() for name in (*self._curves, "finals")}

    def _lay_out(self, chosen: Card, blocks: int, saved_bytes: int) -> tuple[np.ndarray, dict]:
        """The kernel's argument, and the buffers on the card that it points to."""
        dtype, points = self._variant.dtype, len(self._checkpoints)
        instances, arguments = blocks * self.block_size, np.zeros(1, job.layout(dtype))
        buffers = {
            **{name: chosen.empty((instances, points), t) for name, t in self._curves.items()},
            "finals": chosen.empty((instances, 3), dtype),
            "saved": chosen.empty((blocks, saved_bytes), np.uint8),
            "checkpoints": chosen.put(np.append(self._checkpoints, 0).astype(np.int32)),
        }
        for name, value in (self._settings | {"points": points}).items():
            if job.FIELDS[name].endswith("*"):
                buffers[name] = chosen.put(np.ascontiguousarray(value, dtype))
            else:
                arguments[name] = value
        for name, buffer in buffers.items():
            arguments[name] = buffer.data.ptr
        return arguments, buffers

    def _state(self, done: int, buffers: Mapping[str, Any]) -> dict[str, np.ndarray]:
        curves = {name: buffers[name].get()[:, : self._points(done)] for name in self._curves}
        return {"done": np.array(done), "saved": buffers["saved"].get(), **curves}

    def _restore(self, state: Mapping[str, np.ndarray], buffers: Mapping[str, Any]) -> int:
        """Returns the rounds that were done."""
        buffers["saved"].set(np.asarray(state["saved"]))
        for name in self._curves:
            missing = len(self._checkpoints) - state[name].shape[1]
            buffers[name].set(np.pad(state[name], ((0, 0), (0, missing))))
        return int(state["done"])

    def _points(self, rounds: int) -> int:
        return int(np.searchsorted(self._checkpoints, rounds, side="right"))

    def _count(self, steps: int) -> None:
        with self._lock:
            self._steps += steps


def _diagnostics(variant: Variant) -> dict[str, int]:
    """For each diagnostic that the estimator reports, its column of the job's `finals`."""
    if variant.rule in FINITE_RULES:
        return {"ruled_out": 2}
    if variant.rule in GAUSSIAN_RULES:
        return {"rounding_error": 1, **({"unconverged": 2} if variant.counting else {})}
    return {}
