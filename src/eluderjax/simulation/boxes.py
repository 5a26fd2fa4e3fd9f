"""Passing users' plain objects through `jit`, so that their pieces need not be pytrees."""

from typing import Any

import jax
import numpy as np


@jax.tree_util.register_static
class _Box:
    """A leaf that `jit` treats as a constant.

    An object may have changed since it was last compiled for, so its box equals no other.
    """

    def __init__(self, value: Any) -> None:
        self.value = value
        self._identity = (type(value), value) if isinstance(value, int | str) else object()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Box) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


def is_array(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind in "biuf"
    return isinstance(leaf, jax.Array | float)


def box(tree: Any, boxes: dict[int, Any] | None = None) -> Any:
    """Hide every leaf but arrays and floats. Python's integers are hidden too: they set shapes.

    Calls that share `boxes` promise that no object changes between them, and get equal boxes.
    """
    known = {} if boxes is None else boxes
    return jax.tree.map(
        lambda leaf: leaf if is_array(leaf) else known.setdefault(id(leaf), _Box(leaf)), tree
    )


def unbox(tree: Any) -> Any:
    return jax.tree.map(
        lambda leaf: leaf.value if isinstance(leaf, _Box) else leaf,
        tree,
        is_leaf=lambda node: isinstance(node, _Box),
    )
