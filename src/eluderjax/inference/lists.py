"""Fixed actions in a new order, as rows of a few, of which a loop takes the first."""

import jax
import jax.numpy as jnp
from jax import Array

from eluderjax.lowerings import entry, with_entry

FEWEST_ACTIONS, MOST_FEATURES = 32, 2**18  # each instance holds its own copy of the features
BLOCK = 5  # actions in a row
MARGIN_EPSILONS = 64


def worth_listing(actions: Array) -> bool:
    return len(actions) >= FEWEST_ACTIONS and actions.size <= MOST_FEATURES


def in_rows(values: Array, fill: float = 0) -> Array:
    padding = [(0, -len(values) % BLOCK)] + [(0, 0)] * (values.ndim - 1)
    return jnp.pad(values, padding, constant_values=fill).reshape(-1, BLOCK, *values.shape[1:])


def rows_for(count: Array) -> Array:
    return (count + BLOCK - 1).astype(jnp.uint32) // BLOCK


def refilled(lists: tuple, ids: Array, rows: Array, sources: tuple, fills: tuple) -> tuple:
    """Lists whose first rows hold their sources' entries at `ids`, or at −1 their fills."""

    def refill(row: Array, lists: tuple) -> tuple:
        own = entry(ids, row)

        def taken(source: Array, fill: float) -> Array:
            real = (own >= 0).reshape(-1, *[1] * (source.ndim - 1))
            return jnp.where(real, jnp.take(source, own, axis=0, mode="clip"), fill)

        parts = zip(lists, map(taken, sources, fills), strict=True)
        return tuple(with_entry(*part, row) for part in parts)

    return jax.lax.fori_loop(jnp.uint32(0), rows, refill, lists)
