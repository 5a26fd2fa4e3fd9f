"""Scoring only the actions that can win, which keeps the work within the L1 cache."""

import math
from typing import Any, NamedTuple

import numpy as np

from eluderjax import environments
from eluderjax.inference.tracking import REFRESH_FALL, REFRESH_ROUNDS
from eluderjax.kernels.cpu.jit import inlined, part
from eluderjax.kernels.cpu.memory import Shape, as_scalars, gather
from eluderjax.kernels.cpu.tracking import Tracked
from eluderjax.kernels.cpu.vector import Vec, absolute, fma, lane, larger, sqrt, where

FEWEST_ACTIONS = 32
MOST_PLUGIN_DIM = 24  # `Plugin` needs variances only for the list, and they cost O(Kd²)


def longest_useful(env: environments.Linear, optimistic: bool) -> int:
    """The length past which a list costs more than it saves."""
    actions, dim = env.shape
    if (
        not env.static_offer
        or actions < FEWEST_ACTIONS
        or (dim > MOST_PLUGIN_DIM and not optimistic)
    ):
        return 0
    if getattr(env, "table", ()) is None:
        return 2 * actions // 3
    return actions // (2 if optimistic else 5)  # all lanes share a table, so it is quick to score


@inlined
def drift(shape: Shape, t: int) -> float:
    """A generous guess at how many standard deviations θ̂ moves between two refreshes."""
    return 1.5 * math.sqrt(REFRESH_ROUNDS * shape.dim / t)


@part
class Shortlist(NamedTuple):
    """Each lane's actions that may win before the next refresh, in their order.

    Take an action with mean m and standard deviation s at a refresh, when the fit was θ̂. As V only
    grows, its later mean under any θ is at most m + ‖θ − θ̂‖_V·s, and its standard deviation at
    most s. While the bound that follows is below the best listed score for every action left out,
    the list's winner is the true one. So guesses set a list's length, but never a choice.
    """

    tracked: Tracked
    capacity: int
    ids: Any  # [capacity + 1] words
    rest: Any  # [3]: the largest m + reach·s among those left out, that reach, and their largest s

    @classmethod
    def allocate(cls, shape: Shape, radius: Any, capacity: int) -> "Shortlist":
        tracked = Tracked.allocate(shape, shape.vectors(capacity * shape.dim), radius, capacity)
        ids = shape.vectors(capacity + 1, dtype=np.uint32)
        return cls(tracked, capacity, ids, shape.vectors(3))

    def select(self, whole: Tracked, actions: int, low: Vec, reach: Vec, gain: float) -> int:
        """Make the list, just after a refresh. Returns its length, or 0 if it would be long.

        It guesses that an action's score stays below m + reach·s, and above m + low·s′, where s′ is
        s after the precision has risen by `gain`.
        """
        shape = whole.shape
        level = shape.zero - math.inf
        for k in range(actions):
            variance = whole.variances[k]
            level = larger(fma(low, sqrt(variance / fma(variance, gain, 1)), whole.means[k]), level)
            whole.scores[k] = fma(reach, sqrt(variance), whole.means[k])
        ceiling, widest, counts, spare = shape.zero - math.inf, shape.zero, shape.word, shape.word
        for k in range(actions):
            listed = whole.scores[k] >= level
            ceiling = where(listed, ceiling, larger(whole.scores[k], ceiling))
            widest = where(listed, widest, larger(whole.variances[k], widest))
            spare = where(listed, spare, k)
            counts += where(listed, shape.word + 1, 0)
        size = 0
        for n in range(shape.lanes):
            size = max(size, int(lane(counts, n)))
        if size > self.capacity:
            return 0
        self.rest[0], self.rest[1], self.rest[2] = ceiling, reach, sqrt(widest)
        self.copy(whole, actions, level, counts, spare, size)
        return size

    def copy(
        self, whole: Tracked, actions: int, level: Vec, counts: Vec, spare: Vec, size: int
    ) -> None:
        """A lane with a shorter list is padded with `spare`, which is left out, so cannot win."""
        shape, short = whole.shape, self.tracked
        ids, bounds = as_scalars(self.ids), as_scalars(whole.scores)
        for n in range(shape.lanes):
            place, least = n, lane(level, n)
            for k in range(actions):
                ids[place] = k
                place += shape.lanes * (bounds[k * shape.lanes + n] >= least)
        for k in range(size):
            self.ids[k] = where(counts > k, self.ids[k], spare)
            short.means[k] = gather(whole.means, self.ids[k], 0)
            variance = short.variances[k] = gather(whole.variances, self.ids[k], 0)
            short.floors[k] = REFRESH_FALL * variance
            rows = self.ids[k] * shape.dim
            for j in range(shape.dim):
                short.features[k * shape.dim + j] = gather(whole.features, rows, j)

    def lapsed(self, reach: Vec, best: Vec) -> Vec:
        """The lanes where an action left out, with a score up to m + reach·s, might win."""
        margin = 64 * self.tracked.shape.eps * absolute(best)
        return fma(larger(reach - self.rest[1], 0), self.rest[2], self.rest[0]) + margin >= best
