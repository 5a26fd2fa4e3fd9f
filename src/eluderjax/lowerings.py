"""Operations that XLA runs fastest in one form, and the library's own compiler in another.

XLA makes a pass over the whole batch for each group of operations, so it gains from repeating some
arithmetic to stay in one group. The compiler's time goes with the arithmetic alone.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from eluderjax.compiler.context import COMPILING

SHORT_SUM = 64  # XLA's `cumsum` is slower than a triangular matrix product up to this length
FEW_COLUMNS = 16  # and its product is slower than a sum of so many stored columns


def matmul(a: Any, b: Any) -> Array:
    """`a @ b` at full precision, which GPUs and TPUs do not use by default."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def divide(x: Array, divisor: Array) -> Array:
    """x / divisor, in a chain of steps whose divisors are known before it starts.

    A reciprocal takes the slow division out of the chain. XLA would repeat a chain of products
    wherever a step of it is used, but it stores a quotient.
    """
    return x * (1 / divisor) if COMPILING.value else x / divisor


def in_pairs(element: Callable[[Array, Array], Array], shape: tuple[int, ...]) -> Array:
    """The array whose elements 2j and 2j + 1 are `element(j, 0)` and `element(j, 1)`.

    Those take uint32 arrays, and the compiler does once the work that the two share.
    """
    size = math.prod(shape)
    if COMPILING.value and size > 1:
        pairs = jnp.arange((size + 1) // 2, dtype=jnp.uint32)
        halves = [element(pairs, jnp.uint32(place)) for place in range(2)]
        return jnp.stack(halves, axis=1).ravel()[:size].reshape(shape)
    index = jnp.arange(size, dtype=jnp.uint32).reshape(shape)
    return element(index >> 1, index & 1)


def running_sum(terms: Array) -> Array:
    """`jnp.cumsum` of a vector of finite numbers."""
    if COMPILING.value or len(terms) > SHORT_SUM:
        return jnp.cumsum(terms)
    return matmul(terms, jnp.tri(len(terms), dtype=terms.dtype).T)


def project(rows: Array, direction: Array) -> Array:
    """`rows @ direction`, for rows that stay the same from round to round."""
    if COMPILING.value or len(direction) > FEW_COLUMNS:
        return matmul(rows, direction)
    columns = jax.lax.optimization_barrier(rows.T)
    return functools.reduce(jnp.add, (columns[j] * direction[j] for j in range(len(direction))))
