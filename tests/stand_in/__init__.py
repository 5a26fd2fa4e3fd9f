"""What lets the GPU kernel be compiled and run on a machine without a GPU."""

import contextlib
import os
import shutil
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from eluderjax.simulation import backends, gpu_check
from stand_in import cupy


def need(found, what):
    """Skip the test if a compiler is absent, unless NEED_COMPILERS is set."""
    if not found:
        (pytest.fail if os.environ.get("NEED_COMPILERS") else pytest.skip)(f"it needs {what}")


def device(number=0, platform="gpu", runtime="cuda 12090"):
    """What the back ends read of a JAX device."""
    return SimpleNamespace(
        platform=platform,
        device_kind="stand-in",
        local_hardware_id=number,
        client=SimpleNamespace(platform_version=f"PJRT C API\n{runtime}"),
    )


def seeing(*devices):
    return mock.patch.object(backends, "devices", return_value=list(devices))


@contextlib.contextmanager
def gpu():
    """Give the back ends a GPU, and no verdicts on it. Yields whether it is a real one."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(gpu_check, "_verdicts", {}))
        if not (real := bool(backends.nvidia_devices())):
            need(shutil.which("g++") and sys.platform == "linux", "a GPU, or g++ on Linux")
            stack.enter_context(seeing(device()))
            sys.modules["cupy"] = cupy
            stack.callback(sys.modules.pop, "cupy")
        yield real
