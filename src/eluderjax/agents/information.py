"""Information-directed sampling."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from eluderjax import classes, inference, random
from eluderjax.agents.rule import OnPosterior
from eluderjax.agents.scenarios import check_points, check_samples, require_pairs, scratch_size
from eluderjax.classes import divergences
from eluderjax.errors import InputError
from eluderjax.inference.channel import channel
from eluderjax.inference.contest import LEAST_CHANCE, Contest
from eluderjax.inference.marginals import FIRST_DRAW, Scenarios, is_exactly, marginals, scenarios
from eluderjax.lowerings import matmul
from eluderjax.piece import static
from eluderjax.protocols import Offer, Posterior, Problem

LEAST_GAIN = 1e-20  # as a share of the largest; with nothing to learn, the least regret wins


class InformedState(NamedTuple):
    """An `AgentState` with the channel of a finite class, where that is needed."""

    estimator: Any
    belief: Any
    function_class: Any
    channel: Array | None


class _Informed(OnPosterior):
    def weigh(self, state: Any, offer: Offer, key: Array) -> tuple[Array, Array]:
        """Each offered action's expected regret and its gain in information: [n], [n]."""
        raise NotImplementedError

    def init(self, problem: Problem, key: Array) -> InformedState:  # type: ignore[override]
        require_pairs(self, problem)
        return InformedState(*super().init(problem, key), None)

    def scratch(self, problem: Problem) -> int:
        return scratch_size(self, problem)

    def act(self, state: Any, offer: Offer, key: Array) -> tuple[Array, Any]:
        return least_ratio(*self.weigh(state, offer, key), offer.mask, key), state


class IDS(_Informed):
    """Information-directed sampling, with exact mutual information (Russo and Van Roy 2014).

    It plays the mixture of actions with the least (expected regret)² per nat of information about
    which action is best. It takes finite classes, and Bernoulli or Gaussian independent arms.

    Args:
        posterior: a `FinitePosterior` or an `ArmPosterior`; the default is the problem's.
        points: for arms, the points of the quadrature over the best mean. For a finite class with
            Gaussian noise, the levels of an action's reward: enough if (its range)/σ + 9 is fewer,
            or without noise its distinct values. Otherwise the reward counts as rounded to them.
    """

    posterior: Posterior | None = None
    _: KW_ONLY
    points: int = static(default=64)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(points=check_points(self.points))

    def init(self, problem: Problem, key: Array) -> InformedState:  # type: ignore[override]
        state = super().init(problem, key)
        if is_exactly(state.estimator, inference.FinitePosterior):
            misfits = state.belief.misfits
            return state._replace(channel=channel(misfits.columns, misfits.noise, self.points))
        if not _on_arms(state):
            raise InputError(
                "IDS needs a finite class, or Bernoulli or Gaussian independent arms. "
                "VarianceIDS takes any posterior."
            )
        return state

    def weigh(self, state: Any, offer: Offer, key: Array) -> tuple[Array, Array]:
        if _on_arms(state):
            contest = _contest(state, offer, self.points)
            return contest.regrets(), contest.information(state.belief.noise.dispersion)
        regrets, groups = _by_best(_scenarios(state, offer, key, 0), offer.mask)
        joint = jnp.einsum("if,afy->aiy", groups, offer.pick(state.channel), precision="highest")
        apart = groups.sum(1)[None, :, None] * joint.sum(1, keepdims=True)
        terms = divergences.poisson(joint, jnp.maximum(apart, LEAST_CHANCE))
        return regrets, terms.sum((1, 2))


class VarianceIDS(_Informed):
    """Information-directed sampling with a variance for the information (Russo and Van Roy 2014).

    An action's gain is the variance of its expected mean given which action is best. That is exact
    for finite classes and independent arms, and otherwise estimated from draws.

    Args:
        posterior: as for `Thompson`.
        samples: the draws in each round.
        points: as for `IDS` on arms.
    """

    posterior: Posterior | None = None
    _: KW_ONLY
    samples: int = static(default=256)
    points: int = static(default=64)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(samples=check_samples(self.samples), points=check_points(self.points))

    def weigh(self, state: Any, offer: Offer, key: Array) -> tuple[Array, Array]:
        if _on_arms(state):
            contest = _contest(state, offer, self.points)
            return contest.regrets(), contest.variances()
        if (
            is_exactly(state.estimator, inference.GaussianPosterior)
            and state.belief.norm_bound is None
        ):
            # The draws have only d coordinates, so it is these that are grouped.
            factor, weights = state.belief.factor, jnp.full(self.samples, 1 / self.samples)
            normals = random.normal(random.fold(key, FIRST_DRAW), (len(factor.root), self.samples))
            loadings = factor.whiten(offer.features)
            values = matmul(loadings, normals + factor.target[:, None])
            regrets, groups = _by_best(Scenarios(weights, values), offer.mask)
            shifts = matmul(matmul(groups, (normals - normals.mean(1)[:, None]).T), loadings.T)
        else:
            law = _scenarios(state, offer, key, self.samples)
            regrets, groups = _by_best(law, offer.mask)
            shifts = matmul(groups, (law.values - law.means[:, None]).T)
        chances = jnp.maximum(groups.sum(1), LEAST_CHANCE)[:, None]
        return regrets, jnp.sum(shifts * (shifts / chances), 0)


def _on_arms(state: InformedState) -> bool:
    arms = is_exactly(state.estimator, inference.ArmPosterior)
    return arms and not isinstance(state.belief.noise, classes.PoissonNoise)


def _contest(state: InformedState, offer: Offer, points: int) -> Contest:
    law = marginals(state.estimator, state.function_class, state.belief, offer, None, None)
    return Contest.of(law, jnp.asarray(offer.mask), points)


def _scenarios(state: InformedState, offer: Offer, key: Array, samples: int) -> Scenarios:
    return scenarios(state.estimator, state.function_class, state.belief, offer, key, samples)


def _by_best(law: Scenarios, mask: Array) -> tuple[Array, Array]:
    """The expected regrets [n], and each scenario's weight in the row of its best action [n, m]."""
    values = jnp.where(mask[:, None], law.values, -jnp.inf)
    top, rows = values.max(0, keepdims=True), jnp.arange(len(mask), dtype=float)[:, None]
    best = jnp.where(values == top, rows, len(mask)).min(0, keepdims=True)
    return matmul(top - law.values, law.weights), jnp.where(rows == best, law.weights[None], 0)


def least_ratio(regrets: Array, gains: Array, mask: Array, key: Array) -> Array:
    """A draw from the mixture with the least regret² / gain. Two actions are always enough."""

    def scaled(values: Array, least: float) -> Array:
        largest = jnp.max(jnp.where(mask, values, 0))
        return jnp.maximum(values / jnp.where(largest > 0, largest, 1), least)

    regrets, gains = scaled(regrets, 0.0), scaled(gains, LEAST_GAIN)

    def mixed(regret: Array, gain: Array) -> tuple[Array, Array]:
        """From an action toward each costlier one: the best share of that, and the ratio there."""
        cost, rise = regrets[None] - regret[:, None], gains[None] - gain[:, None]
        share = regret[:, None] / cost - 2 * gain[:, None] / rise
        useful = mask[None] & (cost > 0) & (rise > 0) & (share > 0) & (share < 1)
        share = jnp.where(useful, share, 0)
        return share, (regret[:, None] + share * cost) ** 2 / (gain[:, None] + share * rise)

    regrets, gains = jnp.where(mask, regrets, 1), jnp.where(mask, gains, 1)
    first = random.argmax(key, -mixed(regrets, gains)[1].min(1), mask)
    (shares,), (ratios,) = mixed(regrets[first][None], gains[first][None])
    partners = (shares > 0) | (jnp.arange(len(mask)) == first)
    second = random.argmax(random.fold(key, 0), -ratios, partners)
    return jnp.where((first >= 0) & (random.uniform(key) < shares[second]), second, first)
