"""One GPU. Every call of CuPy is here, and none needs a kernel of CuPy's own."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from eluderjax.kernels.gpu.source import OPTIONS, source
from eluderjax.kernels.gpu.variant import WARP, Variant

OUT_OF_MEMORY = 2  # the status in both CUDA's runtime and its driver
RESERVED_BYTES = 1024  # of shared memory, for each block
MOST_WARPS = 16  # on a multiprocessor; more hardly add speed


class Program:
    """A variant, compiled for the current card."""

    def __init__(self, variant: Variant) -> None:
        module = cupy.RawModule(code=source(variant), options=OPTIONS)
        size = cupy.empty(1, np.uint32)
        module.get_function("measure")((1,), (1,), (size,))
        self.saved_bytes = int(size.get()[0])  # of one block
        self._play = module.get_function("play")

    def run(self, blocks: int, job: np.ndarray) -> None:
        """Launch it, and wait for it to end."""
        self._play((blocks,), (WARP,), (job,))
        cupy.cuda.get_current_stream().synchronize()


class Card:
    """Several threads may use it at once. `program`, `empty` and `put` belong inside `turn`."""

    def __init__(self, number: int) -> None:
        self._number, self._properties = number, cupy.cuda.runtime.getDeviceProperties(number)
        self._programs: dict[Variant, Program] = {}
        self._compiling = threading.Lock()
        self._idle: list[Any] = []  # streams, kept because CuPy caches memory for each

    def warps(self, variant: Variant) -> int:
        """About how many warps it runs at once."""
        room = self._properties["sharedMemPerMultiprocessor"]
        each = min(room // (variant.shared_bytes + RESERVED_BYTES), MOST_WARPS)
        return max(each, 1) * self._properties["multiProcessorCount"]

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Work on this card, on a stream of its own, so that calls overlap."""
        try:
            with cupy.cuda.Device(self._number):
                try:
                    stream = self._idle.pop()
                except IndexError:
                    stream = cupy.cuda.Stream(non_blocking=True)
                try:
                    with stream:
                        yield
                finally:
                    self._idle.append(stream)
        except (MemoryError, RuntimeError) as error:
            full = isinstance(error, cupy.cuda.memory.OutOfMemoryError)
            if not full and getattr(error, "status", None) != OUT_OF_MEMORY:
                raise
            raise MemoryError(
                f"GPU {self._number} is out of memory. JAX takes 75% of it at the start, unless "
                f"XLA_PYTHON_CLIENT_PREALLOCATE=false. ({error})"
            ) from None

    def program(self, variant: Variant) -> Program:
        with self._compiling:
            if variant not in self._programs:
                self._programs[variant] = Program(variant)
            return self._programs[variant]

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return cupy.empty(shape, dtype)

    def put(self, array: np.ndarray) -> Any:
        copy = cupy.empty(array.shape, array.dtype)
        copy.set(array)
        return copy


@functools.cache
def card(number: int) -> Card:
    """The card with this number among those that CUDA shows."""
    return Card(number)
