"""Which runs can be fused, and the settings that a kernel needs for them."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from eluderjax import agents, classes, environments, inference, random
from eluderjax.agents.index import Indexed
from eluderjax.agents.scenarios import require_pairs
from eluderjax.environments.base import Instance, whole_offer
from eluderjax.inference.arms import ArmEstimator
from eluderjax.inference.model import link_of
from eluderjax.inference.perturbed import PerturbedLikelihood, PerturbedRidge
from eluderjax.inference.sample_means import SampleMeans
from eluderjax.kernels import formula
from eluderjax.protocols import Problem

_ELLIPSOIDS = (inference.RidgeEllipsoid, inference.CredibleInterval)
_POSTERIORS = (inference.GaussianPosterior, inference.LaplacePosterior, inference.ArmPosterior)
_FITS = (inference.Ridge, *_POSTERIORS, *_ELLIPSOIDS)
_SETS = (
    *_ELLIPSOIDS,
    inference.GLMInterval,
    inference.HoeffdingInterval,
    inference.KLInterval,
    inference.LeastSquares,
    inference.LogisticEllipsoid,
)
_SOURCES = (inference.Ridge, *_POSTERIORS, SampleMeans)  # of an index
_OPTIMISTS = ("UCB", "OFUL", "LinUCB", "GPUCB", "GLMUCB", "LogisticUCB", "UCB1", "KLUCB")
# Exact types, because a subclass may behave differently.
_ESTIMATORS: dict[type, tuple[type, ...]] = {
    agents.Thompson: (*_POSTERIORS, inference.FinitePosterior, inference.LinearEnsemble),
    agents.EnsembleSampling: (inference.LinearEnsemble,),
    agents.PerturbedHistory: (PerturbedRidge, PerturbedLikelihood),
    agents.KnowledgeGradient: (inference.GaussianPosterior,),
    agents.VarianceIDS: (inference.GaussianPosterior,),
    agents.FeelGoodThompson: (inference.FinitePosterior,),
    agents.Greedy: _FITS,
    agents.EpsilonGreedy: _FITS,
    **{getattr(agents, name): _SETS for name in _OPTIMISTS},
}
_ENVIRONMENTS = (
    environments.Linear,
    environments.GLM,
    environments.Finite,
    environments.IndependentArms,
    environments.ReplacedArms,
)
RECORDS = ("action", "reward", "width")
NOISES = ("gaussian", "uniform", "bernoulli")  # a kernel knows each by its place here


class Start(NamedTuple):
    """An estimator and its state before any data, on the host."""

    estimator: Any
    state: Any  # in an ellipsoid's radius, a NaN norm_bound stands for the instance's own ‖θ‖
    program: formula.Program | None = None  # of an index
    learning_rounds: int = random.MAX_HORIZON
    settings: Any = None  # of an agent that has a rule of its own


class FiniteStart(NamedTuple):
    """The state of an estimator on a finite class, without the table."""

    noise: Any
    log_prior: Any
    setting: Any  # a posterior's scale, or a set's β


def played(env: Any) -> Any:
    """The environment that does the work."""
    return env.linear if type(env) is environments.GaussianProcess else env


def unwrapped(agent: Any) -> Any:
    """The agent that chooses."""
    return agent.agent if type(agent) is agents.Delayed else agent


def obstacle(env: Any, agent: Any, records: Mapping[str, Any]) -> str | None:
    """Why this run has no fused kernel, or None if it has one."""
    env = played(env)
    if type(env) not in _ENVIRONMENTS:
        return f"the environment {type(env).__qualname__} has no fused kernel"
    if link_of(env) not in ("identity", "logistic") or env.noise == "poisson":
        return "the fused kernel has only the identity and logistic links, and no Poisson noise"
    for name, source in records.items():
        if source not in RECORDS:
            return f"the fused kernel records only {', '.join(RECORDS)}, and not {name!r}"
    replaced = isinstance(env, environments.ReplacedArms)
    if replaced and env.offer_size < env.shape[0]:
        return "the fused kernel replaces arms only if it offers them all"
    late, agent = type(agent) is agents.Delayed, unwrapped(agent)
    if type(agent) is agents.Uniform:
        return None
    if type(agent) not in _ESTIMATORS and not _is_index(agent):
        return f"the agent {type(agent).__qualname__} has no fused kernel"
    problem = shared_problem(env, 1)
    estimator = agent.estimator(problem)
    lacking = f"{type(agent).__name__} on {type(estimator).__qualname__} has no fused kernel"
    indexed = _is_index(agent) and agent.indexes(estimator)
    if type(estimator) not in (_SOURCES if indexed else _ESTIMATORS.get(type(agent), ())):
        return lacking
    if (late or replaced) and not isinstance(estimator, ArmEstimator):
        return f"{lacking} with {'delays' if late else 'replaced arms'}"
    if type(agent) is agents.FeelGoodThompson:
        shared = isinstance(env, environments.Finite) and env.table is not None
        if not (shared and env.static_offer):
            return f"{lacking} unless all instances have one table, and it is offered whole"
    if type(agent) is agents.VarianceIDS:
        require_pairs(agent, problem)
        if jax.eval_shape(_init, estimator, problem).norm_bound is not None:
            return f"{lacking} if the prior is cut to a ball"
    if limit := _limit(env, estimator, problem):
        return lacking + limit
    if indexed and not type(agent).__module__.startswith("eluderjax."):
        try:
            start(env, agent, 1)
        except formula.Untranslatable as error:
            return f"{lacking}, since its index uses {error}"
    return None


def _is_index(agent: Any) -> bool:
    """Whether it is an `Indexed` agent that no subclass of a user's makes play otherwise."""
    others = (cls for cls in type(agent).__mro__ if not cls.__module__.startswith("eluderjax."))
    fixed = {"init", "act", "update", "forget", "diagnostics", "_scores", "_law", "_turn"}
    return isinstance(agent, Indexed) and not any(fixed & vars(cls).keys() for cls in others)


def _limit(env: Any, estimator: Any, problem: Problem) -> str:
    """What keeps the kernel from an estimator that it knows."""
    function_class = getattr(estimator, "function_class", None) or problem.function_class
    if isinstance(estimator, inference.LeastSquares):
        return "" if isinstance(function_class, classes.Finite) else " unless the class is finite"
    if isinstance(estimator, inference.ArmPosterior):
        own = estimator.prior is not None or isinstance(env, environments.IndependentArms)
        beta = env.noise == "bernoulli" and estimator.noise_sd is None
        return "" if own or beta else " where its prior comes from the features or the table"
    if isinstance(estimator, inference.LogisticEllipsoid):
        own = estimator.norm_bound is not None or estimator.radius is not None
        if getattr(env, "reveal_norm", False) and not own:
            return " with `reveal_norm`"
    if isinstance(estimator, inference.LogisticEllipsoid | PerturbedLikelihood):
        return " with fresh actions" * (problem.actions is None)
    if not isinstance(estimator, inference.LaplacePosterior | inference.GLMInterval):
        return ""
    logistic = link_of(function_class) == "logistic" and env.noise == "bernoulli"
    if not logistic or estimator.noise_sd is not None:
        return " unless the link is logistic and the noise is Bernoulli"
    if isinstance(estimator, inference.LaplacePosterior):
        return " if it refits" * estimator.refit
    if estimator.delta is not None and getattr(env, "reveal_norm", False):
        return " with both `delta` and `reveal_norm`"
    return " with fresh actions" * (problem.actions is None)


def start(env: Any, agent: Any, horizon: int) -> Start:
    """Ask the estimator itself, so that defaults mean on this path what they mean on the other."""
    problem, agent = shared_problem(env, horizon), unwrapped(agent)
    estimator = agent.estimator(problem)
    if isinstance(estimator, _ELLIPSOIDS):
        problem = dataclasses.replace(problem, actions=None)  # the kernel tracks them itself
        if getattr(env, "reveal_norm", False):  # NaN marks the place where the norm would go
            marked = jax.tree.map(lambda leaf: leaf, problem.function_class)
            marked._set(norm_bound=math.nan)
            problem = dataclasses.replace(problem, function_class=marked)
    state = jax.device_get(_init(estimator, problem))
    if type(agent) is agents.FeelGoodThompson:
        return Start(estimator, state, settings=jax.device_get(_tilt(agent, problem)))
    if not isinstance(agent, Indexed):
        return Start(estimator, state)
    settings = jax.device_get(_settings(agent, problem))
    if not agent.indexes(estimator):
        return Start(estimator, state, settings=settings)
    program = formula.translate(agent, settings, estimator, state, problem)
    last = agent.learning_rounds(settings)
    return Start(estimator, state, program, random.MAX_HORIZON if last is None else int(last))


@jax.jit
def _settings(agent: Indexed, problem: Problem) -> Any:
    return agent.settings(problem)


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
