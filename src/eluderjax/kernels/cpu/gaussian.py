"""`eluderjax.factor.Factor` and the samplers of `eluderjax.classes.ball`, on vectors."""

from typing import Any, NamedTuple

import numpy as np

from eluderjax.classes.ball import STAGES, TRIES_PER_STAGE
from eluderjax.factor import MEAN_TOLERANCE, VARIANCE_TOLERANCE
from eluderjax.kernels.cpu.draws import Key, fold, normals, threefry, uniform
from eluderjax.kernels.cpu.functions import log
from eluderjax.kernels.cpu.jit import inlined, part
from eluderjax.kernels.cpu.memory import Shape, advance, for_each_row, scratch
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
from eluderjax.random import DRAW


@inlined
def dot(shape: Shape, a: Any, b: Any) -> Vec:
    """The inner product of d elements. Those of `a` may be scalars that all lanes share."""
    even, odd = a[0] * b[0], shape.zero  # two chains, so that neither waits for the other
    for j in range(1, shape.dim - 1, 2):
        odd, even = fma(a[j], b[j], odd), fma(a[j + 1], b[j + 1], even)
    if shape.dim % 2 == 0:
        odd = fma(a[shape.dim - 1], b[shape.dim - 1], odd)
    return even + odd


@inlined
def _rotate(i: int, args: tuple) -> None:
    """Row i of `Factor.absorb`. x[d + 1] carries 1 + Σ v² from row to row, x[d + 2] its root."""
    factor, x = args
    d = factor.shape.dim
    row, excess = advance(factor.rows, i * (d + 1)), advance(factor.excess, i * (d + 1))
    v, before = x[i] * factor.inverse[i], x[d + 2]
    x[d + 1] = fma(v, v, x[d + 1])
    after = x[d + 2] = sqrt(x[d + 1])
    divisor = before * after * (before + after)  # one for both, as divisions are the bottleneck
    share = fma(divisor, 0, v / divisor)  # an overflow must give NaN, and not a zero step
    gain, loss = share * (before + after), share * before * v  # loss is 1 − before / after
    for j in range(i, d + 1):
        old, rest = row[j], x[j]
        step = fnma(loss, old, fma(gain, rest, 0 - excess[j]))
        new = row[j] = old + step
        excess[j] = (new - old) - step
        x[j] = fnma(v, old, rest)
    factor.inverse[i] = 1 / row[i]
    x[i] = gain


@part
class Factor(NamedTuple):
    """[R | z], with R_ij at i(d + 1) + j."""

    shape: Shape
    first: Any  # [d, d + 1] scalars: the rows before any data
    rows: Any  # [d, d + 1]
    excess: Any  # [d, d + 1]
    inverse: Any  # [d]: 1 / R_ii

    @classmethod
    def allocate(cls, shape: Shape, first: np.ndarray) -> "Factor":
        rows, excess = shape.vectors(*first.shape), shape.vectors(*first.shape)
        return cls(shape, shape.scalars(first), rows, excess, shape.vectors(shape.dim))

    def reset(self) -> None:
        d = self.shape.dim
        for at in range(d * (d + 1)):
            self.rows[at] = self.shape.zero + self.first[at]
            self.excess[at] = self.shape.zero
        for i in range(d):
            self.inverse[i] = 1 / self.rows[i * (d + 2)]

    def absorb(self, x: Any) -> Vec:
        """Add the observation x[d] = x[:d]ᵀθ + N(0, 1). Returns √(1 + xᵀV⁻¹x) with the old V.

        These are the Givens rotations of the JAX path, with each rotation's scaling of x put off,
        which takes square roots and divisions off the chain from one row to the next. It leaves
        in x[:d] the u of `eluderjax.factor.Factor.absorb`, less a factor of √(1 + xᵀV⁻¹x).
        """
        x[self.shape.dim + 1] = x[self.shape.dim + 2] = self.shape.zero + 1
        for_each_row(self.shape, _rotate, (self, x))
        return x[self.shape.dim + 2]

    def solve(self, y: Any) -> None:
        """y ← R⁻¹y."""
        d = self.shape.dim
        for step in range(d):
            i = d - 1 - step
            total = y[i]
            for back in range(step):
                j = d - 1 - back
                total = fnma(self.rows[i * (d + 1) + j], y[j], total)
            y[i] = total * self.inverse[i]

    def whiten(self, x: Any, out: Any) -> Vec:
        """out ← R⁻ᵀx. Returns its squared norm, the variance at x."""
        d = self.shape.dim
        variance = self.shape.zero
        for i in range(d):
            total = self.shape.zero + x[i]
            for j in range(i):
                total = fnma(self.rows[j * (d + 1) + i], out[j], total)
            out[i] = total * self.inverse[i]
            variance = fma(out[i], out[i], variance)
        return variance

    def centre(self, theta: Any) -> None:
        """theta ← R⁻¹(z + theta)."""
        d = self.shape.dim
        for i in range(d):
            theta[i] += self.rows[i * (d + 1) + d]
        self.solve(theta)

    def mean(self, theta: Any) -> None:
        for i in range(self.shape.dim):
            theta[i] = self.shape.zero
        self.centre(theta)

    def length(self, x: Any) -> Vec:
        """‖Rx‖, which is ‖x‖_V."""
        d = self.shape.dim
        square = self.shape.zero
        for i in range(d):
            total = self.shape.zero
            for j in range(i, d):
                total = fma(self.rows[i * (d + 1) + j], x[j], total)
            square = fma(total, total, square)
        return sqrt(square)

    def log_det(self) -> Vec:
        """ln(det V / det V₁)."""
        total = self.shape.zero
        for at in range(0, self.shape.dim * (self.shape.dim + 1), self.shape.dim + 2):
            total += log(self.rows[at] / self.first[at])
        return 2 * total

    def whiten_axis(self, j: int, out: Any) -> Vec:
        """`whiten` of the j-th unit vector."""
        for i in range(self.shape.dim):
            out[i] = self.shape.zero + int(i == j)
        return self.whiten(out, out)

    def rounding_error(self) -> Vec:
        d = self.shape.dim
        theta, work = scratch(self.shape), scratch(self.shape)
        self.mean(theta)
        condition = signal = self.shape.zero
        for j in range(d):
            square = self.shape.zero
            for i in range(j + 1):
                square += self.rows[i * (d + 1) + j] * self.rows[i * (d + 1) + j]
            condition = larger(sqrt(square) * sqrt(self.whiten_axis(j, work)), condition)
            signal += sqrt(square) * absolute(theta[j])
        return self.shape.eps * larger(2 * condition / VARIANCE_TOLERANCE, signal / MEAN_TOLERANCE)


@part
class Whole(NamedTuple):
    """Draws from a Gaussian."""

    shape: Shape

    def sample(self, factor: Factor, key: Key, theta: Any) -> None:
        normals(self.shape, key, theta)
        factor.centre(theta)


@part
class Cut(NamedTuple):
    """Draws from a Gaussian cut to a ball. A lane keeps the first proposal that it accepts."""

    whole: Whole
    tilted: Factor
    limit: float  # S²

    def sample(self, factor: Factor, key: Key, theta: Any) -> None:
        shape = factor.shape
        proposal = scratch(shape)
        source, tilt, tries = factor, shape.zero, 0
        waiting = shape.zero == 0
        for stage in range(1, STAGES + 1):
            for _ in range(TRIES_PER_STAGE * stage):
                try_key = fold(key, tries)
                tries += 1
                self.whole.sample(source, try_key, proposal)
                for j in range(shape.dim):
                    theta[j] = where(waiting, proposal[j], theta[j])
                room = self.limit - dot(shape, proposal, proposal)
                patience = -2 * log(uniform(threefry(fold(try_key, 0), 0, DRAW)[0], shape.zero))
                waiting &= negate((room >= 0) & (tilt * room <= patience))
                if not any_lane(waiting):
                    return
            tilt += self.narrow(source)
            source = self.tilted
        scale = where(waiting, sqrt(self.limit / dot(shape, theta, theta)), 1)
        for j in range(shape.dim):
            theta[j] *= scale

    def narrow(self, source: Factor) -> Vec:
        """Set `tilted` to `source` after one Newton step on the tilt. Returns the step."""
        shape, d = source.shape, source.shape.dim
        work = scratch(shape)
        source.mean(work)
        moment = dot(shape, work, work)
        slope = 2 * source.whiten(work, work)
        for j in range(d):
            moment += source.whiten_axis(j, work)
            source.solve(work)
            slope += dot(shape, work, work)
            self.tilted.inverse[j] = source.inverse[j]
        for at in range(d * (d + 1)):
            self.tilted.rows[at], self.tilted.excess[at] = source.rows[at], source.excess[at]
        step = larger(2 * moment * (sqrt(moment / self.limit) - 1) / slope, 0)
        for j in range(d):
            for i in range(d + 1):
                work[i] = sqrt(step) * int(i == j)
            self.tilted.absorb(work)
        return step


def sampler(shape: Shape, rows: np.ndarray, norm_bound: Any) -> Whole | Cut:
    if norm_bound is None:
        return Whole(shape)
    return Cut(Whole(shape), Factor.allocate(shape, rows), float(norm_bound) ** 2)
