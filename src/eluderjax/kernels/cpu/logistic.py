"""The logistic model on vectors: the online Laplace update, and the refitted mode."""

import math
from typing import Any, NamedTuple

from eluderjax.inference.glm import NEWTON_STEPS
from eluderjax.inference.newton import HALVINGS, LEAST_CURVATURE, SCALAR_STEPS, SUFFICIENT_SHARE
from eluderjax.kernels.cpu.counts import Counts
from eluderjax.kernels.cpu.functions import exp, log
from eluderjax.kernels.cpu.gaussian import Factor, dot
from eluderjax.kernels.cpu.jit import inlined, part
from eluderjax.kernels.cpu.memory import Shape, advance, scratch
from eluderjax.kernels.cpu.vector import (
    Vec,
    absolute,
    any_lane,
    fma,
    fnma,
    larger,
    negate,
    sqrt,
    where,
)

SLOW = 0.25  # a step that is longer than this share of the last one calls for a new Hessian


@inlined
def _derivatives(eta: Vec, y: Vec) -> tuple[Vec, Vec, Vec]:
    """The loss's slope and curvature, and 1 + e^−|η|."""
    small = exp(0 - absolute(eta))
    likely = 1 / (1 + small)
    unlikely = small * likely
    mean, rest = where(eta > 0, likely, unlikely), where(eta > 0, unlikely, likely)
    return (1 - y) * mean - y * rest, likely * unlikely, 1 + small


@part
class Online(NamedTuple):
    """`inference.newton.absorb_at_mode`. A lane stays at the point where it converged."""

    tolerance: float

    def observe(self, factor: Factor, x: Any) -> Vec:
        shape, d = factor.shape, factor.shape.dim
        whitened, y = scratch(shape), x[d]
        variance, centre = factor.whiten(x, whitened), shape.zero
        for i in range(d):
            centre = fma(whitened[i], factor.rows[i * (d + 1) + d], centre)
        eta, low = centre, shape.zero - math.inf
        high = last = shape.zero + math.inf
        slope = curvature = shape.zero
        done = shape.zero < 0
        for count in range(SCALAR_STEPS):
            slope, curvature, _ = _derivatives(eta, y)
            residual, steepness = fma(variance, slope, eta - centre), fma(variance, curvature, 1)
            step = (0 - residual) / steepness
            done = step * step * steepness <= self.tolerance**2 * variance
            done |= absolute(step) <= 4 * shape.eps * absolute(eta)
            if not any_lane(negate(done)) or count + 1 == SCALAR_STEPS:
                break
            low, high = where(residual > 0, low, eta), where(residual > 0, eta, high)
            sound = (eta + step > low) & (eta + step < high) & (2 * absolute(step) <= last)
            step = where(sound | (high - low == math.inf), step, (low + high) * 0.5 - eta)
            eta, last = where(done, eta, eta + step), absolute(step)
        root = sqrt(larger(curvature, LEAST_CURVATURE))
        for j in range(d):
            x[j] *= root
        x[d] = root * eta - slope / root
        factor.absorb(x)
        return where(done, shape.zero, 1)


@part
class Refit(NamedTuple):
    """`inference.newton.find_mode`. It keeps its Hessian for as long as the steps shrink fast."""

    shape: Shape
    features: Any  # [actions, d]
    counts: Counts
    prior: Any  # [d, d + 1] scalars
    targets: Any  # [d]: the prior's last column, or what stands in for it
    hessian: Factor
    theta: Any  # [d]
    gradient: Any  # [d]: at the θ that was last evaluated
    curvatures: Any  # [actions]: the same
    unconverged: Any  # [1]
    tolerance: float

    def reset(self) -> None:
        self.counts.reset()
        self.hessian.reset()
        self.hessian.mean(self.theta)
        self.unconverged[0] = self.shape.zero

    def evaluate(self, theta: Any) -> Vec:
        """The objective."""
        shape, d = self.shape, self.shape.dim
        gradient, total = scratch(shape), shape.zero
        for j in range(d):
            gradient[j] = shape.zero
        for i in range(d):
            row = advance(self.prior, i * (d + 1))
            pull = dot(shape, row, theta) - self.targets[i]
            total = fma(0.5 * pull, pull, total)
            for j in range(d):
                gradient[j] = fma(row[j], pull, gradient[j])
        for k in range(self.counts.size):
            x, plays, y = advance(self.features, k * d), self.counts.weight(k), self.counts.means[k]
            self.curvatures[k] = shape.zero
            if any_lane(plays > 0):
                eta = dot(shape, x, theta)
                slope, curvature, odds = _derivatives(eta, y)
                total = fma(plays, fma(where(eta > 0, 1 - y, 0 - y), eta, log(odds)), total)
                self.curvatures[k] = plays * curvature
                for j in range(d):
                    gradient[j] = fma(x[j], plays * slope, gradient[j])
        for j in range(d):
            self.gradient[j] = gradient[j]
        return total

    def bend(self, x: Any, curvature: Vec) -> None:
        """Add curvature·xxᵀ to the Hessian."""
        row = scratch(self.shape)
        for j in range(self.shape.dim):
            row[j] = sqrt(curvature) * x[j]
        row[self.shape.dim] = self.shape.zero
        self.hessian.absorb(row)

    def refactor(self) -> None:
        self.hessian.reset()
        for k in range(self.counts.size):
            if any_lane(self.curvatures[k] > 0):
                self.bend(advance(self.features, k * self.shape.dim), self.curvatures[k])

    def follow(self, x: Any, action: Vec, t: int) -> None:
        self.absorb_play(x, action)
        self.converge(t)

    def absorb_play(self, x: Any, action: Vec) -> None:
        reward = x[self.shape.dim]
        self.counts.add(action, reward)
        self.bend(x, _derivatives(dot(self.shape, x, self.theta), reward)[1])

    def converge(self, t: int) -> None:
        shape, d, theta = self.shape, self.shape.dim, self.theta
        step, trial = scratch(shape), scratch(shape)
        value, active, last = self.evaluate(theta), shape.zero == 0, shape.zero + math.inf
        for _ in range(NEWTON_STEPS):
            length = sqrt(self.hessian.whiten(self.gradient, step))
            if any_lane(active & (length > SLOW * last)):
                self.refactor()
                length = sqrt(self.hessian.whiten(self.gradient, step))
            self.hessian.solve(step)
            blur = self.hessian.length(theta) + math.sqrt(t)
            done = active & (length <= self.tolerance + 4 * shape.eps * blur)
            for j in range(d):
                theta[j] = where(done, theta[j] - step[j], theta[j])
            active, last = active & negate(done), length
            if not any_lane(active):
                break
            size, later = where(active, shape.zero + 1, 0), value
            slack = 8 * shape.eps * (absolute(value) + t)
            for halving in range(HALVINGS + 1):
                for j in range(d):
                    trial[j] = fnma(size, step[j], theta[j])
                later = self.evaluate(trial)
                fell = later - value <= slack - SUFFICIENT_SHARE * size * length * length
                if not any_lane(active & negate(fell)):
                    break
                size = where(fell, size, size * (0.5 if halving + 1 < HALVINGS else 0.0))
            value = later
            for j in range(d):
                theta[j] = trial[j]
        self.unconverged[0] += where(active, shape.zero + 1, 0)

    def rounding_error(self) -> Vec:
        """That of the Gaussian at the mode. It leaves the Hessian fresh."""
        d, rows = self.shape.dim, self.hessian.rows
        self.evaluate(self.theta)
        self.refactor()
        for i in range(d):
            rows[i * (d + 1) + d] = dot(self.shape, advance(rows, i * (d + 1)), self.theta)
        return self.hessian.rounding_error()
