"""The linear bandit."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from eluderjax import checks, classes, random
from eluderjax.environments.actions import design_matrix, draw_features, draw_subset, split_table
from eluderjax.errors import InputError, size_text
from eluderjax.factor import matmul
from eluderjax.piece import Piece, derived, static
from eluderjax.protocols import Offer, Problem

MAX_ACTIONS = 10**6
MAX_ENTRIES = 2**25  # actions × features
NOISES = {"gaussian": classes.GaussianNoise, "uniform": classes.UniformNoise}


class Instance(NamedTuple):
    """The truth of one linear bandit."""

    theta: Array | None  # [d]; None with a table of means
    features: Array | None  # [K, d]; None with fresh actions
    means: Array | None  # [K]; None with fresh actions


class Linear(Piece):
    """Action x pays θᵀx plus noise.

    Args:
        dim, actions: d and K, to draw each instance's features uniformly from ±1/√d.
        features: [K, d], shared by all instances, in place of `dim` and `actions`. An array, a
            data frame, a `tables.Table` or a path.
        intercept: append a feature that is always 1.
        standardize: give each column of `features` mean 0 and variance 1 first.
        offered: offer a new random subset of this many actions each round.
        fresh: draw K new actions each round.
        theta: [d], a fixed θ in place of a draw from the prior.
        means: [K] true means, or the name of their column in `features`. They need not be linear.
        repeats: run each draw of θ and the features this many times, with new noise.
        prior_mean: a number or [d].
        prior_variance: a number or [d]. The default is 1.
        prior_covariance: [d, d], in place of `prior_variance`.
        norm_bound: S. It cuts the prior to the ball ‖θ‖ ≤ S. Without it the prior is whole, and
            agents that need an S are told the 0.99 quantile of ‖θ‖.
        reveal_norm: tell agents each instance's true ‖θ‖ as S.
        noise: "gaussian", or "uniform" for bounded noise.
        noise_sd: the noise's standard deviation. Where it is 0, agents assume 0.001.
    """

    dim: int | None = static(default=None)
    actions: int | None = static(default=None)
    features: Any = None
    intercept: bool = static(default=False)
    standardize: bool = static(default=False)
    offered: int | None = static(default=None)
    fresh: bool = static(default=False)
    theta: Any = None
    means: Any = None
    repeats: int = static(default=1)
    prior_mean: Any = 0.0
    prior_variance: Any = None
    prior_covariance: Any = None
    norm_bound: Any = None
    reveal_norm: bool = static(default=False)
    noise: str = static(default="gaussian")
    noise_sd: Any = 1.0
    shape: tuple[int, int] = static(init=False)  # (K, d), counting the intercept
    table: Any = derived()  # [K, d]: the given features as agents see them, or None
    prior: classes.GaussianPrior = derived()
    function_class: classes.Linear = derived()

    def __post_init__(self) -> None:
        for name in ("intercept", "standardize", "fresh", "reveal_norm"):
            self._set(**{name: checks.flag(name, getattr(self, name))})
        features, means = split_table(self.features, self.means)
        self._set(
            dim=checks.whole("dim", self.dim, most=2**62, optional=True),
            actions=checks.whole("actions", self.actions, most=MAX_ACTIONS, optional=True),
            offered=checks.whole("offered", self.offered, most=MAX_ACTIONS, optional=True),
            repeats=checks.whole("repeats", self.repeats, most=random.MAX_INSTANCES),
            features=features,
            means=means,
            theta=checks.array("theta", self.theta, (1,)),
            prior_mean=checks.array("prior_mean", self.prior_mean, (0, 1)),
            prior_variance=checks.array("prior_variance", self.prior_variance, (0, 1)),
            prior_covariance=checks.array("prior_covariance", self.prior_covariance, (2,)),
            norm_bound=checks.number("norm_bound", self.norm_bound, optional=True),
            noise=checks.choice("noise", self.noise, NOISES),
            noise_sd=checks.number("noise_sd", self.noise_sd, zero=True),
        )
        self._set_actions()
        dim = self.shape[1]
        prior = classes.GaussianPrior(
            dim, self.prior_mean, self.prior_variance, self.prior_covariance, self.norm_bound
        )
        longest = 1.0 if self.table is None else (self.table**2).sum(1).max() ** 0.5
        function_class = classes.Linear(dim, prior.default_norm_bound(), longest)
        self._set(prior=prior, function_class=function_class)
        self._check_size()
        self._check_truth()

    def _set_actions(self) -> None:
        if self.features is None:
            if self.dim is None or self.actions is None:
                raise InputError("a linear environment needs `dim` and `actions`, or `features`.")
            if self.intercept or self.standardize or self.means is not None:
                raise InputError("`intercept`, `standardize` and `means` need `features`.")
            self._set(table=None, shape=(self.actions, self.dim))
            return
        if self.fresh:
            raise InputError("`fresh` draws its own features. For a table, use `offered`.")
        for name, length in zip(("actions", "dim"), self.features.shape, strict=True):
            if getattr(self, name) not in (None, length):
                raise InputError(
                    f"{name} = {getattr(self, name)}, but `features` has shape "
                    f"{self.features.shape}. Leave `{name}` out."
                )
        table = design_matrix(self.features, standardize=self.standardize, intercept=self.intercept)
        self._set(table=table, shape=table.shape)

    def _check_size(self) -> None:
        actions, dim = self.shape
        checks.whole("the number of actions", actions, most=MAX_ACTIONS)
        if actions * dim > MAX_ENTRIES:
            raise InputError(
                f"{actions:,} actions × {dim:,} features is past the limit of {MAX_ENTRIES:,} "
                f"entries: each instance would need {size_text(4 * actions * dim)}."
            )
        if self.offered is not None and self.fresh:
            raise InputError("give `offered` or `fresh`, not both: `fresh` offers all `actions`.")
        if self.offer_size > actions:
            raise InputError(f"offered = {self.offered}, but there are only {actions} actions.")

    def _check_truth(self) -> None:
        actions, dim = self.shape
        if self.means is not None:
            if self.theta is not None or self.reveal_norm:
                raise InputError("`means` leaves no true θ, so omit `theta` and `reveal_norm`.")
            if len(self.means) != actions:
                raise InputError(f"means has {len(self.means)} values for {actions} actions.")
        if self.theta is None:
            return
        if len(self.theta) != dim:
            note = ", of which the last is the intercept" if self.intercept else ""
            raise InputError(f"theta has {len(self.theta)} values for {dim} features{note}.")
        if self.norm_bound is not None and not checks.traced(self.theta, self.norm_bound):
            norm = np.linalg.norm(self.theta)
            if norm > self.norm_bound * (1 + 1e-7):
                raise InputError(f"theta has norm {norm:g}, past norm_bound = {self.norm_bound:g}.")

    @property
    def offer_size(self) -> int:
        """The number of actions offered in a round."""
        return self.offered or self.shape[0]

    @property
    def static_offer(self) -> bool:
        """Whether every round offers the same actions."""
        return not self.fresh and self.offer_size == self.shape[0]

    @property
    def noise_model(self) -> classes.GaussianNoise | classes.UniformNoise:
        return NOISES[self.noise](self.noise_sd)  # type: ignore[return-value]

    def draw(self, key: Array) -> Instance:
        if self.means is not None:
            return Instance(None, jnp.asarray(self.table, float), jnp.asarray(self.means, float))
        if self.theta is None:
            theta = self.prior.sample(random.fold(key, 0))
        else:
            theta = jnp.asarray(self.theta, float)
        if self.fresh:
            return Instance(theta, None, None)
        if self.table is None:
            features = draw_features(key, *self.shape)
        else:
            features = jnp.asarray(self.table, float)
        return Instance(theta, features, matmul(features, theta))

    def problem(self, instance: Instance, horizon: int) -> Problem:
        function_class = self.function_class
        if self.reveal_norm and instance.theta is not None:
            norm = jnp.linalg.norm(instance.theta)
            function_class = classes.Linear(self.shape[1], norm, function_class.feature_bound)
        return Problem(
            function_class,
            self.prior,
            self.noise_model,
            horizon,
            instance.features,
            self.offer_size,
        )

    def offer(self, instance: Instance, t: Array, key: Array) -> Offer:
        mask = jnp.ones(self.offer_size, bool)
        ids: Any = np.arange(self.offer_size, dtype=np.int32)  # estimators can see a constant
        if instance.features is None:
            return Offer(ids, draw_features(key, *self.shape), mask)
        if self.static_offer:
            return Offer(ids, instance.features, mask)
        ids = draw_subset(key, self.shape[0], self.offer_size)
        return Offer(ids, instance.features[ids], mask)

    def mean_rewards(self, instance: Instance, offer: Offer) -> Array:
        if instance.means is None:
            return matmul(offer.features, instance.theta)
        return instance.means[offer.ids]

    def reward(self, instance: Instance, action: Array, mean: Array, key: Array) -> Array:
        return self.noise_model.sample(mean, key)
