"""Function classes, priors and noise models: the parts of a problem."""

from eluderjax.classes.linear import Linear
from eluderjax.classes.noise import GaussianNoise, UniformNoise
from eluderjax.classes.priors import GaussianPrior

__all__ = ["GaussianNoise", "GaussianPrior", "Linear", "UniformNoise"]
