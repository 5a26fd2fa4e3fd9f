"""Each rule's step, on vectors.

A rule has `start(theta)`, `choose(shown, t, key)`, `learn(shown, t, x)`, where x holds the played
features and then the reward, `width(index)` and `rounding_error()`.
"""

import math
from typing import Any, NamedTuple

from eluderjax.inference.tracking import REFRESH_FALL, REFRESH_ROUNDS
from eluderjax.kernels.cpu.choice import argmax, best_for
from eluderjax.kernels.cpu.draws import Key, below, log, threefry, uniform
from eluderjax.kernels.cpu.gaussian import Factor, dot
from eluderjax.kernels.cpu.jit import inlined, part
from eluderjax.kernels.cpu.memory import Shape, advance, gather, scratch
from eluderjax.kernels.cpu.vector import Vec, any_lane, fma, fnma, larger, sqrt, where
from eluderjax.random import DRAW, TIE


@inlined
def _observe(factor: Factor, noise_sd: float, x: Any) -> Vec:
    for j in range(factor.shape.dim + 1):
        x[j] /= noise_sd
    return factor.absorb(x)


@inlined
def _any_action(shown: Any, key: Key) -> Vec:
    """What `argmax` picks when all actions tie."""
    return below(threefry(key, 0, TIE)[0], shown.count)


@part
class Blind(NamedTuple):
    """`Uniform`."""

    shape: Shape

    def start(self, theta: Any) -> None:
        pass

    def choose(self, shown: Any, t: int, key: Key) -> Vec:
        return _any_action(shown, key)

    def learn(self, shown: Any, t: int, x: Any) -> None:
        pass

    def width(self, index: Vec) -> Vec:
        return self.shape.zero

    def rounding_error(self) -> Vec:
        return self.shape.zero


@part
class Mean(NamedTuple):
    """Stands in for a sampler, and always gives the Gaussian's mean."""

    shape: Shape

    def sample(self, factor: Factor, key: Key, theta: Any) -> None:
        factor.mean(theta)


@part
class Plugin(NamedTuple):
    """`Thompson`, `Greedy` and `EpsilonGreedy`: play the action that is best for one θ."""

    shape: Shape
    factor: Factor
    noise_sd: float
    sampler: Any
    epsilon: float
    scores: Any  # [offered]

    def start(self, theta: Any) -> None:
        self.factor.reset()

    def choose(self, shown: Any, t: int, key: Key) -> Vec:
        theta = scratch(self.shape)
        self.sampler.sample(self.factor, key, theta)
        index = best_for(self.shape, shown, theta, key, self.scores)
        if self.epsilon > 0:
            explores = uniform(self.shape, threefry(key, 0, DRAW)[0]) < self.epsilon
            index = where(explores, _any_action(shown, key), index)
        return index

    def learn(self, shown: Any, t: int, x: Any) -> None:
        _observe(self.factor, self.noise_sd, x)

    def width(self, index: Vec) -> Vec:
        return self.shape.zero

    def rounding_error(self) -> Vec:
        return self.factor.rounding_error()


@part
class Optimist(NamedTuple):
    """UCB on an ellipsoid, with the terms of `inference.ellipsoids.Radius`.

    If `tracks`, it follows `inference.tracking`; otherwise it refreshes in every round.
    """

    shape: Shape
    factor: Factor
    noise_sd: float
    per_log_det: float
    per_log_round: float
    constant: float
    per_norm: float
    norm_bound: float  # NaN for the instance's own ‖θ‖
    tracks: bool
    means: Any  # [offered]
    variances: Any  # [offered]
    floors: Any  # [offered]
    scores: Any  # [offered]
    offset: Any  # [1]: per_norm · norm_bound
    radius: Any  # [1]
    margin: Any  # [1]: negative in the lanes that need a refresh

    def start(self, theta: Any) -> None:
        self.factor.reset()
        if math.isnan(self.norm_bound):
            self.offset[0] = self.per_norm * sqrt(dot(self.shape, theta, theta))
        else:
            self.offset[0] = self.shape.zero + self.per_norm * self.norm_bound

    def choose(self, shown: Any, t: int, key: Key) -> Vec:
        shape, factor = self.shape, self.factor
        if not self.tracks or (t - 1) % REFRESH_ROUNDS == 0:
            self.margin[0] = shape.zero - 1
        if any_lane(self.margin[0] < 0):
            self.refresh(shown, self.margin[0] < 0)
        square = self.constant + self.per_log_round * log(shape.zero + t)
        for i in range(shape.dim if self.per_log_det else 0):
            at = i * (shape.dim + 2)
            square += (2 * self.per_log_det) * log(factor.rows[at] / factor.first[at])
        radius = self.radius[0] = sqrt(larger(square, 0)) + self.offset[0]
        best = shape.zero - math.inf
        for k in range(shown.count):
            score = self.scores[k] = fma(radius, sqrt(self.variances[k]), self.means[k])
            best = larger(score, best)
        return argmax(shape, key, self.scores, shown.count, best)

    def refresh(self, shown: Any, stale: Vec) -> None:
        theta, work = scratch(self.shape), scratch(self.shape)
        self.factor.mean(theta)
        for k in range(shown.count):
            x = advance(shown.features, k * self.shape.dim)
            mean, variance = dot(self.shape, x, theta), self.factor.whiten(x, work)
            self.means[k] = where(stale, mean, self.means[k])
            self.variances[k] = where(stale, variance, self.variances[k])
            self.floors[k] = where(stale, REFRESH_FALL * variance, self.floors[k])

    def learn(self, shown: Any, t: int, x: Any) -> None:
        shape = self.shape
        spread = sqrt(_observe(self.factor, self.noise_sd, x))
        if not self.tracks:
            return
        surprise, gain = x[shape.dim] / spread, scratch(shape)
        for j in range(shape.dim):
            gain[j] = x[j] * spread
        self.factor.solve(gain)
        shortfall = shape.zero
        for k in range(shown.count):
            overlap = dot(shape, advance(shown.features, k * shape.dim), gain)
            self.means[k] = fma(overlap, surprise, self.means[k])
            variance = self.variances[k] = fnma(overlap, overlap, self.variances[k])
            shortfall = larger(self.floors[k] - variance, shortfall)
        self.margin[0] = 0 - shortfall

    def width(self, index: Vec) -> Vec:
        return 2 * self.radius[0] * sqrt(gather(self.variances, index, 0))

    def rounding_error(self) -> Vec:
        return self.factor.rounding_error() + 0 * self.radius[0]  # NaN if the radius overflowed
