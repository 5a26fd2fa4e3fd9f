"""Measurements that need a process of their own: whole runs, peak memory and Ctrl-C."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUN = (sys.executable, "-m", "eluderjax", "run")
# A child's peak memory starts at its parent's, so a small process stands between.
_WATCH = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(command: list[str], **environment: str) -> tuple[float, int]:
    """The seconds and the peak resident bytes of a command, run in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        watched = [sys.executable, "-c", _WATCH, *command]
        report = subprocess.run(
            watched, cwd=folder, env=os.environ | environment, capture_output=True, text=True
        )
    if report.returncode:
        raise RuntimeError(report.stderr)
    seconds, kibibytes = report.stdout.split()
    return float(seconds), int(kibibytes) * 1024


def whole_runs(batch: int) -> tuple[float, float, float]:
    """The seconds of the baseline's script, and of `eluderjax run` with cold and warm caches."""
    script = [sys.executable, str(Path(__file__).with_name("baseline.py").resolve())]
    return measure([*script, "--batch", str(batch)])[0], *cold_and_warm()


def cold_and_warm(command: str = "run", **environment: str) -> tuple[float, float]:
    """The seconds of a command of `eluderjax` with empty caches, and then once more."""
    with tempfile.TemporaryDirectory() as cache:
        environment |= dict.fromkeys(("NUMBA_CACHE_DIR", "MPLCONFIGDIR", "XDG_CACHE_HOME"), cache)
        words = [*RUN[:-1], command]
        return measure(words, **environment)[0], measure(words, **environment)[0]


def seconds_to_stop(backend: str, after: float, *, cold: bool = False) -> float:
    """How long a run of hours takes to end, when Ctrl-C comes `after` seconds into it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or a child may inherit "ignore"
    with tempfile.TemporaryDirectory() as folder:
        child = subprocess.Popen(
            [*RUN, "--horizon", "1e8", "--backend", backend],
            cwd=folder,
            env=os.environ | ({"XDG_CACHE_HOME": folder} if cold else {}),
            stderr=subprocess.DEVNULL,
        )
        try:
            time.sleep(after)
            began = time.perf_counter()
            child.send_signal(signal.SIGINT)
            if child.wait(60) != 130:
                raise RuntimeError(f"the run ended with status {child.returncode}")
            return time.perf_counter() - began
        finally:
            child.kill()
