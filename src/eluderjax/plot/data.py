"""The numbers that the figures show."""

import numpy as np
import xarray as xr

from eluderjax.errors import InputError
from eluderjax.simulation.moments import Moments

MAX_POINTS = 2000
ROWS_AT_ONCE = 4096


def prepare(runs: xr.Dataset) -> xr.Dataset:
    """The result with an `agent` dimension, and no more rounds than a figure can show."""
    if not isinstance(runs, xr.Dataset) or "mean_regret" not in runs:
        raise InputError("a plot takes the Dataset that `simulate` or `load` returned.")
    for name in ("agent", "instance", "round"):
        if name in runs.coords and name not in runs.dims:
            holders = [v for v in ("regret", "failed") if name != "round" or v == "regret"]
            holders += ["mean_regret", "stderr"] * (name != "instance")
            wide = {v: runs[v].expand_dims(name) for v in holders if v in runs}
            runs = xr.Dataset(wide, attrs=runs.attrs).merge(
                runs.drop_vars([*wide, name]), combine_attrs="override"
            )
    runs = runs.transpose("agent", "instance", "round", ..., missing_dims="ignore")
    count, half = runs.sizes["round"], MAX_POINTS // 2
    if count <= MAX_POINTS:
        return runs
    places = np.union1d(np.linspace(1, count, half).round(), np.geomspace(1, count, half).round())
    return runs.isel(round=places.astype(int) - 1)


def per_instance(runs: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Regret, [agent, instance, round], and the rounds."""
    if "regret" not in runs:
        raise InputError('this plot needs each instance\'s regret, which keep = "summary" drops.')
    if "round" in runs["regret"].dims:
        return runs["regret"].values, runs["round"].values
    return runs["regret"].values[..., None], np.array([runs.attrs["horizon"]])


def curves(runs: xr.Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rounds, and each agent's mean and standard error over the instances in `runs`."""
    if runs.sizes.get("instance") in (None, runs.attrs.get("instances")):
        return runs["round"].values, runs["mean_regret"].values, runs["stderr"].values
    regret, rounds = per_instance(runs)
    pairs = zip(regret, runs["failed"].values, strict=True)
    means, stderrs = zip(*(average(runs, *pair) for pair in pairs), strict=True)
    return rounds, np.array(means), np.array(stderrs)


def average(
    runs: xr.Dataset, values: np.ndarray, failed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of [instance, round] values and its standard error, allowing for `repeats`."""
    draws = runs["instance"].values // runs.attrs.get("repeats", 1)
    sizes = np.unique(draws, return_counts=True)[1]
    if len(set(sizes)) != 1:
        raise InputError("select the same number of repeats of each draw, and at least one.")
    moments, order = Moments(values.shape[1], sizes[0] if len(sizes) > 1 else 1), draws.argsort()
    for at in range(0, len(values), ROWS_AT_ONCE):
        rows = order[at : at + ROWS_AT_ONCE]
        moments.add(values[rows], failed[rows])
    return moments.result()
