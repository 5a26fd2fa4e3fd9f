"""The means and variances of fixed actions, kept current in O(Kd) a round.

Computing them from the factor costs O(Kd²). A rank-one downdate is cheaper, but it drifts, and it
cancels when a variance falls far. So they are computed afresh on a schedule and after such a fall.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from eluderjax.factor import Factor, matmul

REFRESH_ROUNDS = 64
REFRESH_FALL = 2.0**-10


class Tracked(NamedTuple):
    means: Array  # [K]
    variances: Array  # [K]
    floors: Array  # [K]: a variance below its floor has lost too many digits

    @classmethod
    def fresh(cls, factor: Factor, actions: Array) -> "Tracked":
        variances = factor.variances(actions)
        return cls(matmul(actions, factor.mean()), variances, REFRESH_FALL * variances)

    def downdate(self, factor: Factor, u: Array, actions: Array, count: Array) -> "Tracked":
        """Follow the `count`-th observation, given what `Factor.absorb` returned for it."""
        variances = self.variances - matmul(actions, factor.solve(u)) ** 2
        stale = (count % REFRESH_ROUNDS == 0) | jnp.any(variances < self.floors)
        # Under vmap a `cond` would run both branches. A loop runs only if some instance needs it.
        return jax.lax.while_loop(
            lambda carry: carry[1],
            lambda _: (Tracked.fresh(factor, actions), jnp.array(False)),
            (Tracked(matmul(actions, factor.mean()), variances, self.floors), stale),
        )[0]
