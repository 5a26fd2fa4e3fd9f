"""The part of CuPy that the launcher calls, on the CPU. It is as strict as CuPy, or stricter.

A kernel's source is compiled by g++ with `warp.h`. Memory starts as garbage, has a fence at each
end, and may be used only on its own device.
"""

import ctypes
import functools
import re
import subprocess
import tempfile
import threading
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np

COMPILER = ("g++", "-std=c++17", "-O1", "-ffp-contract=off", "-U_FORTIFY_SOURCE", "-w")
FENCE, GARBAGE = 256, 0xFF
most_bytes = 2**30  # of one allocation
launches: list[int] = []  # the device of each
_arrays: weakref.WeakSet = weakref.WeakSet()
_one_warp = threading.Lock()


class _Current(threading.local):
    device, stream = 0, None


_current = _Current()


class OutOfMemoryError(MemoryError):
    pass


class CompileException(Exception):
    pass


class _Scope:
    def __enter__(self):
        self._before = getattr(_current, self._name)
        setattr(_current, self._name, self._value)
        return self

    def __exit__(self, *error):
        setattr(_current, self._name, self._before)


class Device(_Scope):
    def __init__(self, device):
        self._name, self._value = "device", device


class Stream(_Scope):
    def __init__(self, non_blocking=False):
        self._name, self._value, self._device = "stream", self, _current.device

    def synchronize(self):
        assert self._device == _current.device


class ndarray:
    def __init__(self, shape, dtype):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if size > most_bytes:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        self._bytes = np.full(size + 2 * FENCE, GARBAGE, np.uint8)
        self._values = self._bytes[FENCE:-FENCE].view(dtype).reshape(shape)
        self._device, self.data = _current.device, SimpleNamespace(ptr=self._values.ctypes.data)
        with _one_warp:
            _arrays.add(self)

    def get(self):
        assert self._device == _current.device
        return self._values.copy()

    def set(self, arr):
        assert self._device == _current.device
        assert (type(arr), arr.dtype, arr.shape) == (
            np.ndarray,
            self._values.dtype,
            self._values.shape,
        )
        self._values[...] = arr


def empty(shape, dtype):
    return ndarray(shape, dtype)


@functools.cache
def _build(code):
    kernels = re.findall(r"__global__ void (?:__launch_bounds__\(\w+\) )?(\w+)", code)
    text = "\n".join([code, *(f"LAUNCHER({name})" for name in kernels)])
    with tempfile.TemporaryDirectory() as folder:
        target, header = f"{folder}/kernel.so", Path(__file__).with_name("warp.h")
        shared = ("-shared", "-fPIC", "-fvisibility=hidden", "-o", target)
        command = [*COMPILER, *shared, "-include", header, "-x", "c++", "-"]
        ended = subprocess.run(command, input=text, capture_output=True, text=True)
        if ended.returncode:
            raise CompileException(ended.stderr)
        return ctypes.CDLL(target)


class RawModule:
    def __init__(self, *, code, options):
        assert isinstance(options, tuple)
        self._code = code

    def get_function(self, name):
        return functools.partial(_launch, getattr(_build(self._code), f"launch_{name}"))


def _launch(kernel, grid, block, args):
    assert all(isinstance(part, tuple) for part in (grid, block, args))
    (blocks,), (threads,), (argument,) = grid, block, args
    if isinstance(argument, ndarray):
        argument = np.array([argument.data.ptr], np.uint64)
    assert argument.size == 1  # CuPy passes such an array by value
    with _one_warp:
        launches.append(_current.device)
        if kernel(blocks, threads, ctypes.c_void_p(argument.ctypes.data)):
            raise RuntimeError("the lanes of a warp did not meet at the same operation")
        for array in _arrays:
            if (array._bytes[:FENCE] != GARBAGE).any() or (array._bytes[-FENCE:] != GARBAGE).any():
                raise RuntimeError("the kernel wrote outside an array")


cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    get_current_stream=lambda: _current.stream,
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    runtime=SimpleNamespace(
        getDeviceProperties=lambda device: {
            "multiProcessorCount": 1,
            "sharedMemPerMultiprocessor": 100 * 1024,
        }
    ),
)
