"""NVIDIA's run-time compiler, which needs no GPU, and its report on a kernel."""

import ctypes
import functools
import re
import sys
from pathlib import Path
from typing import NamedTuple

from eluderjax.kernels.gpu.source import OPTIONS

CUPY_OPTIONS = ("-ftz=true",)  # CuPy adds it to every compilation


class Compiled(NamedTuple):
    registers: int
    spill_bytes: int
    stack_bytes: int
    shared_bytes: int
    ptx: str
    cubin: bytes


@functools.cache
def library():
    """NVRTC from NVIDIA's wheel for CUDA 12 or 13, or None."""
    found = (file for top in sys.path for file in Path(top).glob("nvidia/*/lib/libnvrtc.so.*"))
    if (path := next(found, None)) is None:
        return None
    for builtins in path.parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(str(builtins))
    return ctypes.CDLL(str(path))


def build(code, architecture):
    nvrtc, program = library(), ctypes.c_void_p()

    def output(name):
        size = ctypes.c_size_t()
        assert getattr(nvrtc, f"nvrtcGet{name}Size")(program, ctypes.byref(size)) == 0
        buffer = ctypes.create_string_buffer(size.value)
        assert getattr(nvrtc, f"nvrtcGet{name}")(program, buffer) == 0
        return buffer.raw

    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), code.encode(), None, 0, None, None) == 0
    try:
        options = (*OPTIONS, *CUPY_OPTIONS, f"-arch={architecture}", "--ptxas-options=-v")
        array = (ctypes.c_char_p * len(options))(*map(str.encode, options))
        status = nvrtc.nvrtcCompileProgram(program, len(options), array)
        log = output("ProgramLog").decode()
        assert status == 0, log
        report = log.partition("Function properties for play")[2].partition("Compiling")[0]
        shared = re.search(r"(\d+) bytes smem", report)
        needed = (r"(\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes stack")
        figures = [int(re.search(pattern, report)[1]) for pattern in needed]
        ptx, cubin = output("PTX").decode(), output("CUBIN")
        return Compiled(*figures, int(shared[1]) if shared else 0, ptx, cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
