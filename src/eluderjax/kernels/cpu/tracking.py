"""`eluderjax.inference.tracking` on vectors, and a shortlist that spares most of its work."""

import math
from typing import Any, NamedTuple

import numpy as np

from eluderjax.inference.tracking import REFRESH_FALL, REFRESH_ROUNDS
from eluderjax.kernels.cpu.choice import Podium, empty_podium, rank, sweep
from eluderjax.kernels.cpu.gaussian import Factor, dot
from eluderjax.kernels.cpu.jit import part
from eluderjax.kernels.cpu.memory import Shape, advance, as_scalars, gather, scratch
from eluderjax.kernels.cpu.vector import Vec, absolute, fma, fnma, lane, larger, sqrt, where

FEWEST_ACTIONS = 32  # below this a list saves less than it costs
# These two trade a list's length against its chance of lapsing. Any values are correct.
EXPECTED_PLAYS = 16  # of the leading action before the next refresh
EXPECTED_DRIFT = 1.5  # of θ̂, in units of its usual √(64 d / t) standard deviations


@part
class Tracked(NamedTuple):
    """The means and the variances of up to `capacity` actions."""

    shape: Shape
    features: Any  # [capacity, d]
    radius: Any  # [1]
    means: Any  # [capacity]
    variances: Any  # [capacity]
    floors: Any  # [capacity]
    scores: Any  # [capacity], for passing use

    @classmethod
    def allocate(cls, shape: Shape, features: Any, radius: Any, capacity: int) -> "Tracked":
        return cls(shape, features, radius, *(shape.vectors(capacity) for _ in range(4)))

    def score(self, k: int) -> Vec:
        return fma(self.radius[0], sqrt(self.variances[k]), self.means[k])

    def refresh(self, factor: Factor, size: int) -> Podium:
        theta, work = scratch(self.shape), scratch(self.shape)
        factor.mean(theta)
        podium = empty_podium(self.shape)
        for k in range(size):
            x = advance(self.features, k * self.shape.dim)
            self.means[k] = dot(self.shape, x, theta)
            variance = self.variances[k] = factor.whiten(x, work)
            self.floors[k] = REFRESH_FALL * variance
            podium = rank(podium, self.score(k), k)
        return podium

    def downdate(self, gain: Any, surprise: Vec, size: int, t: int) -> Podium:
        """Follow an observation that moved θ̂ by surprise · gain."""
        podium = empty_podium(self.shape)
        k, stride = sweep(size, t)
        for _ in range(size):
            overlap = dot(self.shape, advance(self.features, k * self.shape.dim), gain)
            self.means[k] = fma(overlap, surprise, self.means[k])
            self.variances[k] = fnma(overlap, overlap, self.variances[k])
            podium = rank(podium, self.score(k), k)
            k += stride
        return podium

    def fallen(self, size: int) -> Vec:
        """The lanes where a variance is below its floor."""
        shortfall = self.shape.zero
        for k in range(size):
            shortfall = larger(self.floors[k] - self.variances[k], shortfall)
        return shortfall > 0


@part
class Shortlist(NamedTuple):
    """Each lane's actions that may win before the next refresh, in their order.

    Take an action with mean m and standard deviation s at a refresh. Later, with Δ the shift of θ̂
    since then, its score is at most m + (radius + ‖Δ‖_V)·s, as V only grows. While that bound is
    below the best listed score for all the actions left out, the list's winner is the true one.
    """

    tracked: Tracked
    capacity: int
    ids: Any  # [capacity + 1] words
    shift: Any  # [d]: Δ
    rest: Any  # [3]: the largest m + reach·s among those left out, that reach, and their largest s

    @classmethod
    def allocate(cls, shape: Shape, radius: Any, actions: int) -> "Shortlist":
        capacity = 2 * actions // 3 if actions >= FEWEST_ACTIONS else 0
        tracked = Tracked.allocate(shape, shape.vectors(capacity * shape.dim), radius, capacity)
        ids = shape.vectors(capacity + 1, dtype=np.uint32)
        return cls(tracked, capacity, ids, shape.vectors(shape.dim), shape.vectors(3))

    def select(self, whole: Tracked, actions: int, t: int, noise_sd: float) -> int:
        """Make the list, just after a refresh. Returns its length, or 0 if it would be long."""
        shape, radius = whole.shape, whole.radius[0]
        drift = EXPECTED_DRIFT * math.sqrt(REFRESH_ROUNDS * shape.dim / t)
        level = shape.zero - math.inf  # a guess at how low the best score will sink
        for k in range(actions):
            variance = whole.variances[k]
            later = sqrt(variance / fma(variance, EXPECTED_PLAYS / noise_sd**2, 1))
            level = larger(fma(radius - drift, later, whole.means[k]), level)
            whole.scores[k] = fma(radius + drift, sqrt(variance), whole.means[k])
        ceiling, widest, counts = shape.zero - math.inf, shape.zero, shape.word
        for k in range(actions):
            listed = whole.scores[k] >= level
            ceiling = where(listed, ceiling, larger(whole.scores[k], ceiling))
            widest = where(listed, widest, larger(whole.variances[k], widest))
            counts += where(listed, shape.word + 1, 0)
        size = 0
        for n in range(shape.lanes):
            size = max(size, int(lane(counts, n)))
        if size > self.capacity:
            return 0
        self.rest[0], self.rest[1], self.rest[2] = ceiling, radius + drift, sqrt(widest)
        self.copy(whole, actions, level, counts, size)
        return size

    def copy(self, whole: Tracked, actions: int, level: Vec, counts: Vec, size: int) -> None:
        shape, short = whole.shape, self.tracked
        ids, bounds = as_scalars(self.ids), as_scalars(whole.scores)
        for n in range(shape.lanes):
            place, least = n, lane(level, n)
            for k in range(actions):
                ids[place] = k
                place += shape.lanes * (bounds[k * shape.lanes + n] >= least)
        for k in range(size):  # A lane with a shorter list is padded with actions that cannot win.
            short.means[k] = where(counts > k, gather(whole.means, self.ids[k], 0), -math.inf)
            variance = short.variances[k] = gather(whole.variances, self.ids[k], 0)
            short.floors[k] = where(counts > k, REFRESH_FALL * variance, -math.inf)
            rows = self.ids[k] * shape.dim
            for j in range(shape.dim):
                short.features[k * shape.dim + j] = gather(whole.features, rows, j)
        for j in range(shape.dim):
            self.shift[j] = shape.zero

    def lapsed(self, factor: Factor, gain: Any, surprise: Vec, best: Vec) -> Vec:
        """Follow an observation. Returns the lanes where an action left out might now win."""
        shape = factor.shape
        for j in range(shape.dim):
            self.shift[j] = fma(gain[j], surprise, self.shift[j])
        overreach = larger(self.tracked.radius[0] + factor.length(self.shift) - self.rest[1], 0)
        margin = 64 * shape.eps * absolute(best)
        return fma(overreach, self.rest[2], self.rest[0]) + margin >= best
