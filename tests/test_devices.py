"""The JAX path on many devices, and on accelerators that are not here."""

import os
import re
import subprocess
import sys

import jax
import numpy as np
import pytest

from eluderjax import rl
from eluderjax.experiments import files
from eluderjax.experiments.experiment import load
from eluderjax.kernels.support import shared_problem
from eluderjax.simulation.jax_path import JaxPlayer
from eluderjax.simulation.job import Job

KINDS = {}  # cells that differ only in sizes and settings are lowered once


@pytest.mark.slow
@pytest.mark.parametrize("name", files.built_in())
def test_every_built_in_experiment_lowers_for_gpu_and_tpu(name):
    """Outside `simulate`'s own setting of the precision, so `rollout` is covered too."""
    job, products = Job(**load(name).arguments, backend="jax"), []
    for cell in job.cells:
        kind = (type(cell.agent),)
        if not isinstance(cell.env, rl.MDP):
            problem = shared_problem(cell.env, 1)
            estimator = cell.agent.estimator(problem) if hasattr(cell.agent, "estimator") else None
            kind += tuple(map(type, (cell.env, estimator, problem.noise)))
        if kind not in KINDS:
            player = JaxPlayer(cell.env, cell.agent, 0, np.array([9]), {}, "float32", None)
            program, arguments = player.traced()
            text = jax.export.export(program, platforms=["cuda", "tpu"])(*arguments).mlir_module()
            assert "callback" not in text
            KINDS[kind] = re.findall(r"stablehlo\.(?:dot|convolution).*", text)
        products += KINDS[kind]
    assert [line for line in products if "precision = [HIGHEST, HIGHEST]" not in line] == []
    assert products or name in ("bernoulli", "delay-2011", "finite", "indicator")


def test_eight_devices_give_the_bits_of_one():
    script = """if True:
        import jax, eluderjax as ej
        from eluderjax.simulation import jax_path

        seen, blocks = set(), jax_path.JaxPlayer._play_blocks
        def spy(self, *arguments):
            seen.add(len(self._program.blank.totals.devices()))
            return blocks(self, *arguments)
        jax_path.JaxPlayer._play_blocks = spy

        def run():
            env, agent = ej.environments.Linear(3, 8), ej.agents.Thompson()
            runs = ej.simulate(env, agent, 50, 77, backend="jax", block_size=4, record="action")
            return runs.drop_vars(["seconds", "compile_seconds"])

        many = run()
        assert seen == {8}
        with jax.default_device(jax.devices()[3]):
            assert run().identical(many)
        assert seen == {1, 8}
    """
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu"}
    ended = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert ended.returncode == 0, ended.stderr.decode()
