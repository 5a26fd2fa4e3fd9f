"""`fuse`: the compiler, for any function."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from eluderjax.compiler.graph import Unsupported
from eluderjax.compiler.program import Program
from eluderjax.compiler.trace import is_key, plain_like
from eluderjax.cores import core_count
from eluderjax.errors import InputError

SHARES_PER_CORE = 4  # so that a core with quick instances takes over from one with slow ones
WAKE_SECONDS = 0.1  # on some systems, a thread that waits without a limit misses Ctrl-C


def fuse(function: Callable[..., Any], in_axes: Any = 0) -> Callable[..., Any]:
    """`jax.jit(jax.vmap(function, in_axes))`, compiled to vector code that runs on all CPU cores.

    Each instance takes one lane of a vector or, if its arrays are long, all the lanes in its turn.
    It stays in the processor's cache from start to end, so the gain is greatest for a long loop
    over small arrays. The function is traced once for each shape and type of its arguments, and the
    machine code is cached on disk.

    Inside `jit`, `grad` or another `vmap`, the result is plain `jax.vmap`.

    Args:
        function: a function of one instance, with pytrees of arrays as arguments and results.
        in_axes: as for `jax.vmap`. Keyword arguments are mapped over their first axis.

    Raises:
        InputError: at the first call, if an operation cannot be compiled. It names the line.
    """
    programs: dict[Any, Program] = {}
    axes_of = tuple(in_axes) if isinstance(in_axes, list) else in_axes

    @functools.wraps(function)
    def fused(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = jax.tree.flatten((args, kwargs))
        if _is_traced(leaves):
            return jax.vmap(function, in_axes)(*args, **kwargs)
        axes = _axes((axes_of, 0), (args, kwargs))
        count = _count(leaves, axes)
        shapes, arrays = zip(*map(_prepared, leaves, axes), strict=True)
        batched = tuple(axis is not None for axis in axes)
        settings = (
            jax.config.values["jax_enable_x64"],
            jax.config.values["jax_threefry_partitionable"],
        )
        if (key := (structure, shapes, batched, settings)) not in programs:

            def flat(*leaves: Any) -> Any:
                args, kwargs = jax.tree.unflatten(structure, leaves)
                return function(*args, **kwargs)

            try:
                program = Program(flat, shapes, batched)
            except Unsupported as error:
                raise InputError(f"cannot fuse the function, because {error}.") from None
            program.compile()
            programs[key] = program
        results = iter(_on_all_cores(programs[key], arrays, count))
        return jax.tree.map(lambda shape: _wrapped(next(results), shape), programs[key].results)

    return fused


def _is_traced(leaves: Sequence[Any]) -> bool:
    """Under `jit` even a new array is a tracer, though every argument may be a constant."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in (*leaves, jax.device_put(0)))


def _axes(prefix: Any, tree: Any) -> list[int | None]:
    axes: list[int | None] = []

    def spread(axis: Any, part: Any) -> None:
        if axis is not None and type(axis) is not int:
            raise InputError(f"in_axes must hold whole numbers and None, but holds {axis!r}.")
        axes.extend([axis] * len(jax.tree.leaves(part)))

    try:
        jax.tree.map(spread, prefix, tree, is_leaf=lambda axis: axis is None)
    except InputError:
        raise
    except ValueError:
        structure = jax.tree.structure(tree[0])
        raise InputError(
            f"in_axes = {prefix[0]} does not fit the arguments, {structure}."
        ) from None
    return axes


def _count(leaves: Sequence[Any], axes: Sequence[int | None]) -> int:
    counts = set()
    for shape, axis in zip(map(np.shape, leaves), axes, strict=True):
        if axis is not None:
            if not -len(shape) <= axis < len(shape):
                raise InputError(f"an argument of shape {shape} has no axis {axis} to map over.")
            counts.add(shape[axis])
    if len(counts) != 1:
        found = f"their sizes are {sorted(counts)}" if counts else "there is none"
        raise InputError(f"the mapped axes must have one size, but {found}.")
    return counts.pop()


def _prepared(leaf: Any, axis: int | None) -> tuple[jax.ShapeDtypeStruct, np.ndarray]:
    """An argument's shape for one instance, and its numbers with the instances first."""
    kind = jax.typeof(leaf)
    array = plain_like(leaf, kind)
    array = np.require(array if axis is None else np.moveaxis(array, axis, 0), None, ["C", "A"])
    shape = array.shape[axis is not None :]
    return jax.ShapeDtypeStruct(shape, kind.dtype, weak_type=kind.weak_type), array


def _wrapped(array: np.ndarray, shape: Any) -> jax.Array:
    if not is_key(shape):
        return jnp.asarray(array)
    words = np.stack([array >> np.uint64(32), array], axis=-1).astype(np.uint32)
    return jax.random.wrap_key_data(jnp.asarray(words), impl="threefry2x32")


def _on_all_cores(program: Program, args: Sequence[np.ndarray], count: int) -> list[np.ndarray]:
    results, stop, cores = program.blank_results(count), ctypes.c_bool(), core_count()
    share = max(count // (program.lanes * cores * SHARES_PER_CORE), 1) * program.lanes
    with ThreadPoolExecutor(cores) as pool:
        try:
            parts = (range(first, min(first + share, count)) for first in range(0, count, share))
            calls = [pool.submit(program.run, args, results, part, stop) for part in parts]
            while wait(calls, WAKE_SECONDS).not_done:
                pass
        finally:
            stop.value = True
    for call in calls:
        call.result()
    return results
