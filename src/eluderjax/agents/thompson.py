"""Posterior sampling."""

from typing import Any

from jax import Array

from eluderjax import checks
from eluderjax.agents.rule import AgentState, Rule
from eluderjax.inference.defaults import defaults
from eluderjax.protocols import Offer, Posterior, Problem


class Thompson(Rule):
    """Draw one θ from the posterior, and play the action that is best for it (Thompson 1933).

    Args:
        posterior: the default is exact for linear and finite classes and for independent arms.
            For a GLM it is `LaplacePosterior`, and for a parametric class `Ensemble`, or under
            Bernoulli or Poisson noise `Langevin`.
    """

    posterior: Posterior | None = None

    def __post_init__(self) -> None:
        if self.posterior is not None:
            required = ("init", "update", "sample")
            checks.methods("posterior", self.posterior, required, "GaussianPosterior()")

    def estimator(self, problem: Problem) -> Any:
        return defaults(problem).posterior if self.posterior is None else self.posterior

    def _scores(self, state: AgentState, offer: Offer, key: Array) -> Array:
        return self._predict(state, state.estimator.sample(state.belief, key), offer)
