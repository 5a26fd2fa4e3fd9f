"""The base of every built-in piece: a frozen dataclass that is also a pytree."""

import dataclasses
import inspect
import weakref
from collections.abc import Iterable
from typing import Any, Literal, Self, dataclass_transform

import jax

_GIVEN: weakref.WeakKeyDictionary["Piece", tuple[tuple, dict]] = weakref.WeakKeyDictionary()


def static(*, default: Any = dataclasses.MISSING, init: bool = True) -> Any:
    """A field that fixes a shape or a code path. Each value of it compiles anew."""
    return dataclasses.field(default=default, init=init, repr=init, metadata={"static": True})


def derived(*, default: None = None, init: Literal[False] = False) -> Any:
    """A leaf that `__post_init__` computes from the arguments."""
    return dataclasses.field(default=default, init=init, repr=False)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static, derived))
class Piece:
    """Subclasses become frozen dataclasses whose fields, unless `static`, are pytree children.

    JAX rebuilds a piece without calling `__post_init__`, so validation sees only what users pass.
    """

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        piece = super().__new__(cls)
        if args or kwargs:  # `copy` and `pickle` pass none
            _GIVEN[piece] = (args, kwargs)
        return piece

    def __init_subclass__(cls) -> None:
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True, eq=False)(cls))  # type: ignore[arg-type]
        fixed = [field.name for field in fields if field.metadata.get("static")]
        moving = [field.name for field in fields if field.name not in fixed]

        def flatten(piece: Piece) -> tuple[list, tuple]:
            children = [(jax.tree_util.GetAttrKey(name), getattr(piece, name)) for name in moving]
            return children, tuple(getattr(piece, name) for name in fixed)

        def unflatten(statics: tuple, children: Iterable) -> Piece:
            piece = object.__new__(cls)
            piece._set(**dict(zip(fixed + moving, (*statics, *children), strict=True)))
            return piece

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def _set(self, **values: Any) -> None:
        """Store validated or derived values while the piece is being built."""
        self.__dict__.update(values)


def arguments(piece: Any) -> dict[str, Any] | None:
    """What a piece was given, before it filled in defaults; None if that is not known."""
    if not (isinstance(piece, Piece) and piece in _GIVEN):
        return None
    args, kwargs = _GIVEN[piece]
    return dict(inspect.signature(type(piece)).bind(*args, **kwargs).arguments)
