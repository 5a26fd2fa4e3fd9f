"""`Live` learns only about actions that the problem has."""

import jax
import numpy as np
import pytest

import eluderjax as ej


def test_a_reward_for_an_unknown_action_is_an_error_or_under_jit_a_flag():
    env = ej.environments.IndependentArms(3)
    live = ej.Live(ej.agents.UCB1(), env.problem(ej.instance(env, ej.key(0)), 10))
    state, offer = live.init(), live.offer()._replace(ids=np.array([-1, 1, 3]))
    for row in (0, 2):
        with pytest.raises(ej.InputError, match=f"row {row} has an id outside"):
            live.update(state, offer, row, 1.0)
        after = jax.jit(live.update)(state, offer, row, 1.0)
        assert (after.rewards, after.refused_rewards) == (0, 1)
    assert live.update(state, offer, 1, 1.0).rewards == 1
