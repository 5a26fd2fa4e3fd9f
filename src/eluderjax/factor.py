"""A Gaussian in information form, stable in float32 over long horizons.

For precision V = RᵀR and mean θ̂ = R⁻¹z, a `Factor` holds [R | z] with R upper triangular.
Observations enter by Givens rotations that are written as increments and added with Kahan sums:
Sherman–Morrison, Potter's update and plain rotations all drift within 10⁶ rounds.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

UNROLLED_DIM = 16  # up to here, substitution written out is faster in XLA than a library call
VARIANCE_TOLERANCE = 0.01  # relative
MEAN_TOLERANCE = 0.05  # in standard deviations


def matmul(a: Any, b: Any) -> Array:
    """`a @ b` at full precision, which GPUs and TPUs do not use by default."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def kahan_add(total: Array, excess: Array, increment: Array) -> tuple[Array, Array]:
    """Add to a compensated sum, whose exact value is `total - excess`."""
    corrected = increment - excess
    result = total + corrected
    return result, (result - total) - corrected


class Factor(NamedTuple):
    rows: Array  # [d, d + 1]: R, then z
    excess: Array  # [d, d + 1]: what rounding has added to `rows`

    @classmethod
    def start(cls, rows: Any) -> "Factor":
        rows = jnp.asarray(rows, float)
        return cls(rows, jnp.zeros_like(rows))

    @property
    def root(self) -> Array:
        return self.rows[:, :-1]

    @property
    def target(self) -> Array:
        return self.rows[:, -1]

    def absorb(self, x: Array, y: Any) -> tuple["Factor", Array]:
        """Add the observation y = xᵀθ + N(0, 1).

        Also returns u such that the covariance has fallen by ggᵀ, where g = R⁻¹u with the new R.
        """
        columns = jnp.arange(self.rows.shape[1])

        def rotate(carry: tuple, inputs: tuple) -> tuple[tuple, tuple]:
            (rest, cosines), (i, row, excess) = carry, inputs
            pivot, entry = row[i], rest[i]
            length = jnp.sqrt(pivot * pivot + entry * entry)
            sine, cosine = entry / length, pivot / length
            increment = sine * (rest - entry / (pivot + length) * row)
            updated = kahan_add(row, excess, jnp.where(columns >= i, increment, 0))
            return (cosine * rest - sine * row, cosines * cosine), (*updated, sine * cosines)

        start = (jnp.append(x, y).astype(self.rows.dtype), jnp.ones((), self.rows.dtype))
        (_, cosines), (rows, excess, u) = jax.lax.scan(rotate, start, (columns[:-1], *self))
        return Factor(rows, excess), u / cosines

    def solve(self, y: Array) -> Array:
        """R⁻¹y."""
        dim = self.rows.shape[0]
        if dim > UNROLLED_DIM:
            return jax.lax.linalg.triangular_solve(self.root, y[:, None], left_side=True)[:, 0]
        solved: dict[int, Array] = {}
        for i in reversed(range(dim)):
            rest = y[i]
            for j, value in solved.items():
                rest -= self.rows[i, j] * value
            solved[i] = rest / self.rows[i, i]
        return jnp.stack([solved[i] for i in range(dim)])

    def whiten(self, features: Array) -> Array:
        """R⁻ᵀx for each row x: [n, d] → [n, d]."""
        return jax.lax.linalg.triangular_solve(self.root, features, left_side=False)

    def mean(self) -> Array:
        return self.solve(self.target)

    def variances(self, features: Array) -> Array:
        """xᵀV⁻¹x for each row x: [n, d] → [n]."""
        return jnp.sum(self.whiten(features) ** 2, axis=1)

    def covariance(self) -> Array:
        inverse = self.whiten(jnp.eye(self.rows.shape[0], dtype=self.rows.dtype))
        return matmul(inverse, inverse.T)

    def rounding_error(self) -> Array:
        """An estimate of the worst rounding error over all actions, where 1 is the tolerance.

        Rounding moves column j of R by about ε√V_jj. That changes a variance by the share
        2ε·max √(V_jj (V⁻¹)_jj), and a mean by ε·Σ √V_jj |θ̂_j| standard deviations.
        """
        lengths = jnp.linalg.norm(self.root, axis=0)
        condition = jnp.max(lengths * jnp.sqrt(jnp.diag(self.covariance())))
        signal = jnp.sum(lengths * jnp.abs(self.mean()))
        worst = jnp.maximum(2 * condition / VARIANCE_TOLERANCE, signal / MEAN_TOLERANCE)
        return float(jnp.finfo(self.rows.dtype).eps) * worst
