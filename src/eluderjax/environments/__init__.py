"""Environments: each draws an instance, offers actions and pays rewards."""

from eluderjax.environments.finite import Finite
from eluderjax.environments.gaussian_process import GaussianProcess
from eluderjax.environments.glm import GLM
from eluderjax.environments.independent_arms import IndependentArms
from eluderjax.environments.labelled import Labelled
from eluderjax.environments.linear import Linear
from eluderjax.environments.parametric import Parametric

__all__ = [
    "GLM",
    "Finite",
    "GaussianProcess",
    "IndependentArms",
    "Labelled",
    "Linear",
    "Parametric",
]
