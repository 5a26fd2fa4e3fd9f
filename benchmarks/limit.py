"""The most multiply-adds that one core does in a second, at the kernel's vector width."""

import time
from typing import Any

import numba

from eluderjax.kernels.cpu import jit
from eluderjax.kernels.cpu.memory import Shape, scratch
from eluderjax.kernels.cpu.vector import fma

CHAINS = 12  # independent sums, enough to hide the latency of two pipelines
TURNS = 50_000_000


@numba.njit
def _spin(shape: Any, values: Any, turns: int) -> None:
    sums, factor = scratch(shape), values[CHAINS]
    for j in range(shape.dim):
        sums[j] = values[j]
    for _ in range(turns):
        for j in range(shape.dim):
            sums[j] = fma(factor, factor, sums[j])
    for j in range(shape.dim):
        values[j] = sums[j]


def multiply_adds_per_second() -> float:
    shape = Shape(CHAINS, jit.lanes(4), "float32")
    seconds = []
    for _ in range(6):
        began = time.perf_counter()
        _spin(shape, shape.vectors(CHAINS + 1), TURNS)
        seconds.append(time.perf_counter() - began)
    return TURNS * CHAINS * shape.lanes / min(seconds)
