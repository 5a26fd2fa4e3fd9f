"""Means and standard errors that build up chunk by chunk."""

import math

import numpy as np


class Moments:
    """The mean of each column over the instances that did not fail, and its standard error.

    Each run of `cluster` consecutive instances shares a draw of θ, so the standard error treats
    clusters, not instances, as independent. All sums run row after row in float64, which makes
    them the same, bit for bit, however the rows are chunked.
    """

    def __init__(self, columns: int, cluster: int) -> None:
        self._cluster, self._rows = cluster, 0
        self._origin: np.ndarray | None = None  # a typical row, so that squares do not cancel
        # In these, one more column counts the instances.
        self._total, self._closed = np.zeros(columns + 1), np.zeros(columns + 1)
        self._squares, self._cross = np.zeros(columns + 1), np.zeros(columns + 1)
        self.clusters = 0

    def add(self, values: np.ndarray, failed: np.ndarray) -> None:
        rows = np.ones((len(values), len(self._total)))
        rows[:, :-1] = values
        if self._origin is None and not failed.all():
            self._origin = np.append(values[np.argmin(failed)].astype(np.float64), 0)
        if self._origin is not None:
            rows -= self._origin
        rows[failed] = 0
        totals = _running(self._total, rows)
        ends = totals[(-self._rows - 1) % self._cluster :: self._cluster]
        self._total, self._rows = totals[-1].copy(), self._rows + len(rows)
        if len(ends):
            sums = np.diff(ends, axis=0, prepend=self._closed[None])
            self._closed = ends[-1].copy()
            self.clusters += int(np.count_nonzero(sums[:, -1]))
            self._cross = _running(self._cross, sums * sums[:, -1:])[-1].copy()
            self._squares = _running(self._squares, sums * sums)[-1].copy()

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and their standard errors; NaN where there are too few instances."""
        missing = np.full(len(self._total) - 1, np.nan)
        if self._origin is None:
            return missing, missing
        count, clusters = self._total[-1], self.clusters
        shift = self._total / count
        mean = (self._origin + shift)[:-1]
        if clusters < 2:
            return mean, missing
        spread = self._squares - 2 * shift * self._cross + shift**2 * self._squares[-1]
        return mean, np.sqrt(np.maximum(spread[:-1], 0) * clusters / (clusters - 1)) / count


def estimate(value: float | None, stderr: float | None) -> str:
    """The value, to the two digits of its standard error."""
    if value is None:
        return "n/a"
    if stderr is None or not stderr > 0:
        return f"{value:,.6g}" + (" ± 0" if stderr == 0 else "")
    places = max(1 - math.floor(math.log10(max(stderr, 1e-6 * abs(value)))), 0)
    return f"{value:,.{places}f} ± {stderr:,.{places}f}"


def _running(start: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The running sums of the rows after `start`. It overwrites `rows`."""
    rows[0] += start
    return np.cumsum(rows, axis=0, out=rows)
