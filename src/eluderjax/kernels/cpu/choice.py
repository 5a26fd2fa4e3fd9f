"""Picking each lane's best action, as `eluderjax.random.argmax` does."""

import math
from typing import Any, NamedTuple

from eluderjax.kernels.cpu.draws import Key, below, threefry
from eluderjax.kernels.cpu.jit import inlined, part
from eluderjax.kernels.cpu.memory import Shape
from eluderjax.kernels.cpu.vector import Vec, any_lane, larger, smaller, where
from eluderjax.random import TIE, TIE_EPSILONS


@inlined
def any_action(size: int, key: Key) -> Vec:
    """What `argmax` picks when all actions tie."""
    return below(threefry(key, 0, TIE)[0], size)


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

    def pick(self, offers: Any, key: Key) -> Vec:
        """The offered action with the highest value. It is always in range."""
        shape, scores = self.shape, self.scores
        offers.narrow_to_offer(self.values, scores)
        best, index, second = shape.zero - math.inf, shape.word, shape.zero - math.inf
        for k in range(offers.size):
            index, second = (
                where(scores[k] > best, k, index),
                larger(smaller(scores[k], best), second),
            )
            best = larger(scores[k], best)
        slack = TIE_EPSILONS * shape.eps
        threshold = best * where(best > 0, shape.zero + (1 - slack), 1 + slack)
        if any_lane(second >= threshold):
            ties = seen = shape.word
            for k in range(offers.size):
                ties += where(scores[k] >= threshold, shape.word + 1, 0)
            pick = below(threefry(key, 0, TIE)[0], ties)
            for k in range(offers.size):
                tied = scores[k] >= threshold
                index = where(tied & (seen == pick), k, index)
                seen += where(tied, shape.word + 1, 0)
        return index
