"""The upper bounds of a finite class's least-squares set, sought again only when they may change.

While the fit stays, the set only shrinks. So an action's bound stands until the function that
attains it leaves. The compiler gains from the short loop over those actions, and XLA would lose.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from eluderjax.inference.least_squares.finite import FiniteSet
from eluderjax.support import Support


class Maxima(NamedTuple):
    fit: Array  # [] int32: the centre of the set that they were sought in
    holders: Array  # [K] int32: the function that attains each bound
    values: Array  # [K]

    @classmethod
    def unknown(cls, actions: int) -> "Maxima":
        return cls(jnp.int32(-1), jnp.zeros(actions, jnp.int32), jnp.zeros(actions))

    def of(self, members: FiniteSet, beta: Array) -> "Maxima":
        """The bounds of a set that has had at most one observation since these were found."""
        misfits, distances = members.misfits, members.distances
        afresh = (members.fit != self.fit) | misfits.due  # a recount may shorten a distance
        stale = afresh | (jnp.take(distances, self.holders, mode="clip") > beta)

        def seek(found: tuple, action: Array) -> tuple:
            column = misfits.column(action)
            holder = jnp.argmax(jnp.where(distances <= beta, column, -jnp.inf)).astype(jnp.int32)
            return found[0].at[action].set(holder), found[1].at[action].set(column[holder])

        found = self.holders, self.values
        found = jax.lax.cond(
            jnp.any(stale), lambda: Support.of(stale).fold(seek, found), lambda: found
        )
        return Maxima(members.fit, *found)
