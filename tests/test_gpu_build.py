"""Compiling the GPU kernel as a user's machine does. With `-s` it prints the register report."""

import re

import numpy as np
import pytest
import stand_in
from gpu_cases import CASES, STANDARD
from stand_in import nvrtc

from eluderjax import agents, inference
from eluderjax.environments import GLM, Finite, IndependentArms, Linear
from eluderjax.kernels.gpu.source import source
from eluderjax.kernels.gpu.variant import choose


# The source is the same on all architectures. Only the counts of registers and spills differ.
@pytest.mark.parametrize(
    ("case", "architecture"),
    [*((case, "sm_80") for case in CASES), *((case, "sm_90") for case in STANDARD)],
)
def test_it_compiles(case, architecture):
    stand_in.need(nvrtc.library(), "NVRTC, from the wheel nvidia-cuda-nvrtc-cu12")
    env, agent, dtype, _ = CASES[case]
    variant = choose(env, agent, {}, dtype)
    built = nvrtc.build(source(variant), architecture)
    print(
        f"\n{case:22} {architecture}: {built.registers:3} registers, {built.spill_bytes} bytes "
        f"spilled, {built.stack_bytes} of stack, {built.shared_bytes:,} shared",
        end=" ",
    )
    assert 0 <= variant.shared_bytes - built.shared_bytes <= 128
    if case in STANDARD:
        assert (built.spill_bytes, built.stack_bytes) == (0, 0)
        assert ".f64" not in built.ptx
        # The assembler may fuse or rearrange only operations that name no rounding.
        assert "add.rn.ftz.f32" in built.ptx
        assert not re.search(r"\b(add|sub|mul)(\.ftz)?\.f32", built.ptx)


def test_numeric_settings_share_a_compilation():
    pairs = [
        (Linear(3, 8, prior_variance=size, noise_sd=size, reveal_norm=size > 1), agent)
        for size in (0.5, 2.0)
        for agent in (agents.OFUL(1 / (1 + size)), agents.GPUCB(beta=size), agents.LinUCB(size))
    ]
    assert len({source(choose(*pair, {}, "float32")) for pair in pairs}) == 1


@pytest.mark.parametrize(
    ("env", "agent", "reason"),
    [
        (Linear(33, 8), agents.Thompson(), "at most 32 features, and this run has 33"),
        (Linear(10, 1300), agents.Thompson(), "48.0 KiB on the chip .* needs 51.3 KiB"),
        (Linear(features=np.ones((40_000, 2))), agents.Greedy(), "65,536 offered actions × f"),
        (Finite(functions=20_000, actions=2), agents.Uniform(), "at most 16,384 functions"),
        (Finite(functions=7000, actions=2), agents.UCB(), "48.0 KiB on the chip"),
        (IndependentArms(5), agents.Thompson(), "no IndependentArms environment"),
        (GLM(3, 8), agents.GLMUCB(), "no GLMUCB"),
        (Linear(3, 8), agents.UCB(inference.LeastSquares()), "no UCB on LeastSquares in a Linear"),
        (GLM(3, 8), agents.Thompson(inference.LaplacePosterior(True)), "if it refits"),
    ],
)
def test_what_does_not_fit_is_refused(env, agent, reason):
    assert re.search(reason, choose(env, agent, {}, "float32"))
