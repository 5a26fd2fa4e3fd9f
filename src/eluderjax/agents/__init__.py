"""Agents. Each is a rule for choosing an action, applied to an estimator from `inference`."""

from eluderjax.agents.greedy import EpsilonGreedy, Greedy, Uniform
from eluderjax.agents.optimism import GPUCB, OFUL, UCB, LinUCB
from eluderjax.agents.thompson import Thompson

__all__ = ["GPUCB", "OFUL", "UCB", "EpsilonGreedy", "Greedy", "LinUCB", "Thompson", "Uniform"]
