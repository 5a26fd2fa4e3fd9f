"""Which runs the GPU kernel plays, and the settings that it needs for them."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from eluderjax import agents, classes, environments, inference, random
from eluderjax.environments.base import Instance, whole_offer
from eluderjax.inference.model import link_of
from eluderjax.protocols import Problem

_ELLIPSOIDS = (inference.RidgeEllipsoid, inference.CredibleInterval)
_POSTERIORS = (inference.GaussianPosterior, inference.LaplacePosterior)
_FITS = (inference.Ridge, *_POSTERIORS, *_ELLIPSOIDS)
_SETS = (*_ELLIPSOIDS, inference.LeastSquares)
# Exact types, because a subclass may behave differently.
_ESTIMATORS: dict[type, tuple[type, ...]] = {
    agents.Thompson: (*_POSTERIORS, inference.FinitePosterior),
    agents.FeelGoodThompson: (inference.FinitePosterior,),
    agents.Greedy: _FITS,
    agents.EpsilonGreedy: _FITS,
    **dict.fromkeys((agents.UCB, agents.OFUL, agents.LinUCB, agents.GPUCB), _SETS),
}
_ENVIRONMENTS = (environments.Linear, environments.GLM, environments.Finite)
RECORDS = ("action", "reward", "width")
NOISES = ("gaussian", "uniform", "bernoulli")  # a kernel knows each by its place here


class Start(NamedTuple):
    """An estimator and its state before any data, on the host."""

    estimator: Any
    state: Any  # in an ellipsoid's radius, a NaN norm_bound stands for the instance's own ‖θ‖
    tilt: Any = None  # of `FeelGoodThompson`


class FiniteStart(NamedTuple):
    """The state of an estimator on a finite class, without the table."""

    noise: Any
    log_prior: Any
    setting: Any  # a posterior's scale, or a set's β


def played(env: Any) -> Any:
    """The environment that does the work."""
    return env.linear if type(env) is environments.GaussianProcess else env


def obstacle(env: Any, agent: Any, records: Mapping[str, Any]) -> str | None:
    """What the kernels lack for this run, in words that follow "has no", or None."""
    env = played(env)
    if type(env) not in _ENVIRONMENTS:
        return f"{type(env).__qualname__} environment"
    if link_of(env) not in ("identity", "logistic") or env.noise == "poisson":
        return "Poisson noise, and no link but the identity and the logistic"
    for name, source in records.items():
        if source not in RECORDS:
            return f"record {name!r}"
    if type(agent) is agents.Uniform:
        return None
    if type(agent) not in _ESTIMATORS:
        return type(agent).__qualname__
    problem = shared_problem(env, 1)
    estimator = agent.estimator(problem)
    pair = f"{type(agent).__name__} on {type(estimator).__qualname__}"
    if type(estimator) not in _ESTIMATORS[type(agent)]:
        return pair
    finite = isinstance(estimator, inference.FinitePosterior | inference.LeastSquares)
    function_class = getattr(estimator, "function_class", None) or problem.function_class
    tables = isinstance(env, environments.Finite), isinstance(function_class, classes.Finite)
    if tables != (finite, finite):
        return f"{pair} in a {type(env).__name__} environment"
    if type(agent) is agents.FeelGoodThompson and (env.table is None or not env.static_offer):
        return f"{pair} unless all instances have one table, and it is offered whole"
    if isinstance(estimator, inference.LaplacePosterior):
        logistic = link_of(function_class) == "logistic" and env.noise == "bernoulli"
        if not logistic or estimator.noise_sd is not None:
            return f"{pair} unless the link is logistic and the noise is Bernoulli"
        if estimator.refit:
            return f"{pair} if it refits"
    return None


def start(env: Any, agent: Any, horizon: int) -> Start:
    """Ask the estimator itself, so that defaults mean on this path what they mean on the other."""
    problem = shared_problem(env, horizon)
    estimator = agent.estimator(problem)
    if isinstance(estimator, _ELLIPSOIDS):
        problem = dataclasses.replace(problem, actions=None)  # the kernel tracks them itself
        if getattr(env, "reveal_norm", False):  # NaN marks the place where the norm would go
            marked = jax.tree.map(lambda leaf: leaf, problem.function_class)
            marked._set(norm_bound=math.nan)
            problem = dataclasses.replace(problem, function_class=marked)
    state = jax.device_get(_init(estimator, problem))
    if type(agent) is agents.FeelGoodThompson:
        return Start(estimator, state, jax.device_get(_tilt(agent, problem)))
    return Start(estimator, state)


@jax.jit
def _tilt(agent: agents.FeelGoodThompson, problem: Problem) -> Any:
    """What a round that offers every action adds to each function's log weight."""
    key = random.or_default(None)
    state = agent.act(agent.init(problem, key), whole_offer(problem.actions), key)[1]
    return state.weight * state.memory[0]


@jax.jit
def _init(estimator: Any, problem: Problem) -> Any:
    state = estimator.init(problem)
    if isinstance(estimator, inference.FinitePosterior):
        return FiniteStart(state.misfits.noise, state.log_prior, state.scale)
    if isinstance(estimator, inference.LeastSquares):
        return FiniteStart(state.solver.misfits.noise, None, estimator.squared_radius(state))
    return state


def shared_problem(env: Any, horizon: int) -> Problem:
    """What the agent is told in every instance, with zeros for the features and a drawn table."""
    env = played(env)
    if isinstance(env, environments.Linear):  # without tracing, which would slow the start
        actions = None if env.fresh else np.broadcast_to(0.0, env.shape)
        parts = (env.function_class, env.prior, env.noise_model)
        return Problem(*parts, horizon, actions, env.offer_size)
    if isinstance(env, environments.Finite) and env.table is not None:
        zeros: Any = np.zeros(env.shape)
        return env.problem(Instance(None, zeros, None), horizon)
    shapes = jax.eval_shape(lambda: env.draw(random.or_default(None)))
    return env.problem(jax.tree.map(lambda leaf: np.zeros(leaf.shape), shapes), horizon)
