"""A branch that stays a branch under `vmap`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def rarely(needed: Array, compute: Callable[[], Any], usual: Any) -> Any:
    """`compute()` where `needed`, and otherwise `usual`.

    Under `vmap` a plain `cond` computes both sides every time. This calls `compute` only when some
    member of the batch needs it.
    """

    def mend() -> Any:
        return jax.tree.map(lambda new, old: jnp.where(needed, new, old), compute(), usual)

    return jax.lax.cond(_anywhere(needed), mend, lambda: usual)


@jax.custom_batching.custom_vmap
def _anywhere(flags: Array) -> Array:
    return jnp.any(flags)


@_anywhere.def_vmap
def _anywhere_in_batch(size: int, batched: Any, flags: Array) -> tuple[Array, bool]:
    return _anywhere(flags), False
