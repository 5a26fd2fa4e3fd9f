"""Posterior sampling."""

from typing import Any

from jax import Array

from eluderjax import checks, inference
from eluderjax.agents.rule import AgentState, Rule
from eluderjax.protocols import Offer, Posterior, Problem


class Thompson(Rule):
    """Draw one θ from the posterior, and play the action that is best for it (Thompson 1933).

    Args:
        posterior: the default is the exact posterior under the problem's prior.
    """

    posterior: Posterior | None = None

    def __post_init__(self) -> None:
        if self.posterior is not None:
            required = ("init", "update", "sample")
            checks.methods("posterior", self.posterior, required, "GaussianPosterior()")

    def estimator(self, problem: Problem) -> Any:
        return inference.GaussianPosterior() if self.posterior is None else self.posterior

    def _scores(self, state: AgentState, offer: Offer, key: Array) -> Array:
        theta = state.estimator.sample(state.belief, key)
        return state.function_class.mean(theta, offer.features)
