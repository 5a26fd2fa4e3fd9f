"""Each rule's step, on vectors.

A rule has `start(theta)`, `choose(shown, t, key)`, `learn(x)`, where x holds the played
features and then the reward, `width(index)` and `rounding_error()`.
"""

import math
from typing import Any, NamedTuple

from eluderjax.inference.tracking import REFRESH_FALL, REFRESH_ROUNDS
from eluderjax.kernels.cpu.choice import (
    Podium,
    Predictions,
    best_of,
    empty_podium,
    rank,
    sweep,
    winner,
)
from eluderjax.kernels.cpu.draws import Key, below, log, threefry, uniform
from eluderjax.kernels.cpu.gaussian import Factor, dot
from eluderjax.kernels.cpu.jit import inlined, part
from eluderjax.kernels.cpu.memory import Shape, advance, gather, scratch
from eluderjax.kernels.cpu.vector import Vec, any_lane, fma, fnma, larger, sqrt, where
from eluderjax.random import DRAW, TIE


@inlined
def _observe(factor: Factor, noise_sd: float, x: Any) -> Vec:
    for j in range(factor.shape.dim + 1):
        x[j] *= 1 / noise_sd
    return factor.absorb(x)


@inlined
def _any_action(shown: Any, key: Key) -> Vec:
    """What `argmax` picks when all actions tie."""
    return below(threefry(key, 0, TIE)[0], shown.size)


@part
class Blind(NamedTuple):
    """`Uniform`."""

    shape: Shape

    def start(self, theta: Any) -> None:
        pass

    def choose(self, shown: Any, t: int, key: Key) -> Vec:
        return _any_action(shown, key)

    def learn(self, x: Any) -> None:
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
    predictions: Predictions

    def start(self, theta: Any) -> None:
        self.factor.reset()

    def choose(self, shown: Any, t: int, key: Key) -> Vec:
        theta = scratch(self.shape)
        self.sampler.sample(self.factor, key, theta)
        for j in range(self.shape.dim):
            self.predictions.theta[j] = theta[j]
        index = best_of(self.shape, self.predictions, shown.size, t, key)
        if self.epsilon > 0:
            explores = uniform(threefry(key, 0, DRAW)[0], self.shape.zero) < self.epsilon
            index = where(explores, _any_action(shown, key), index)
        return index

    def learn(self, x: Any) -> None:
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
    pending: Any  # [d + 1]: the last observation's u, and then how many g it moved θ̂ by
    offset: Any  # [1]: per_norm · norm_bound
    radius: Any  # [1]
    log_dets: Any  # [2]: ln(det V / det V₁) now, and at the last refresh

    def start(self, theta: Any) -> None:
        self.factor.reset()
        if math.isnan(self.norm_bound):
            self.offset[0] = self.per_norm * sqrt(dot(self.shape, theta, theta))
        else:
            self.offset[0] = self.shape.zero + self.per_norm * self.norm_bound

    def choose(self, shown: Any, t: int, key: Key) -> Vec:
        shape, due = self.shape, (t - 1) % REFRESH_ROUNDS == 0
        if due:
            self.log_dets[0] = self.factor.log_det()
        square = self.constant + self.per_log_det * self.log_dets[0]
        if self.per_log_round:
            square += self.per_log_round * log(shape.zero + t)
        self.radius[0] = sqrt(larger(square, 0)) + self.offset[0]
        podium, stale = empty_podium(shape), shape.zero == 0
        if self.tracks and not due:
            podium, stale = self.downdate(shown, t), self.fallen(shown)
        if any_lane(stale):
            podium = self.refresh(shown, stale)
        return winner(shape, podium, self, shown.size, key)

    def score(self, k: int) -> Vec:
        return fma(self.radius[0], sqrt(self.variances[k]), self.means[k])

    def downdate(self, shown: Any, t: int) -> Podium:
        """Follow the last observation."""
        shape, gain = self.shape, scratch(self.shape)
        for j in range(shape.dim):
            gain[j] = self.pending[j]
        self.factor.solve(gain)
        surprise, podium = self.pending[shape.dim], empty_podium(shape)
        k, stride = sweep(shown.size, t)
        for _ in range(shown.size):
            overlap = dot(shape, advance(shown.features, k * shape.dim), gain)
            self.means[k] = fma(overlap, surprise, self.means[k])
            self.variances[k] = fnma(overlap, overlap, self.variances[k])
            podium = rank(podium, self.score(k), k)
            k += stride
        return podium

    def fallen(self, shown: Any) -> Vec:
        """The lanes where a variance is below its floor. None falls by more than det V rises."""
        possible = self.log_dets[0] - self.log_dets[1] > -math.log(REFRESH_FALL)
        shortfall = self.shape.zero
        for k in range(shown.size if any_lane(possible) else 0):
            shortfall = larger(self.floors[k] - self.variances[k], shortfall)
        return possible & (shortfall > 0)

    def refresh(self, shown: Any, stale: Vec) -> Podium:
        """Score from the factor in the stale lanes, leaving the others' bits as they are."""
        theta, work = scratch(self.shape), scratch(self.shape)
        self.factor.mean(theta)
        self.log_dets[1] = where(stale, self.log_dets[0], self.log_dets[1])
        podium = empty_podium(self.shape)
        for k in range(shown.size):
            x = advance(shown.features, k * self.shape.dim)
            self.means[k] = where(stale, dot(self.shape, x, theta), self.means[k])
            variance = where(stale, self.factor.whiten(x, work), self.variances[k])
            self.variances[k] = variance
            self.floors[k] = where(stale, REFRESH_FALL * variance, self.floors[k])
            podium = rank(podium, self.score(k), k)
        return podium

    def learn(self, x: Any) -> None:
        d = self.shape.dim
        scale = _observe(self.factor, self.noise_sd, x)
        for j in range(d):
            self.pending[j] = x[j] * scale
        self.pending[d] = x[d] / scale
        self.log_dets[0] += 2 * log(scale)

    def width(self, index: Vec) -> Vec:
        return 2 * self.radius[0] * sqrt(gather(self.variances, index, 0))

    def rounding_error(self) -> Vec:
        return self.factor.rounding_error() + 0 * self.radius[0]  # NaN if the radius overflowed
