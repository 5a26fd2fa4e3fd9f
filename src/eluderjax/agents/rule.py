"""What all rules share: they pass the data to an estimator, and play their highest score."""

from typing import Any, NamedTuple

from jax import Array

from eluderjax import classes, random
from eluderjax.inference.model import scores
from eluderjax.inference.per_arm import PerArm, arm_problem
from eluderjax.piece import Piece
from eluderjax.protocols import Observation, Offer, Problem


class AgentState(NamedTuple):
    """The state of a built-in agent: `state.estimator.estimate(state.belief)` is its fit."""

    estimator: Any
    belief: Any  # the estimator's state
    function_class: Any


class Rule(Piece):
    def estimator(self, problem: Problem) -> Any:
        """The estimator that was given, or else the best one for the problem."""
        raise NotImplementedError

    def _scores(self, state: AgentState, offer: Offer, key: Array) -> Array:
        raise NotImplementedError

    def _predict(self, state: AgentState, theta: Any, offer: Offer) -> Array:
        return scores(state.estimator, state.function_class, state.belief, theta, offer)

    def _whole_estimator(self, problem: Problem) -> Any:
        given = problem.function_class
        if isinstance(given, classes.Disjoint):
            return PerArm(self.estimator(arm_problem(problem)), given.each, given.arms)
        return self.estimator(problem)

    def init(self, problem: Problem, key: Array) -> AgentState:
        estimator = self._whole_estimator(problem)
        return AgentState(estimator, estimator.init(problem, key), problem.function_class)

    def act(self, state: AgentState, offer: Offer, key: Array) -> tuple[Array, AgentState]:
        return random.argmax(key, self._scores(state, offer, key), offer.mask), state

    def update(self, state: AgentState, observation: Observation, key: Array) -> AgentState:
        return state._replace(belief=state.estimator.update(state.belief, observation, key))

    def diagnostics(self, state: AgentState) -> dict[str, Array]:
        report = getattr(state.estimator, "diagnostics", None)
        return report(state.belief) if report else {}
