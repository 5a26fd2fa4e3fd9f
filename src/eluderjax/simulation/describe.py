"""An experiment as plain data, in the vocabulary of experiment files, to store with its result."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import inspect
import math
import platform
import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from eluderjax.piece import Piece

INLINE_SIZE = 64  # larger arrays become variables of the result
_LIBRARIES = ("eluderjax", "jax", "jaxlib", "numba", "numpy")


def kind_of(cls: type) -> str:
    """A class's name in snake case, with acronyms split: GPUCB is gp_ucb."""
    name = cls.__name__.replace("ReLU", "Relu")
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=UCB$|[A-Z][a-z])", "_", name).lower()


def describe(value: Any, arrays: dict[str, np.ndarray], within: tuple[int, ...] = ()) -> Any:
    """`value` in JSON's types. Large arrays are added to `arrays`, under the name returned."""

    def inner(part: Any) -> Any:
        return describe(part, arrays, (*within, id(value)))

    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    if isinstance(value, np.ndarray | np.generic | jax.Array) and value.dtype.kind in "biuf":
        return _array(np.asarray(value), arrays)
    if isinstance(value, float) and not math.isfinite(value):
        return repr(value)
    if isinstance(value, str | int | float | None):
        return value
    if id(value) in within:  # a cycle
        return "..."
    if inspect.ismodule(value):
        return repr(value)
    if isinstance(value, Mapping):
        return {str(name): inner(part) for name, part in value.items()}
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return [inner(part) for part in value]
    if inspect.isclass(value):
        return _origin(value)
    if inspect.isfunction(value):
        closed_over = inspect.getclosurevars(value).nonlocals
        return _origin(value) | {name: inner(part) for name, part in closed_over.items()}
    # The repr of each of these holds an address, which would make every rerun a new experiment.
    if isinstance(value, functools.partial):
        return inner({"partial": value.func, "args": value.args, "keywords": value.keywords})
    if inspect.ismethod(value):
        return inner({"method": value.__name__, "of": value.__self__})
    if callable(value) and hasattr(value, "__wrapped__"):
        return inner(value.__wrapped__)
    settings = _settings(value)
    if settings is None:
        return repr(value)
    given = {name: inner(part) for name, part in settings.items() if part is not None}
    if isinstance(value, Piece) and type(value).__module__.startswith("eluderjax."):
        return {"kind": kind_of(type(value)), **given}
    return _origin(type(value)) | given


def versions() -> dict[str, str]:
    found = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return found | {"python": platform.python_version()}


def _array(array: np.ndarray, arrays: dict[str, np.ndarray]) -> Any:
    if array.size <= INLINE_SIZE and np.isfinite(array).all():
        return array.tolist()
    digest = hashlib.sha256(f"{array.dtype.name}{array.shape}".encode() + array.tobytes())
    name = f"input_{digest.hexdigest()[:16]}"
    arrays[name] = array
    return {"variable": name}


def _settings(value: Any) -> Mapping[str, Any] | None:
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    if hasattr(value, "_asdict"):
        return value._asdict()
    # An object that writes its own repr, such as a data frame, may not hold its data in `vars`.
    return getattr(value, "__dict__", None) if type(value).__repr__ is object.__repr__ else None


def _origin(code: Any) -> dict[str, str]:
    """A user's class or function: its name and, so that an edit is noticed, its source."""
    origin = {"kind": f"{code.__module__}:{code.__qualname__}"}
    try:
        return origin | {
            "source": hashlib.sha256(inspect.getsource(code).encode()).hexdigest()[:16]
        }
    except (OSError, TypeError):
        return origin
