"""Figures from the Dataset of `simulate` or `sweep`. Each takes and returns matplotlib Axes."""

from eluderjax.plot.figures import differences, regret, spread
from eluderjax.plot.grids import against, heatmap

__all__ = ["against", "differences", "heatmap", "regret", "spread"]
