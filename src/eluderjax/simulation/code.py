"""What a user's function or class consists of, so that an edit to it is noticed."""

import contextlib
import dataclasses
import functools
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any


def is_users(definition: Any) -> bool:
    """Whether a module, class or function is from outside Python, eluderjax and installed code."""
    module = definition
    if not inspect.ismodule(definition):
        module = sys.modules.get(getattr(definition, "__module__", None) or "__main__")
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return file is not None and not _is_installed(file)


@functools.cache
def _is_installed(file: str) -> bool:
    homes = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    ours = str(Path(__file__).parents[1])
    return any(Path(file).resolve().is_relative_to(Path(home).resolve()) for home in [ours, *homes])


def text(definition: Any) -> str:
    """The source, or the bytecode where a line of source would not tell two functions apart."""
    if definition.__name__ != "<lambda>":
        with contextlib.suppress(OSError, TypeError):
            return inspect.getsource(definition)
    parts = _nested(definition.__code__) if inspect.isfunction(definition) else ()
    return repr([(c.co_code, c.co_names, [_constant(x) for x in c.co_consts]) for c in parts])


def closed_over(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet assigned
            found[name] = cell.cell_contents
    return found


def uses(definition: Any) -> dict[str, Any]:
    """A class's bases and members; a function's defaults, and the globals that it names."""
    if inspect.isclass(definition):
        members = {
            name: getattr(member, "fget", None) or getattr(member, "__func__", member)
            for name, member in vars(definition).items()
            if name in ("__post_init__", "__call__")
            or (name == "__init__" and not dataclasses.is_dataclass(definition))
            or not name.startswith(("__", "_abc_", "_field"))
        }
        plain = {n: m for n, m in members.items() if not inspect.isdatadescriptor(m)}
        return {"bases": definition.__bases__, **plain}
    names = sorted({name for part in _nested(definition.__code__) for name in part.co_names})
    found = {"defaults": [definition.__defaults__, definition.__kwdefaults__]}
    scopes, seen = [("", definition.__globals__)], set()
    while scopes:
        prefix, scope = scopes.pop()
        for name in (name for name in names if name in scope):
            value = scope[name]
            if not inspect.ismodule(value):
                # Anything else, such as a logger or a lock, has a state that is no setting.
                if _is_setting(value):
                    found[f"{prefix}.{name}"] = value
            elif is_users(value) and value.__name__ not in seen:
                seen.add(value.__name__)
                scopes.append((value.__name__, vars(value)))
    return found


def _is_setting(value: Any) -> bool:
    plain = isinstance(value, str | int | float | list | tuple | dict | set | frozenset | Path)
    rich = any(hasattr(value, name) for name in ("__array__", "__dataclass_fields__"))
    return plain or rich or callable(value) or is_users(type(value))


def _nested(compiled: CodeType) -> Iterator[CodeType]:
    yield compiled
    for constant in compiled.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _constant(value: Any) -> str:
    if isinstance(value, frozenset):  # whose order changes from run to run
        return repr(sorted(map(repr, value)))
    return "code" if isinstance(value, CodeType) else repr(value)
