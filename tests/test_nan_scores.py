"""An index that is not a number fails its instance on every path."""

import jax.numpy as jnp
import numpy as np
import pytest

import eluderjax as ej
from eluderjax.agents.index import Indexed
from eluderjax.errors import RunWarning
from eluderjax.inference.sample_means import SampleMeans


class Careless(Indexed):
    """In round 3 of about half the instances, its scores are roots of a negative number."""

    def estimator(self, problem):
        return SampleMeans()

    def index(self, law, turn):
        return law.means + jnp.sqrt(jnp.where(turn.round == 3, turn.spot - 0.5, 1))


def test_both_paths_flag_the_same_instances():
    env, failed = ej.environments.IndependentArms(3), {}
    for backend in ("jax", "fused"):
        with pytest.warns(RunWarning) as caught:
            runs = ej.simulate(env, Careless(), 10, 40, backend=backend)
        assert "met a non-finite value" in str(caught[0].message)
        failed[backend] = runs.failed.values[0]
    assert 0 < failed["jax"].sum() < 40
    np.testing.assert_array_equal(failed["fused"], failed["jax"])
