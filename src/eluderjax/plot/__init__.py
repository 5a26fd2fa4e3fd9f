"""Figures from the Dataset of `simulate`. Each function takes and returns matplotlib Axes."""

from eluderjax.plot.figures import differences, regret, spread

__all__ = ["differences", "regret", "spread"]
