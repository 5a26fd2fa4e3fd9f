"""Which runs can be fused, and the settings that a kernel needs for them."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from eluderjax import agents, environments, inference
from eluderjax.inference.ellipsoids import EllipsoidState, Radius
from eluderjax.protocols import Problem

_ELLIPSOIDS = (inference.RidgeEllipsoid, inference.CredibleInterval)
_FITS = (inference.Ridge, inference.GaussianPosterior, *_ELLIPSOIDS)
# Exact types, because a subclass may behave differently.
_ESTIMATORS: dict[type, tuple[type, ...]] = {
    agents.Thompson: (inference.GaussianPosterior,),
    agents.Greedy: _FITS,
    agents.EpsilonGreedy: _FITS,
    **dict.fromkeys((agents.UCB, agents.OFUL, agents.LinUCB, agents.GPUCB), _ELLIPSOIDS),
}
RECORDS = ("action", "reward", "width")


class Start(NamedTuple):
    """An estimator before any data, on the host."""

    rows: np.ndarray  # [d, d + 1]
    noise_sd: float
    norm_bound: float | None  # the ball that draws are cut to
    radius: Radius | None  # its norm_bound is NaN where it is the instance's own ‖θ‖


def obstacle(env: Any, agent: Any, records: Mapping[str, Any]) -> str | None:
    """Why this run has no fused kernel, or None if it has one."""
    if type(env) is not environments.Linear:
        return f"the environment {type(env).__qualname__} has no fused kernel"
    for name, source in records.items():
        if source not in RECORDS:
            return f"the fused kernel records only {', '.join(RECORDS)}, and not {name!r}"
    if type(agent) is agents.Uniform:
        return None
    if type(agent) not in _ESTIMATORS:
        return f"the agent {type(agent).__qualname__} has no fused kernel"
    kind = type(agent.estimator(shared_problem(env, 1)))
    if kind not in _ESTIMATORS[type(agent)]:
        return f"{type(agent).__name__} on {kind.__qualname__} has no fused kernel"
    return None


def start(env: environments.Linear, agent: Any, horizon: int) -> Start:
    """Ask the estimator itself, so that defaults mean on this path what they mean on the other."""
    problem = shared_problem(env, horizon)
    if env.reveal_norm:  # NaN marks the place where the norm would go
        marked = jax.tree.map(lambda leaf: leaf, problem.function_class)
        marked._set(norm_bound=math.nan)
        problem = dataclasses.replace(problem, function_class=marked)
    state = jax.device_get(_init(agent.estimator(problem), problem))
    belief, radius = state, None
    if isinstance(state, EllipsoidState):
        belief, radius = state.belief, Radius(*map(float, state.radius))
    bound = None if belief.norm_bound is None else float(belief.norm_bound)
    return Start(belief.factor.rows, float(belief.noise_sd), bound, radius)


@jax.jit
def _init(estimator: Any, problem: Problem) -> Any:
    return estimator.init(problem)


def shared_problem(env: environments.Linear, horizon: int) -> Problem:
    """What the agent is told in every instance: the problem without its actions."""
    return Problem(env.function_class, env.prior, env.noise_model, horizon, None, env.offer_size)
