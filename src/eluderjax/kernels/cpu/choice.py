"""Picking each lane's best action, as `eluderjax.random.argmax` does.

One pass keeps the two best scores in registers. Only if they tie are the scores computed again,
which leaves the L1 cache to the features.
"""

import math
from typing import Any, NamedTuple

from eluderjax.kernels.cpu.draws import Key, below, threefry, uniform
from eluderjax.kernels.cpu.gaussian import dot
from eluderjax.kernels.cpu.jit import inlined, part
from eluderjax.kernels.cpu.memory import Shape, advance
from eluderjax.kernels.cpu.vector import Vec, any_lane, larger, smaller, where
from eluderjax.random import DRAW, TIE, TIE_EPSILONS

Podium = tuple[Vec, Vec, Vec]  # the best score, its index, and the second-best score


@inlined
def empty_podium(shape: Shape) -> Podium:
    return shape.zero - math.inf, shape.word, shape.zero - math.inf


@inlined
def rank(podium: Podium, score: Vec, k: int) -> Podium:
    best, index, second = podium
    return larger(score, best), where(score > best, k, index), larger(smaller(score, best), second)


@inlined
def winner(shape: Shape, podium: Podium, scorer: Any, size: int, key: Key) -> Vec:
    """The index to play. It is always in range, whatever the scores."""
    best, index, second = podium
    slack = TIE_EPSILONS * shape.eps
    threshold = best * where(best > 0, shape.zero + (1 - slack), 1 + slack)
    if any_lane(second >= threshold):
        ties = seen = shape.word
        for k in range(size):
            scorer.scores[k] = scorer.score(k)
            ties += where(scorer.scores[k] >= threshold, shape.word + 1, 0)
        pick = below(threefry(key, 0, TIE)[0], ties)
        for k in range(size):
            tied = scorer.scores[k] >= threshold
            index = where(tied & (seen == pick), k, index)
            seen += where(tied, shape.word + 1, 0)
    return index


@inlined
def any_action(size: int, key: Key) -> Vec:
    """What `argmax` picks when all actions tie."""
    return below(threefry(key, 0, TIE)[0], size)


@inlined
def or_explore(shape: Shape, index: Vec, epsilon: float, size: int, key: Key) -> Vec:
    """`index`, or with probability ε any action."""
    if epsilon > 0:
        explores = uniform(threefry(key, 0, DRAW)[0], shape.zero) < epsilon
        index = where(explores, any_action(size, key), index)
    return index


@inlined
def sweep(size: int, t: int) -> tuple[int, int]:
    """Where round t's pass over the actions starts, and its stride.

    Passes go back and forth, so each starts with the features that are still in the L1 cache.
    """
    return (0, 1) if t % 2 else (size - 1, -1)


@part
class Predictions(NamedTuple):
    """Scores each action by its mean under one θ."""

    shape: Shape
    features: Any
    theta: Any  # [d]
    scores: Any  # [offered]

    def score(self, k: int) -> Vec:
        return dot(self.shape, advance(self.features, k * self.shape.dim), self.theta)


@inlined
def rank_all(shape: Shape, scorer: Any, size: int, t: int) -> Podium:
    podium = empty_podium(shape)
    k, stride = sweep(size, t)
    for _ in range(size):
        podium = rank(podium, scorer.score(k), k)
        k += stride
    return podium


@part
class Listed(NamedTuple):
    """Scores each action by a value that is already known."""

    shape: Shape
    scores: Any  # [offered]
    values: Any  # [actions]. Where all are offered, it is `scores` itself.

    @classmethod
    def allocate(cls, shape: Shape, actions: int, offered: int) -> "Listed":
        scores = shape.vectors(offered)
        return cls(shape, scores, scores if offered == actions else shape.vectors(actions))

    def score(self, k: int) -> Vec:
        return self.scores[k]

    def pick(self, offers: Any, t: int, key: Key) -> Vec:
        """The offered action with the highest value."""
        offers.narrow_to_offer(self.values, self.scores)
        size = offers.shown.size
        return winner(self.shape, rank_all(self.shape, self, size, t), self, size, key)
