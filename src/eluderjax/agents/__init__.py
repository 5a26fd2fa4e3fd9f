"""Agents. Each is a rule for choosing an action, applied to an estimator from `inference`."""

from eluderjax.agents.greedy import EpsilonGreedy, Greedy, Uniform
from eluderjax.agents.optimism import GLMUCB, GPUCB, KLUCB, OFUL, UCB, UCB1, LinUCB
from eluderjax.agents.thompson import Thompson

__all__ = [
    "GLMUCB",
    "GPUCB",
    "KLUCB",
    "OFUL",
    "UCB",
    "UCB1",
    "EpsilonGreedy",
    "Greedy",
    "LinUCB",
    "Thompson",
    "Uniform",
]
