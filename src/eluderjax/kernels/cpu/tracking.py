"""`eluderjax.inference.tracking` on vectors."""

from typing import Any, NamedTuple

from eluderjax.inference.tracking import REFRESH_FALL
from eluderjax.kernels.cpu.choice import Podium, empty_podium, rank, sweep
from eluderjax.kernels.cpu.gaussian import Factor, dot
from eluderjax.kernels.cpu.jit import part
from eluderjax.kernels.cpu.memory import Shape, advance, scratch
from eluderjax.kernels.cpu.vector import Vec, fma, fnma, larger, sqrt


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
