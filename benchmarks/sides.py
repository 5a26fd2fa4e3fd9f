"""The contestants, and how they are timed against each other."""

import contextlib
import functools
import os
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import baseline
import numpy as np

import eluderjax as ej

AGENTS = {
    "thompson": ej.agents.Thompson(),
    "oful": ej.agents.OFUL(1.0, regularization=baseline.OFUL_RIDGE),
}
BATCHES = (32, 64, 128, 256, 512, 1024)


class Side(NamedTuple):
    play: Callable[[], np.ndarray]  # gives each instance's final regret
    horizon: int = 1000


class Timing(NamedTuple):
    rates: list[float]  # instance-steps per second, in each heat
    regret: np.ndarray

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)

    def over(self, other: "Timing") -> list[float]:
        return [mine / theirs for mine, theirs in zip(self.rates, other.rates, strict=True)]


def race(heats: int, *sides: Side) -> list[Timing]:
    """Time the sides in turn, after a heat that compiles. Turns even out a noisy machine."""
    rates: list[list[float]] = [[] for _ in sides]
    regrets = [side.play() for side in sides]
    for _ in range(heats):
        for side, times, regret in zip(sides, rates, regrets, strict=True):
            began = time.perf_counter()
            side.play()
            times.append(len(regret) * side.horizon / (time.perf_counter() - began))
    return [Timing(*pair) for pair in zip(rates, regrets, strict=True)]


@contextlib.contextmanager
def cores(count: int) -> Iterator[None]:
    """Confine this thread, and the threads and processes that it starts, to so many cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(before)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def ours(
    agent: str,
    instances: int,
    *,
    backend: str = "fused",
    threads: int = 2,
    horizon: int = 1000,
) -> Side:
    env = ej.environments.Linear(10, 100, prior_variance=10.0, reveal_norm=True)
    return simulated(env, AGENTS[agent], instances, backend, threads, horizon)


def simulated(
    env: Any, agent: Any, instances: int, backend: str, threads: int = 2, horizon: int = 1000
) -> Side:
    """The whole call of `simulate`, with the curves that it keeps by default."""

    def play() -> np.ndarray:
        with cores(threads):
            runs = ej.simulate(env, agent, horizon, instances, backend=backend)
        return runs.regret.values[0, :, -1]

    return Side(play, horizon)


_build = functools.cache(baseline.build)


def theirs(agent: str, instances: int, batch: int, *, threads: int = 1) -> Side:
    return batched(_build(agent, 10, 100, 1000), instances, batch, threads)


def batched(compiled: Callable, instances: int, batch: int, threads: int = 1) -> Side:
    """A JAX baseline. XLA may use both cores, however many threads call it."""
    keys = list(baseline.batches(instances, batch))

    def play() -> np.ndarray:
        if threads == 1:
            return np.concatenate([compiled(row) for row in keys])
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(lambda row: np.asarray(compiled(row)), keys)))

    return Side(play)


@functools.cache
def best_batch(agent: str, threads: int = 1) -> int:
    return fastest(lambda batch: theirs(agent, 1024, batch, threads=threads), BATCHES)


def fastest(side: Callable[[int], Side], batches: tuple[int, ...]) -> int:
    """The batch size at which a baseline is fastest on this machine."""
    timings = race(2, *map(side, batches))
    return batches[int(np.argmax([max(timing.rates) for timing in timings]))]
