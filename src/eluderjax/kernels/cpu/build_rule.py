"""Laying out the memory of a rule, from its estimator's first state."""

import math
from typing import Any

import numpy as np

from eluderjax import agents, classes, environments, inference
from eluderjax.agents.optimism import Optimist
from eluderjax.agents.thompson import Sampling
from eluderjax.classes.variates import BLOCK
from eluderjax.inference import arm_intervals, newton
from eluderjax.inference.arms import ArmEstimator
from eluderjax.inference.perturbed import PerturbedLikelihood
from eluderjax.kernels.cpu import (
    arms,
    delayed,
    ensemble,
    finite,
    informed,
    logistic,
    logistic_rules,
    lookahead,
    rules,
    scored,
    world,
)
from eluderjax.kernels.cpu.build_world import WorldBuilder, arm_laws, padded
from eluderjax.kernels.cpu.choice import Listed, Predictions
from eluderjax.kernels.cpu.counts import Counts
from eluderjax.kernels.cpu.gaussian import Factor, sampler
from eluderjax.kernels.cpu.memory import Buffer, Shape
from eluderjax.kernels.cpu.misfits import Misfits
from eluderjax.kernels.cpu.rivals import Rivals
from eluderjax.kernels.cpu.shortlist import Shortlist, longest_useful
from eluderjax.kernels.cpu.tracking import Tracked
from eluderjax.kernels.support import Start, unwrapped


class Builder:
    """Makes a world and a rule for each thread."""

    def __init__(self, shape: Shape, env: Any, agent: Any, start: Start | None) -> None:
        self._shape, self._env, self._agent, self._start = shape, env, unwrapped(agent), start
        self._delayed = None if self._agent is agent else agent
        self._actions, self._worlds = env.shape[0], WorldBuilder(shape, env)
        self._columns: Buffer | None = None  # of a shared finite class

    def vectors(self) -> int:
        """About how many vectors one world and its rule take."""
        env, (actions, dim) = self._env, self._env.shape
        drawn = getattr(env, "table", ()) is None
        features = (env.offer_size * (not env.static_offer) + actions * drawn) * dim
        given = self._start and getattr(self._start.estimator, "function_class", None)
        functions = env.prior.functions if isinstance(env, environments.Finite) else 0
        functions += len(given.table) if isinstance(given, classes.Finite) else 0
        tables = 2 * functions * (1 + actions * drawn)
        more = 3 * (self._delayed.delay + self._delayed.every) if self._delayed else 0
        if isinstance(self._agent, agents.KnowledgeGradient):
            more += 2 * env.offer_size * dim
        if isinstance(self._agent, agents.VarianceIDS):
            more += (3 * env.offer_size + self._agent.samples) * dim
        if self._start:
            more += getattr(self._start.estimator, "members", 0) * (dim + 1)
            more += len(self._start.program.memory) if self._start.program else 0
        return features + tables + more + actions * (12 + dim) + 8 * dim * (dim + 1)

    def shared(self) -> list[Buffer | None]:
        """The tables that all threads read, and none writes."""
        return [self._columns, *self._worlds.tables.values()]

    def build(self) -> tuple[world.World, Any]:
        built, pool = self._worlds.build()
        shape, rule = self._shape, self._rule(pool, built.offers.shown)
        if self._delayed is None:
            return built, rule
        delay, every = self._delayed.delay, self._delayed.every
        rings = (shape.vectors(delay + every, dtype=kind) for kind in (np.uint32, None, None))
        return built, delayed.Delayed(shape, rule, delay, every, *rings)

    def _rule(self, pool: Any, shown: Any) -> Any:
        if self._start is None:
            return rules.Blind(self._shape)
        estimator, state, settings = self._start.estimator, self._start.state, self._start.settings
        if self._start.program is not None:
            return self._scored_rule(self._start)
        if isinstance(self._agent, agents.KnowledgeGradient):
            return self._lookahead_rule(state, *settings)
        if isinstance(self._agent, agents.VarianceIDS):
            return self._informed_rule(state, self._agent.samples)
        if isinstance(self._agent, agents.FeelGoodThompson):
            return self._tilted_rule(self._finite_rule(pool, estimator, state), settings)
        if isinstance(estimator, inference.FinitePosterior | inference.LeastSquares):
            return self._finite_rule(pool, estimator, state)
        if isinstance(estimator, inference.GLMInterval):
            return self._glm_rule(pool, shown, state)
        if isinstance(estimator, inference.LogisticEllipsoid):
            return self._curved_rule(pool, estimator, state)
        if isinstance(estimator, PerturbedLikelihood):
            return self._perturbed_rule(pool, shown, estimator, state)
        if isinstance(estimator, ArmEstimator):
            return self._arm_rule(estimator, state)
        return self._gaussian_rule(shown, state)

    def _scored_rule(self, start: Start) -> scored.Scored:
        shape, (estimator, state, program, learning_rounds, _) = self._shape, start
        assert program is not None
        if isinstance(estimator, ArmEstimator):
            prior = map(shape.repeated, (state.terms[0], state.terms[-1]))
            counts, squares = Counts.allocate(shape, self._actions), shape.vectors(self._actions)
            source: Any = scored.Arms(shape, counts, squares, *prior)
        else:
            source = self._gaussian_source(state)
        return scored.Scored(
            shape,
            source,
            self._listed(),
            code=shape.scalars(program.code, np.int64),
            steps=len(program.code),
            memory=shape.repeated(program.memory),
            places=shape.scalars(program.inputs, np.int64),
            result=program.result,
            learning_rounds=learning_rounds,
            spoilt=shape.vectors(1),
        )

    def _gaussian_source(self, state: Any) -> scored.Gaussian:
        factor = Factor.allocate(self._shape, state.factor.rows)
        return scored.Gaussian(self._shape, factor, self._model(state), self._shape.vectors(1))

    def _lookahead_rule(self, state: Any, horizon: Any, noise_variance: Any) -> lookahead.Lookahead:
        shape, size = self._shape, self._env.offer_size
        return lookahead.Lookahead(
            shape,
            self._gaussian_source(state),
            Rivals.allocate(shape, self._listed(), size),
            horizon=int(horizon),
            noise_variance=float(noise_variance),
            spreads=shape.vectors(size),
            lines=shape.vectors(2, size, 2),
        )

    def _informed_rule(self, state: Any, samples: int) -> informed.Informed:
        shape, size = self._shape, self._env.offer_size
        return informed.Informed(
            shape,
            self._gaussian_source(state),
            Rivals.allocate(shape, self._listed(), size),
            samples,
            normals=shape.vectors(samples, shape.dim),
            shifts=shape.vectors(size, shape.dim + 1),
            regrets=shape.vectors(size),
            gains=shape.vectors(size),
        )

    def _tilted_rule(self, sampler: finite.Sampler, tilt: np.ndarray) -> finite.Tilted:
        fixed = map(self._shape.packed, (sampler.log_prior.array, padded(tilt, 0)))
        return finite.Tilted(self._shape, sampler._replace(uniform=False), *fixed)

    def _model(self, belief: Any) -> Any:
        if hasattr(belief, "noise_sd"):
            return rules.Linear(float(belief.noise_sd))
        return logistic.Online(newton.tolerance(self._shape.dtype))

    def _listed(self) -> Listed:
        return Listed.allocate(self._shape, self._actions, self._env.offer_size)

    def _epsilon(self) -> float:
        return float(getattr(self._agent, "epsilon", 0))

    def _gaussian_rule(self, shown: Any, state: Any) -> Any:
        shape, env, dim = self._shape, self._env, self._shape.dim
        belief = getattr(state, "belief", state)
        factor, radius = Factor.allocate(shape, belief.factor.rows), shape.vectors(1)
        optimistic = isinstance(self._agent, Optimist)
        lists: tuple = (
            Tracked.allocate(shape, shown.features, radius, env.offer_size),
            Shortlist.allocate(shape, radius, longest_useful(env, optimistic)),
            shape.scalars([0, 0], np.int64),
        )
        if optimistic:
            settings: tuple = (float(belief.noise_sd), *map(float, state.radius), env.static_offer)
            memory: Any = map(shape.vectors, (dim + 1, dim, 1, 2))
            return rules.Optimist(shape, factor, *settings, *lists, *memory)
        draws: Any = rules.Mean(shape)
        spread, anchor, theta = 0.0, shape.vectors(dim), shape.vectors(dim)
        members = len(getattr(state, "offsets", ()))
        if isinstance(self._agent, Sampling):
            draws = sampler(shape, belief.factor.rows, belief.norm_bound)
            draws = ensemble.Members(members, shape.vectors(members, dim)) if members else draws
            spread = dim**0.5 + 1.75  # about 1 draw in 200 is farther
        scorers: Any = (
            Predictions(shape, t.features, theta, t.scores) for t in (lists[0], lists[1].tracked)
        )
        settings = (self._model(belief), shape.vectors(1), draws, self._epsilon(), spread)
        plugin = rules.Plugin(shape, factor, *settings, *lists, *(anchor, theta, *scorers))
        return ensemble.Ensemble(shape, plugin, shape.vectors(members)) if members else plugin

    def _refit(self, pool: Any, rows: np.ndarray) -> logistic.Refit:
        shape = self._shape
        return logistic.Refit(
            shape,
            pool.features,
            Counts.allocate(shape, self._actions),
            shape.scalars(rows),
            shape.repeated(rows[:, -1]),
            Factor.allocate(shape, rows),
            theta=shape.vectors(shape.dim),
            gradient=shape.vectors(shape.dim),
            curvatures=shape.vectors(self._actions),
            unconverged=shape.vectors(1),
            tolerance=newton.tolerance(shape.dtype),
        )

    def _curved_rule(self, pool: Any, estimator: Any, state: Any) -> logistic_rules.Curved:
        shape, refit = self._shape, self._refit(pool, state.fit.prior.rows)
        design = Factor.allocate(shape, state.design.rows)
        radius = math.nan if estimator.radius is None else estimator.radius
        terms: Any = map(float, (state.constant, state.norm_bound, state.feature_bound, radius))
        lists = self._listed(), shape.vectors(self._actions), shape.vectors(self._actions)
        rest: Any = (*terms, shape.vectors(2), *lists)
        return logistic_rules.Curved(shape, refit, design, *rest)

    def _perturbed_rule(self, pool: Any, shown: Any, estimator: Any, state: Any) -> Any:
        shape, refit = self._shape, self._refit(pool, state.start.prior.rows)
        scorer = Predictions(shape, shown.features, refit.theta, shape.vectors(shown.size))
        sizes, kept = (float(estimator.scale), float(state.sd)), shape.vectors(self._actions)
        return logistic_rules.Perturbed(shape, refit, *sizes, kept, scorer)

    def _glm_rule(self, pool: Any, shown: Any, state: Any) -> logistic_rules.Optimist:
        shape, refit = self._shape, self._refit(pool, state.fit.prior.rows)
        design = Factor.allocate(shape, state.design.rows)
        radius = float(state.per_log_round), float(state.constant), shape.vectors(1)
        return logistic_rules.Optimist(
            shape, refit, design, *radius, shown.features, shape.vectors(shown.size)
        )

    def _arm_rule(self, estimator: Any, state: Any) -> Any:
        shape = self._shape
        common = (shape, Counts.allocate(shape, self._actions), self._listed())
        if isinstance(estimator, inference.ArmPosterior):
            laws = arm_laws(shape, state.noise, *state.terms)
            first, second = map(shape.scalars, state.terms)
            samples = isinstance(self._agent, agents.Thompson)
            return arms.Conjugate(*common, laws, first, second, samples, self._epsilon())
        level, setting = shape.vectors(1), float(state.terms[0])
        if isinstance(estimator, inference.HoeffdingInterval):
            return arms.Interval(*common, level, 0.0, 2 * setting**2, 0)
        steps = arm_intervals.NEWTON_STEPS[np.dtype(shape.dtype).itemsize]
        bernoulli = isinstance(state.noise, classes.BernoulliNoise)
        spread = 2 * float(state.noise.dispersion)
        return arms.Interval(*common, level, setting, spread, steps * bernoulli)

    def _finite_rule(self, pool: Any, estimator: Any, state: Any) -> Any:
        shape, lanes, actions = self._shape, self._shape.lanes, self._actions
        given = estimator.function_class or self._env.table
        functions = pool.functions if given is None else len(given.table)
        logs = np.zeros(functions) if state.log_prior is None else state.log_prior
        first = padded(np.where(np.isinf(logs), np.inf, 0), np.inf)
        length = len(first) // lanes
        if given is None:
            table, columns = pool.table, shape.vectors(lanes, actions, length)
        else:
            table = self._worlds.shared(given.table)
            columns = self._columns = self._columns or shape.packed(padded(given.table.T, 0))
        misfits = Misfits(
            shape=shape,
            table=table,
            functions=functions,
            vectors=length,
            columns=columns,
            own=given is None,
            first=shape.packed(first),
            values=shape.vectors(lanes, length),
            least=shape.vectors(1),
            counts=Counts.allocate(shape, actions),
            bernoulli=isinstance(state.noise, classes.BernoulliNoise),
            noiseless=bool(state.noise.dispersion == 0),
        )
        common, word = (shape, misfits, self._listed()), np.uint32
        if isinstance(estimator, inference.LeastSquares):
            words = shape.vectors(2, dtype=word), shape.vectors(1, dtype=word)
            holders = shape.scalars(np.zeros((lanes, actions)), np.int32)
            beta, distances = shape.scalars([state.setting]), shape.vectors(lanes, length)
            return finite.Optimist(*common, beta, *words, distances, holders)
        return finite.Sampler(
            *common,
            scale=float(state.setting),
            log_prior=shape.packed(padded(logs, 0)),
            uniform=state.log_prior is None,
            negligible=float(np.log(np.finfo(shape.dtype).eps / (4 * functions))),
            weights=shape.vectors(length),
            sums=shape.scalars(np.zeros(len(first) // BLOCK)),
            row=shape.vectors(1, dtype=word),
            odds=shape.vectors(5),
            action=shape.vectors(1, dtype=word),
            waiting=shape.vectors(3),
        )
