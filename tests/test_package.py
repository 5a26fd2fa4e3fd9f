import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_importing_is_light_and_changes_nothing():
    script = """if True:
        import sys
        import eluderjax as ej, eluderjax.cli

        assert not {"jax", "numba", "matplotlib", "xarray"} & set(sys.modules)
        import jax

        before = dict(jax.config.values)
        ej.agents, ej.environments, ej.simulate, ej.rollout, ej.load
        assert not {"numba", "matplotlib"} & set(sys.modules)
        ej.plot
        import eluderjax.cli.running

        ej.dimensions, ej.rl
        slow = {"numba", "scipy.optimize", "scipy.sparse", "scipy.spatial", "scipy.special"}
        assert not slow & set(sys.modules), slow & set(sys.modules)
        assert not jax.live_arrays()
        assert before.items() <= jax.config.values.items()
    """
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


def test_imports_point_down():
    script = "from importlinter import cli; raise SystemExit(cli.lint_imports(no_cache=True))"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert ended.returncode == 0, ended.stdout
