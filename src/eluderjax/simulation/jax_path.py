"""The JAX back end: `vmap` over a padded block of instances, in short stretches of rounds.

XLA's rounding can depend on the batch's shape, so instance i always sits at place i mod B of a
block of B. A running XLA program cannot be interrupted, so the horizon is played in stretches.
Their length is an argument of one compiled program, and so changes no bit of the result.
"""

import contextlib
import functools
import math
import re
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from eluderjax import random
from eluderjax.kernels.player import Outcome
from eluderjax.simulation.boxes import box, unbox
from eluderjax.simulation.episode import Carry, Episode, draw
from eluderjax.simulation.memory import tree_bytes
from eluderjax.simulation.records import Source

CPU_BLOCK, CPU_BLOCK_BYTES = 64, 2**24
ACCELERATOR_BLOCK, ACCELERATOR_BLOCK_BYTES = 4096, 2**31
WORKING_COPIES = 4  # of an instance and a state, as an allowance for XLA's temporaries
SLOTS = 256  # checkpoints that one stretch can hold
STRETCH_SECONDS = 0.25
# Whole blocks already run side by side, so splitting each small operation only adds waiting.
_CPU_OPTIONS: Any = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
# A batched LAPACK call or a callback blocks a thread of XLA's pool while it waits for the others.
# Programs that make such calls can deadlock if they run side by side.
_ONE_AT_A_TIME = threading.Lock()


@contextlib.contextmanager
def precision(dtype: str) -> Iterator[None]:
    """Compute in `dtype` on this thread, with full-precision products in users' pieces too."""
    with jax.enable_x64(dtype == "float64"), jax.default_matmul_precision("highest"):
        yield


def devices() -> list[Any]:
    """This process's devices of JAX's default kind, or the one that `jax.default_device` names."""
    chosen = jax.config.values["jax_default_device"]
    return jax.local_devices(backend=chosen) if isinstance(chosen, str | None) else [chosen]


class JaxPlayer:
    """A `kernels.player.Player` for any agent in any environment."""

    backend = "jax"

    def __init__(
        self,
        env: Any,
        agent: Any,
        seed: int,
        checkpoints: np.ndarray,
        records: Mapping[str, Source],
        dtype: str,
        block_size: int | None,
    ) -> None:
        self._pieces = box((env, agent, dict(records)))
        self._seed, self._dtype = random.hash_seed(seed), dtype
        self._horizon, self._count = int(checkpoints[-1]), len(checkpoints)
        self._slots = min(SLOTS, self._count)
        self._checkpoints = np.pad(checkpoints.astype(np.int32), (0, self._slots))
        self._device = devices()[0]
        self._stopped, self._lock, self._steps, self._stretch = False, threading.Lock(), 0, 1
        self.device = f"{self._device.platform} ({self._device.device_kind})"
        with self._settings():
            self._carry, self.records, truth, _ = _survey.eval_shape(self._pieces, self._horizon)
        each = WORKING_COPIES * tree_bytes((self._carry, truth)) + self._slots * tree_bytes(
            self.records
        )
        most, room = (CPU_BLOCK, CPU_BLOCK_BYTES)
        if self._device.platform != "cpu":
            most, room = (ACCELERATOR_BLOCK, ACCELERATOR_BLOCK_BYTES)
        self.block_size = block_size or min(most, 2 ** max((room // each).bit_length() - 1, 0))
        self.block_bytes = self.block_size * each

    def compile(self) -> None:
        with self._settings():
            self._pieces = jax.device_put(self._pieces)
            self._blank = jax.tree.map(
                lambda leaf: jnp.zeros((self.block_size, *leaf.shape), leaf.dtype), self._carry
            )
            lowered = _stretch.lower(*self._arguments(0, self._blank, 0, 0, 0), self._horizon)
            self._program = lowered.compile(
                _CPU_OPTIONS if self._device.platform == "cpu" else None
            )
        calls_out = re.search(r"custom_call @\w*(lapack|callback)", lowered.as_text())
        self._turn = _ONE_AT_A_TIME if calls_out else contextlib.nullcontext()

    def play(self, first: int, count: int) -> Outcome:
        with self._settings():
            blocks = [self._play_block(at) for at in range(first, first + count, self.block_size)]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *blocks)

    def steps_done(self) -> int:
        return self._steps

    def stop(self) -> None:
        self._stopped = True

    @contextlib.contextmanager
    def _settings(self) -> Iterator[None]:
        with precision(self._dtype), jax.default_device(self._device):
            yield

    def _arguments(self, first: int, carry: Carry, done: int, until: int, saved: int) -> tuple:
        instances = np.arange(first, first + self.block_size, dtype=np.uint32)
        ends = self._checkpoints[saved : saved + self._slots]
        rounds = np.array([done, until], np.int32)
        return self._pieces, self._seed, instances, carry, rounds, ends

    def _play_block(self, first: int) -> Outcome:
        carry, done, saved, parts = self._blank, 0, 0, []
        while done < self._horizon:
            if self._stopped:
                raise InterruptedError
            ends = self._checkpoints[saved : min(saved + self._slots, self._count)]
            until = min(done + self._stretch, int(ends[-1]))
            arguments = self._arguments(first, carry, done, until, saved)
            with self._turn:
                began = time.perf_counter()
                carry, slots, diagnostics = jax.block_until_ready(self._program(*arguments))
            filled = int(np.searchsorted(ends, until, side="right"))
            parts.append(jax.tree.map(lambda x, n=filled: np.array(np.asarray(x)[:, :n]), slots))
            pace = (until - done) / (time.perf_counter() - began)
            with self._lock:
                self._stretch = max(math.ceil(pace * STRETCH_SECONDS), 1)
                self._steps += (until - done) * self.block_size
            done, saved = until, saved + filled
        regret, records = jax.tree.map(lambda *x: np.concatenate(x, axis=1), *parts)
        return Outcome(regret, np.asarray(carry.totals)[:, 1], records, jax.device_get(diagnostics))


@functools.partial(jax.jit, static_argnames="horizon")
def _survey(pieces: Any, horizon: int) -> tuple:
    """Trace all that a run will, to find faults and sizes without compiling."""
    env, agent, records = unbox(pieces)
    key = random.key(0)
    game = Episode(env, agent, key, horizon, records)
    values = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), game.record_shapes)
    truth = draw(env, key)
    offer = env.offer(truth, jnp.int32(1), random.stream(key, 1, random.Stream.OFFER))
    return game.start, values, box((truth, offer)), game.diagnostics(game.start)


@functools.partial(jax.jit, static_argnames="horizon")
def _stretch(
    pieces: Any,
    seed: Array,
    instances: Array,
    carry: Carry,
    rounds: Array,
    ends: Array,
    horizon: int,
) -> Any:
    """Play the rounds after `rounds[0]` up to `rounds[1]`; slot i gets the values of `ends[i]`."""
    env, agent, records = unbox(pieces)

    def play(instance: Array, carry: Carry) -> tuple:
        game = Episode(env, agent, random.Key(seed, instance), horizon, records)

        def step(t: Array, loop: tuple) -> tuple:
            carry, slots, slot = loop
            carry, values = game.step(carry, t)
            slots = jax.tree.map(
                lambda column, value: jax.lax.dynamic_update_index_in_dim(column, value, slot, 0),
                slots,
                (carry.totals[0], values),
            )
            return carry, slots, slot + (t == ends[slot]).astype(jnp.int32)

        carry = jax.lax.cond(rounds[0] == 0, lambda: game.start, lambda: carry)
        slots = jax.tree.map(
            lambda value: jnp.zeros((len(ends), *value.shape), value.dtype),
            (carry.totals[0], game.record_shapes),
        )
        loop = jax.lax.fori_loop(rounds[0] + 1, rounds[1] + 1, step, (carry, slots, jnp.int32(0)))
        shapes = jax.eval_shape(game.diagnostics, loop[0])
        blank = jax.tree.map(lambda value: jnp.zeros(value.shape, value.dtype), shapes)
        last = rounds[1] == horizon
        return *loop[:2], jax.lax.cond(last, game.diagnostics, lambda _: blank, loop[0])

    return jax.vmap(play)(instances, carry)
