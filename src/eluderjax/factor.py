"""A Gaussian in information form, stable in float32 over long horizons.

For precision V = RᵀR and mean θ̂ = R⁻¹z, a `Factor` holds [R | z] with R upper triangular.
Observations enter by Givens rotations that are written as increments and added with Kahan sums:
Sherman–Morrison, Potter's update and plain rotations all drift within 10⁶ rounds.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from eluderjax.compiler.context import COMPILING
from eluderjax.errors import InputError
from eluderjax.lowerings import add_where, at_running_sums, divide, matmul

UNROLLED_DIM = 16  # up to here, substitution written out is faster in XLA than a loop
WIDTH = 16  # XLA leaves a shorter last axis unvectorised
VARIANCE_TOLERANCE = 0.01  # relative
MEAN_TOLERANCE = 0.05  # in standard deviations


def kahan_add(total: Array, excess: Array, increment: Array) -> tuple[Array, Array]:
    """Add to a compensated sum, whose exact value is `total - excess`."""
    corrected = increment - excess
    result = total + corrected
    return result, (result - total) - corrected


def _length(squares: Array) -> tuple[Array, Array]:
    """√(1 + squares) and its inverse. An overflow must give NaN, and not a rotation by nothing."""
    root = jnp.sqrt(1 + squares)
    return root, root / (1 + squares)


def _solve_in_a_loop(rows: Array, targets: Array, *, transposed: bool) -> Array:
    """R⁻¹ or R⁻ᵀ times the targets, by substitution, where `rows` starts with R.

    On a CPU, `triangular_solve` under `vmap` calls LAPACK and blocks a thread of XLA's pool. Two
    such calls that happen to overlap can deadlock.
    """
    dim = len(rows)

    def step(count: Array, solved: Array) -> Array:
        i = count if transposed else dim - 1 - count  # the unsolved entries are still zero
        row = jax.lax.dynamic_index_in_dim(rows, i, int(transposed), keepdims=False)[:dim]
        value = (targets[i] - matmul(row, solved)) / row[i]
        return jax.lax.dynamic_update_index_in_dim(solved, value, i, 0)

    return jax.lax.fori_loop(0, dim, step, jnp.zeros(targets.shape, jnp.result_type(rows, targets)))


class Change(NamedTuple):
    """With g = R⁻¹u for the new R, the covariance fell by ggᵀ and the mean rose by surprise · g."""

    u: Array  # [d]
    surprise: Array  # []: the residual, in standard deviations of the prediction


class Factor(NamedTuple):
    entries: Array  # [d, width]: [R | z], and then zeros up to a multiple of WIDTH
    excess: Array  # [d, width]: what rounding has added to them

    @classmethod
    def start(cls, rows: Any) -> "Factor":
        entries = jnp.pad(jnp.asarray(rows, float), ((0, 0), (0, -(len(rows) + 1) % WIDTH)))
        return cls(entries, jnp.zeros_like(entries))

    @property
    def rows(self) -> Array:
        return self.entries[:, : len(self.entries) + 1]

    @property
    def root(self) -> Array:
        return self.rows[:, :-1]

    @property
    def target(self) -> Array:
        return self.rows[:, -1]

    @jax.jit
    def absorb(self, x: Array, y: Any) -> tuple["Factor", "Change"]:
        """Add the observation y = xᵀθ + N(0, 1).

        With v = R⁻ᵀx, every rotation is known at once: row i meets what is left of [x | y] after
        v_k times each row k above it, and its squared cosine is a ratio of the sums 1 + Σ v_k².
        """
        rows, dim = self.entries, len(self.entries)
        if x.shape != (dim,):
            raise InputError(f"an observation needs {dim} features, but has shape {x.shape}.")
        row = jnp.zeros_like(rows[0]).at[:dim].set(x).at[dim].set(y)
        v, rests = self._eliminate(jax.lax.optimization_barrier(row))  # or XLA pads slowly
        (before, inverse_before), (after, inverse) = at_running_sums(_length, v * v)
        sine = v * inverse
        gain, loss = sine * inverse_before, sine * v / (before + after)  # 1 − before / after
        i, j = jnp.indices(rows.shape, sparse=True)
        increment = gain[:, None] * rests - loss[:, None] * rows
        rotated = add_where((i <= j) & (j <= dim), kahan_add, self, increment)
        scale, residual = after[-1], rests[-1, dim] - v[-1] * rows[-1, dim]
        return Factor(*rotated), Change(gain * scale, residual / scale)

    def _eliminate(self, row: Array) -> tuple[Array, Array]:
        """v, and for each i the row less Σ_{k<i} v_k [R | z]_k, from its i-th entry on."""
        rows = self.entries
        dim = len(rows)
        if dim > UNROLLED_DIM or COMPILING.value:

            def take_off(rest: Array, inputs: tuple) -> tuple[Array, tuple]:
                i, pivot_row = inputs
                share = divide(rest[i], pivot_row[i])
                right = (jnp.arange(len(rest)) > i) & (jnp.arange(len(rest)) <= dim)
                return jnp.where(right, rest - share * pivot_row, rest), (share, rest)

            inputs = jnp.arange(dim), rows
            return jax.lax.scan(take_off, row, inputs, unroll=dim <= UNROLLED_DIM)[1]
        shares, rests = jnp.stack(self._substitute(row)), jnp.broadcast_to(row, rows.shape)
        for k in range(dim - 1):
            rests -= jnp.where(jnp.arange(dim) > k, shares[k], 0)[:, None] * rows[k][None]
        return shares, rests

    def _substitute(self, x: Array) -> list[Array]:
        """The entries of R⁻ᵀx, written out. x may have a second axis."""
        solved: list[Array] = []
        for i in range(len(self.entries)):
            rest = x[i]
            for k, value in enumerate(solved):
                rest -= self.entries[k, i] * value
            solved.append(divide(rest, self.entries[i, i]))
        return solved

    @jax.jit
    def solve(self, y: Array) -> Array:
        """R⁻¹y."""
        rows, dim = self.entries, len(self.entries)
        if dim > UNROLLED_DIM:
            return _solve_in_a_loop(rows, y, transposed=False)
        solved: dict[int, Array] = {}
        for i in reversed(range(dim)):
            rest = y[i]
            for j, value in solved.items():
                rest -= rows[i, j] * value
            solved[i] = divide(rest, rows[i, i])
        return jnp.stack([solved[i] for i in range(dim)])

    def whiten(self, features: Array) -> Array:
        """R⁻ᵀx for each row x: [n, d] → [n, d]."""
        dim = self.rows.shape[0]
        if dim > UNROLLED_DIM:
            return _solve_in_a_loop(self.entries, jnp.asarray(features).T, transposed=True).T
        return jnp.stack(self._substitute(features.T), axis=1)

    def mean(self) -> Array:
        return self.solve(self.target)

    @jax.jit
    def variances(self, features: Array) -> Array:
        """xᵀV⁻¹x for each row x: [n, d] → [n]."""
        if features.shape[1:] != (len(self.entries),):
            raise InputError(f"features must be [n, {len(self.entries)}], not {features.shape}.")
        if len(self.entries) <= UNROLLED_DIM:
            first, *others = self._substitute(jax.lax.optimization_barrier(features.T))
            return sum((value**2 for value in others), first**2)
        whitened = self.whiten(features)
        return matmul(whitened**2, jnp.ones(len(self.entries), whitened.dtype))  # beats `sum`

    @jax.jit
    def covariance(self) -> Array:
        inverse = self.whiten(jnp.eye(self.rows.shape[0], dtype=self.rows.dtype))
        return matmul(inverse, inverse.T)

    def _condition(self) -> Array:
        """max √(V_jj (V⁻¹)_jj)."""
        return jnp.max(jnp.linalg.norm(self.root, axis=0) * jnp.sqrt(jnp.diag(self.covariance())))

    def gram_error(self) -> Array:
        """`rounding_error` of the variances, if V itself was rounded before it was factored."""
        return float(jnp.finfo(self.rows.dtype).eps) * self._condition() ** 2 / VARIANCE_TOLERANCE

    def rounding_error(self) -> Array:
        """An estimate of the worst rounding error over all actions, where 1 is the tolerance.

        Rounding moves column j of R by about ε√V_jj. That changes a variance by the share
        2ε·max √(V_jj (V⁻¹)_jj), and a mean by ε·Σ √V_jj |θ̂_j| standard deviations.
        """
        signal = jnp.sum(jnp.linalg.norm(self.root, axis=0) * jnp.abs(self.mean()))
        worst = jnp.maximum(2 * self._condition() / VARIANCE_TOLERANCE, signal / MEAN_TOLERANCE)
        return float(jnp.finfo(self.rows.dtype).eps) * worst
