"""The figures of a result, as image files in its folder."""

from collections.abc import Callable
from pathlib import Path

import xarray as xr
from matplotlib.figure import Figure

from eluderjax import atomic
from eluderjax.plot import figures, style

DPI = 200
NAMES = ("regret.png", "spread.png", "differences.png")


def possible(runs: xr.Dataset) -> dict[str, Callable]:
    """The file name and the function of each figure that this result has the data for."""
    drawings: dict[str, Callable] = {"regret.png": figures.regret}
    if "regret" in runs:
        drawings["spread.png"] = figures.spread
        if runs.sizes.get("agent", 1) > 1:
            drawings["differences.png"] = figures.differences
    return drawings


def write(runs: xr.Dataset, path: Path) -> None:
    """Draw the figure that `path` names. It needs no display, and leaves pyplot alone."""
    figure = Figure(figsize=style.SIZE, layout="constrained")
    possible(runs)[path.name](runs, figure.add_subplot())
    with atomic.replacing(path) as draft:
        figure.savefig(draft, dpi=DPI)
