"""Finding the fixed action with the highest θᵀx, without scoring those that cannot have it.

Take a fit θ̂ with precision V, and its best action a. By Cauchy and Schwarz, x can beat a under θ
only if ‖θ − θ̂‖_V is at least θ̂ᵀ(a − x) / ‖a − x‖_{V⁻¹}. The actions are sorted by that distance,
and scored up to the distance of θ. This holds for any θ̂ and V, so an old fit costs only time.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from eluderjax.factor import VARIANCE_TOLERANCE, Factor
from eluderjax.inference.podium import Podium
from eluderjax.inference.shortlist import BLOCK, MARGIN_EPSILONS, in_blocks
from eluderjax.lowerings import matmul

FIRST_SORT = 64  # after so many rounds, and then whenever their number has doubled
MOST_DIM = 16  # beyond it, a draw lies so far from the fit that few actions are ruled out


class Rivals(NamedTuple):
    """Its arrays hold the nearest actions first, as rows of `BLOCK`."""

    fit: Array  # [d]: θ̂
    root: Array  # [d, d]: R, where V = RᵀR
    ids: Array  # −1 after the last action
    features: Array  # zero after it
    distances: Array  # [rows + 1]: the least squared distance in each row, and then ∞

    @classmethod
    def unsorted(cls, actions: Array) -> "Rivals":
        """All the actions are scored."""
        ids, dim = in_blocks(jnp.arange(len(actions), dtype=jnp.int32), -1), actions.shape[1]
        distances = jnp.append(jnp.zeros(len(ids)), jnp.inf)
        return cls(jnp.zeros(dim), jnp.eye(dim), ids, in_blocks(actions), distances)

    @classmethod
    def of(cls, factor: Factor, actions: Array) -> "Rivals":
        fit = factor.mean()
        means = matmul(actions, fit)
        rounding = float(jnp.finfo(fit.dtype).eps) * jnp.max(matmul(jnp.abs(actions), jnp.abs(fit)))
        gaps = jnp.max(means) - MARGIN_EPSILONS * rounding - means
        variances = (1 + VARIANCE_TOLERANCE) * factor.variances(actions - actions[means.argmax()])
        distances = jnp.where((gaps > 0) & (variances > 0), gaps * (gaps / variances), 0)
        distances, ids = jax.lax.sort_key_val(distances, jnp.arange(len(actions), dtype=jnp.int32))
        features = in_blocks(jnp.take(actions, ids, axis=0, mode="clip"))
        least = jnp.append(distances[::BLOCK], jnp.inf)
        return cls(fit, factor.root, in_blocks(ids, -1), features, least)

    def in_round(self, rounds: Array, factor: Factor, actions: Array) -> "Rivals":
        due = (rounds >= FIRST_SORT) & (rounds & (rounds - 1) == 0)
        return jax.lax.cond(due, lambda: Rivals.of(factor, actions), lambda: self)

    def best(self, theta: Array) -> Array:
        """The action with the highest θᵀx, or −1 if only scoring them all can tell."""
        shift = theta - self.fit
        distance = sum(jnp.sum(row[i:] * shift[i:]) ** 2 for i, row in enumerate(self.root))
        distance = jnp.where(distance < jnp.inf, distance, -1)

        def score_row(carry: tuple) -> tuple:
            row, podium = carry
            return row + 1, podium.after(matmul(self.features[row], theta), self.ids[row])

        start = jnp.uint32(0), Podium.empty()
        _, podium = jax.lax.while_loop(lambda c: self.distances[c[0]] <= distance, score_row, start)
        return podium.winner
