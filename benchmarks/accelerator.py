"""Run every GPU test and benchmark in under eight minutes, and write the figures as Markdown.

The exit status is 1 if a test fails, a target is missed, or two sides' regrets disagree.
"""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import accelerator_sides as sides
import jax
from report import faults, row, versus
from sides import race

from eluderjax.simulation import backends
from eluderjax.simulation.describe import versions

ROOT = Path(__file__).resolve().parents[1]
TEST_SECONDS = 170
LAST_START_SECONDS = 400  # a workload that would start later is left out


class Tee:
    """Writes to the terminal and to a file at once, so that a run that is cut short leaves rows."""

    def __init__(self, file) -> None:
        self._targets = (sys.stdout, file)

    def write(self, text: str) -> None:
        for target in self._targets:
            target.write(text)
            target.flush()

    def flush(self) -> None:
        pass


def tests(seconds: float) -> None:
    workers = min(os.cpu_count() or 1, 6)  # each takes a share of the card's memory
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        f"-n{workers}",
        *ROOT.glob("tests/test_gpu*.py"),
    ]
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    try:
        ended = subprocess.run(
            command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        faults.append("the tests ran out of time")
        print(f"Tests: not finished in {seconds:.0f} s\n")
        return
    output = (ended.stdout + ended.stderr * bool(ended.returncode)).strip()
    print(f"Tests: {output.splitlines()[-1]}\n")
    if ended.returncode:
        faults.append("the tests")
        print(f"```\n{output}\n```\n")


def measure(name: str, workload: sides.Workload, scale: sides.Scale) -> None:
    if reason := sides.unfused(workload):
        faults.append(f"{name}: {reason}")
        print(f"| {name} | not fused | | {reason} |")
        return
    peer, batch = sides.tuned_baseline(workload, scale)
    ours = (sides.simulated(workload, scale, "fused"), sides.kernel_alone(workload, scale))
    general = sides.simulated(workload, scale, "jax")
    plain, fused, kernel, general = race(scale.heats, peer, *ours, general)
    least_rate, least_ratio = (workload.rate, workload.ratio) if scale.judged else (0, 0)
    on_h100 = "H100" in backends.devices()[0].device_kind  # the card that the rate is set for
    rates = [rate / 1e6 for rate in fused.rates]
    row(f"{name}: fused, M steps/s", rates, least=least_rate / 1e6 * on_h100)
    versus(f"{name}: fused / baseline", fused, plain, least_ratio, f"; batch {batch:,}")
    versus(f"{name}: kernel alone / baseline", kernel, plain)
    versus(f"{name}: JAX path / baseline", general, plain)


def main() -> None:
    began = time.perf_counter()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results"), help="the report's folder")
    parser.add_argument("--only", nargs="+", choices=["tests", *sides.WORKLOADS])
    parser.add_argument(
        "--stand-in", action="store_true", help="try this script without a GPU, at a tiny size"
    )
    options = parser.parse_args()
    chosen, scale = options.only or ["tests", *sides.WORKLOADS], sides.FULL
    with contextlib.ExitStack() as stack:
        if options.stand_in:
            sys.path.append(str(ROOT / "tests"))
            import stand_in

            stack.enter_context(stand_in.gpu())
            scale = sides.TINY
        if not (cards := backends.nvidia_devices()):
            sys.exit("JAX sees no NVIDIA GPU. Install eluderjax[cuda], or try --stand-in.")
        if len(cards) > 1:
            sys.exit("The figures are for one card. Choose it with CUDA_VISIBLE_DEVICES=0.")
        kind = cards[0].device_kind
        options.out.mkdir(parents=True, exist_ok=True)
        path = options.out / (re.sub(r"\W+", "-", kind).lower() + ".md")
        file = stack.enter_context(path.open("w", encoding="utf-8"))
        stack.enter_context(contextlib.redirect_stdout(Tee(file)))
        print(f"# {kind}\n\n{os.cpu_count()} cores, {versions()}\n")
        if "tests" in chosen:
            tests(TEST_SECONDS)
        print("| measure | median (range) | target | detail |\n|---|---|---|---|")
        for name in (name for name in sides.WORKLOADS if name in chosen):
            if time.perf_counter() - began > LAST_START_SECONDS:
                faults.append(f"{name} was left out for time, so run it with --only")
                continue
            with jax.default_matmul_precision("highest"):  # for the baselines too
                measure(name, sides.WORKLOADS[name], scale)
        print(f"\nIt took {time.perf_counter() - began:.0f} s.")
        if faults:
            print("Not met: " + "; ".join(faults))
    print(f"Written to {path}")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
