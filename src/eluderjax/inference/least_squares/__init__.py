"""The least-squares confidence set of any class."""

from eluderjax.inference.least_squares.estimator import LeastSquares, OuterEllipsoid, squared_radius

__all__ = ["LeastSquares", "OuterEllipsoid", "squared_radius"]
