"""Estimators: fits, confidence sets and posteriors.

Each has `init(problem)` and `update(state, observation)`, and works alone under `jit` and `vmap`.
"""

from eluderjax.inference.ellipsoids import CredibleInterval, RidgeEllipsoid
from eluderjax.inference.gaussian import GaussianPosterior, Ridge
from eluderjax.inference.least_squares import LeastSquares

__all__ = ["CredibleInterval", "GaussianPosterior", "LeastSquares", "Ridge", "RidgeEllipsoid"]
