"""Mapping over rows a few at a time, which bounds the memory of temporaries."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

CHUNK_ENTRIES = 2**16


def in_chunks(function: Callable[[Array], Array], rows: Array, entries_per_row: int) -> Array:
    """`function(rows)`, for a function that gives one value for each row."""
    count = len(rows)
    chunks = -(-count // max(CHUNK_ENTRIES // entries_per_row, 1))
    if chunks == 1:
        return function(rows)
    padding = [(0, -count % chunks)] + [(0, 0)] * (rows.ndim - 1)
    stacked = jnp.pad(rows, padding, mode="edge").reshape(chunks, -1, *rows.shape[1:])
    return jax.lax.map(function, stacked).ravel()[:count]
