"""Picking each lane's best action."""

import math
from typing import Any

from eluderjax.kernels.cpu.draws import Key, below, threefry
from eluderjax.kernels.cpu.gaussian import dot
from eluderjax.kernels.cpu.jit import inlined
from eluderjax.kernels.cpu.memory import Shape, advance
from eluderjax.kernels.cpu.vector import Vec, any_lane, larger, where
from eluderjax.random import TIE, TIE_EPSILONS


@inlined
def argmax(shape: Shape, key: Key, scores: Any, count: int, best: Vec) -> Vec:
    """`eluderjax.random.argmax`, given the best score. Always in range, whatever the scores."""
    slack = TIE_EPSILONS * shape.eps
    threshold = best * where(best > 0, shape.zero + (1 - slack), 1 + slack)
    index = ties = place = shape.word
    for k in range(count):
        tied = scores[k] >= threshold
        index = where(tied, place, index)
        ties += where(tied, shape.word + 1, 0)
        place += 1
    if any_lane(ties > 1):
        pick, seen = below(threefry(key, 0, TIE)[0], ties), shape.word
        for k in range(count):
            tied = scores[k] >= threshold
            index = where(tied & (seen == pick), k, index)
            seen += where(tied, shape.word + 1, 0)
    return index


@inlined
def sweep(count: int, t: int) -> tuple[int, int]:
    """Where round t's pass over the actions starts, and its stride.

    Passes go back and forth, so each starts with the features that are still in the L1 cache.
    """
    return (0, 1) if t % 2 else (count - 1, -1)


@inlined
def best_for(shape: Shape, shown: Any, theta: Any, t: int, key: Key, scores: Any) -> Vec:
    """The index of the action that is best for θ."""
    best = shape.zero - math.inf
    k, stride = sweep(shown.size, t)
    for _ in range(shown.size):
        score = scores[k] = dot(shape, advance(shown.features, k * shape.dim), theta)
        best = larger(score, best)
        k += stride
    return argmax(shape, key, scores, shown.size, best)
