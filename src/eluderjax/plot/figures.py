"""The figures. Failed instances are left out of all of them."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from eluderjax.errors import InputError, unknown
from eluderjax.plot import data, style

BAND = 2  # standard errors


def regret(runs: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Each agent's mean cumulative regret, in a band of ±2 standard errors."""
    runs = data.prepare(runs)
    rounds, means, stderrs = data.curves(runs)
    ax = style.axes(ax)
    names = runs["agent"].values
    order = np.argsort(-means[:, -1], kind="stable")  # the legend reads as the curves end
    lines = [_curve(ax, i, names[i], rounds, means[i], stderrs[i]) for i in order]
    ax.set(xlabel="Round", ylabel="Cumulative regret")
    style.legend(ax, lines, f"Mean ± {BAND} standard errors" if np.isfinite(stderrs).any() else "")
    return ax


def spread(runs: xr.Dataset, ax: Axes | None = None) -> Axes:
    """The regret at the last round over instances: median, quartiles, 5% to 95%, and the rest."""
    runs = data.prepare(runs)
    values, rounds = data.per_instance(runs)
    ax = style.axes(ax)
    for i, failed in enumerate(runs["failed"].values):
        final, colour = np.sort(values[i, ~failed, -1]), style.colour(i)
        if len(final) == 0:
            continue
        low, first, median, third, high = np.quantile(final, [0.05, 0.25, 0.5, 0.75, 0.95])
        beyond = final[(final < low) | (final > high)]
        if len(beyond) > data.MAX_POINTS:
            beyond = beyond[np.linspace(0, len(beyond) - 1, data.MAX_POINTS).round().astype(int)]
        ax.plot(beyond, np.full(len(beyond), i), "|", color=colour, alpha=0.3, markersize=4)
        ax.plot([low, high], [i, i], color="black", linewidth=1, zorder=1)
        ax.barh(i, third - first, 0.45, first, color=colour, edgecolor="black", linewidth=0.8)
        ax.plot(median, i, "o", color="white", markeredgecolor="black", markersize=5)
    names = runs["agent"].values
    ax.set_yticks(range(len(names)), [style.label(name) for name in names])
    ax.use_sticky_edges = False
    ax.set(xlabel=f"Cumulative regret at round {rounds[-1]:,}", ylim=(len(names) - 0.5, -0.5))
    ax.set_title("Median, quartiles, and 5% to 95% of instances", fontsize="small", loc="left")
    return ax


def differences(runs: xr.Dataset, ax: Axes | None = None, *, baseline: str | None = None) -> Axes:
    """Each agent's regret less the baseline's, paired by instance, ±2 standard errors.

    The default baseline is the agent with the least regret at the last round.
    """
    runs = data.prepare(runs)
    values, rounds = data.per_instance(runs)
    names, failed = [str(name) for name in runs["agent"].values], runs["failed"].values
    if len(names) < 2:
        raise InputError("paired differences need at least two agents.")
    if baseline is None:
        baseline = names[np.argsort(data.curves(runs)[1][:, -1], kind="stable")[0]]
    if baseline not in names:
        raise unknown("baseline", baseline, names)
    base = names.index(baseline)
    paired = {
        i: data.average(runs, values[i] - values[base], failed[i] | failed[base])
        for i in range(len(names))
        if i != base
    }
    ax = style.axes(ax)
    ax.axhline(0, color="0.3", linewidth=0.8)
    order = sorted(paired, key=lambda i: -paired[i][0][-1])
    lines = [_curve(ax, i, names[i], rounds, *paired[i]) for i in order]
    ax.set(xlabel="Round", ylabel=f"Regret minus that of {style.label(baseline)}")
    style.legend(ax, lines, f"Paired mean ± {BAND} standard errors")
    return ax


def _curve(
    ax: Axes, index: int, name: str, rounds: np.ndarray, mean: np.ndarray, stderr: np.ndarray
) -> Line2D:
    low, high, colour = mean - BAND * stderr, mean + BAND * stderr, style.colour(index)
    lone = len(rounds) == 1
    if lone:
        ax.vlines(rounds, low, high, color=colour)
        ax.set_xticks(rounds)
    else:
        ax.fill_between(rounds, low, high, color=colour, alpha=0.25, linewidth=0)
    marker = "o" if lone else None
    return ax.plot(rounds, mean, label=style.label(name), marker=marker, **style.line(index))[0]
