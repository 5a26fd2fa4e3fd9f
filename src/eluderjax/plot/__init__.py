"""Figures of regret and of dimensions. Each takes and returns matplotlib Axes."""

from eluderjax.plot.dimensions import profile, witness
from eluderjax.plot.figures import differences, regret, spread
from eluderjax.plot.grids import against, heatmap

__all__ = ["against", "differences", "heatmap", "profile", "regret", "spread", "witness"]
