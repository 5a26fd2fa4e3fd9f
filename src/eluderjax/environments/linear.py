"""The linear bandit."""

import dataclasses
from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from eluderjax import checks, classes
from eluderjax.environments.base import ADDITIVE, Instance
from eluderjax.environments.featured import Featured
from eluderjax.errors import InputError
from eluderjax.piece import Piece, derived, static
from eluderjax.protocols import Problem


class Linear(Featured, Piece):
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
    _: KW_ONLY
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
    noise: str | None = static(default="gaussian")
    noise_sd: Any = 1.0
    shape: tuple[int, int] = static(init=False)  # (K, d), counting the intercept
    table: Any = derived()  # [K, d]: the given features as agents see them, or None
    prior: classes.GaussianPrior = derived()
    function_class: Any = derived()

    def __post_init__(self) -> None:
        self._set(
            reveal_norm=checks.flag("reveal_norm", self.reveal_norm),
            theta=checks.array("theta", self.theta, (1,)),
            prior_mean=checks.array("prior_mean", self.prior_mean, (0, 1)),
            prior_variance=checks.array("prior_variance", self.prior_variance, (0, 1)),
            prior_covariance=checks.array("prior_covariance", self.prior_covariance, (2,)),
            norm_bound=checks.number("norm_bound", self.norm_bound, optional=True),
        )
        self._check_actions()
        dim = self.shape[1]
        prior = classes.GaussianPrior(
            dim, self.prior_mean, self.prior_variance, self.prior_covariance, self.norm_bound
        )
        self._check_size()
        self._check_truth()
        longest = 1.0 if self.table is None else (self.table**2).sum(1).max() ** 0.5
        self._set(prior=prior)
        self._set_model(classes.Linear(dim, prior.default_norm_bound(), longest))

    def _set_model(self, linear: classes.Linear) -> None:
        self._check_noise("gaussian", ADDITIVE)
        self._set(function_class=linear)

    def _check_truth(self) -> None:
        dim = self.shape[1]
        if self.means is not None and self.reveal_norm:
            raise InputError("`means` leaves no true θ, so omit `reveal_norm`.")
        if self.theta is None:
            return
        if len(self.theta) != dim:
            note = ", of which the last is the intercept" if self.intercept else ""
            raise InputError(f"theta has {len(self.theta)} values for {dim} features{note}.")
        if self.norm_bound is not None and not checks.traced(self.theta, self.norm_bound):
            norm = np.linalg.norm(self.theta)
            if norm > self.norm_bound * (1 + 1e-7):
                raise InputError(f"theta has norm {norm:g}, past norm_bound = {self.norm_bound:g}.")

    def _draw_theta(self, key: Array) -> Array:
        return self.prior.sample(key)

    def problem(self, instance: Instance, horizon: int) -> Problem:
        function_class = self.function_class
        if self.reveal_norm and instance.theta is not None:
            norm = jnp.linalg.norm(instance.theta)
            function_class = dataclasses.replace(function_class, norm_bound=norm)
        return self._problem(function_class, self.prior, instance.features, horizon)
