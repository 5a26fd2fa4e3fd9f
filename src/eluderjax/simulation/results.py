"""Gathering outcomes into the Dataset that `simulate` returns."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from eluderjax.errors import InputError
from eluderjax.kernels.player import Outcome, Player
from eluderjax.simulation.moments import Moments

_MEANINGS = {
    "regret": "cumulative regret",
    "mean_regret": "mean cumulative regret",
    "stderr": "standard error of the mean cumulative regret",
    "uniform_regret": "mean regret that uniform play expects at the horizon",
    "frequentist_regret": "regret at the horizon, averaged over the repeats of one draw",
    "worst_regret": "largest frequentist regret among the draws",
    "failed": "whether the instance met a non-finite value or an illegal choice",
    "failures": "failed instances, which the means leave out",
    "unconverged_fits": "fits that did not converge, over all instances and rounds",
    "width_kind": "whether the widths are exact, a bound or approximate",
    "backend": "the path that ran",
    "device": "the device that it ran on",
    "seconds": "time spent playing",
    "compile_seconds": "time spent compiling, or loading compiled code",
}
LOW_ACCEPTANCE = 0.2
_RESERVED = {*_MEANINGS, "agent", "instance", "round", "draw"}


class Tally:
    """One agent's totals over the instances seen so far."""

    def __init__(self, points: int, instances: int, repeats: int) -> None:
        # With one draw, the error that can be estimated is the one given that draw.
        self._moments = Moments(points + 2, repeats if instances > repeats else 1)
        self._repeats, self._open = repeats, np.zeros(0)
        self.failures, self.first_failure = 0, -1
        self.imprecise = 0  # instances whose rounding error is past the tolerance
        self.unconverged: int | None = None  # fits; None if the agent counts none
        self.ruled_out = 0  # instances whose data no function of the class can give
        self.stuck = 0  # instances whose chain accepted few steps
        self.non_finite: Counter[str] = Counter()  # instances, for each record and diagnostic
        self.worst = np.nan

    def add(self, first: int, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
        """Returns which instances failed, and the frequentist regret of the draws now complete."""
        final = outcome.regret[:, -1]
        error = outcome.diagnostics.get("rounding_error", np.zeros(len(final)))
        failed = ~np.isfinite(final) | ~np.isfinite(outcome.uniform_regret) | np.isnan(error)
        final[failed] = np.nan
        if failed.any() and not self.failures:
            self.first_failure = first + int(failed.argmax())
        self.failures += int(failed.sum())
        self.imprecise += int((error > 1).sum())
        sound = {name: values[~failed] for name, values in outcome.diagnostics.items()}
        if "unconverged" in sound:
            self.unconverged = (self.unconverged or 0) + int(
                np.nansum(sound["unconverged"], dtype=float)
            )
        self.ruled_out += int(np.sum(sound.get("ruled_out", 0) > 0))
        self.stuck += int(np.sum(sound.get("acceptance", 1) < LOW_ACCEPTANCE))
        for name, values in (outcome.records | outcome.diagnostics).items():
            finite = np.isfinite(values).reshape(len(final), -1).all(1)
            self.non_finite[name] += int((~finite & ~failed).sum())
        uniform = outcome.uniform_regret
        self._moments.add(np.column_stack([outcome.regret, uniform, final - uniform]), failed)
        return failed, self._close_draws(final)

    def _close_draws(self, final: np.ndarray) -> np.ndarray:
        waiting = np.append(self._open, final)
        complete = len(waiting) - len(waiting) % self._repeats
        draws, self._open = waiting[:complete].reshape(-1, self._repeats), waiting[complete:]
        with np.errstate(invalid="ignore"):  # a draw whose every repeat failed
            means = np.nansum(draws, axis=1) / np.isfinite(draws).sum(1)
        self.worst = np.fmax.reduce(means, initial=self.worst)
        return means

    @property
    def units(self) -> int:
        """How many independent values the standard errors rest on."""
        return self._moments.clusters

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        mean, stderr = self._moments.result()
        return mean[:-2], stderr[:-2]

    def against_uniform(self) -> tuple[float, float, float]:
        """Uniform play's regret, the agent's excess over it, and that excess's standard error."""
        mean, stderr = self._moments.result()
        return mean[-2], mean[-1], stderr[-1]


class Results:
    """The arrays of all agents, filled in as chunks arrive."""

    def __init__(
        self,
        players: Mapping[str, Player],
        checkpoints: np.ndarray,
        instances: int,
        repeats: int,
        keep: str,
        dtype: str,
    ) -> None:
        self._players, self._checkpoints = players, checkpoints
        self._instances, self._repeats, self._keep = instances, repeats, keep
        self.tallies = {name: Tally(len(checkpoints), instances, repeats) for name in players}
        self._arrays: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
        if keep == "summary":
            return
        curve = {} if keep == "final" else {"round": len(checkpoints)}
        self._allocate("regret", dtype, instance=instances, **curve)
        self._allocate("failed", bool, instance=instances)
        if repeats > 1:
            self._allocate("frequentist_regret", float, draw=instances // repeats)
        self._records = list(next(iter(players.values())).records)
        for name in self._records:
            kinds = [player.records[name] for player in players.values()]
            if name in _RESERVED:
                raise InputError(f"the result has its own {name!r}. Give the record another name.")
            if len({kind.shape for kind in kinds}) > 1:
                raise InputError(f"the record {name!r} has a different shape for each agent.")
            axes = {f"{name}_axis_{i}": length for i, length in enumerate(kinds[0].shape)}
            common = np.result_type(*(kind.dtype for kind in kinds))
            self._allocate(name, common, instance=instances, **curve, **axes)

    def _allocate(self, name: str, dtype: Any, /, **sizes: int) -> None:
        array = np.zeros((len(self._players), *sizes.values()), dtype)
        self._arrays[name] = (("agent", *sizes), array)

    def take(self, agent: str, first: int, outcome: Outcome) -> None:
        failed, draws = self.tallies[agent].add(first, outcome)
        if self._keep == "summary":
            return
        regret = outcome.regret[:, -1] if self._keep == "final" else outcome.regret
        parts = {"regret": regret, "failed": failed, **outcome.records}
        for name, values in outcome.diagnostics.items():
            name = f"diagnostic_{name}" if name in {*_RESERVED, *self._records} else name
            parts[name] = values
            if name not in self._arrays:
                self._allocate(name, values.dtype, instance=self._instances)
                self._arrays[name][1].fill(np.nan)  # for the agents that do not report it
        row = list(self._players).index(agent)
        for name, values in parts.items():
            self._arrays[name][1][row, first : first + len(failed)] = values
        if self._repeats > 1:
            at = first // self._repeats
            self._arrays["frequentist_regret"][1][row, at : at + len(draws)] = draws

    def dataset(
        self, timings: Mapping[str, tuple[float, float]], width_kinds: list[str]
    ) -> xr.Dataset:
        tallies, players = self.tallies.values(), self._players.values()
        means, stderrs = zip(*(tally.curve() for tally in tallies), strict=True)
        per_agent = {
            "uniform_regret": [tally.against_uniform()[0] for tally in tallies],
            "failures": [tally.failures for tally in tallies],
            "backend": [player.backend for player in players],
            "device": [player.device for player in players],
            "compile_seconds": [timings[name][0] for name in self._players],
            "seconds": [timings[name][1] for name in self._players],
        }
        if self._repeats > 1:
            per_agent["worst_regret"] = [tally.worst for tally in tallies]
        if any(tally.unconverged is not None for tally in tallies):
            per_agent["unconverged_fits"] = [tally.unconverged or 0 for tally in tallies]
        if width_kinds:
            per_agent["width_kind"] = width_kinds
        variables = {
            "mean_regret": (("agent", "round"), np.array(means)),
            "stderr": (("agent", "round"), np.array(stderrs)),
            **self._arrays,
            **{name: ("agent", values) for name, values in per_agent.items()},
        }
        coordinates: dict[str, Any] = {"agent": list(self._players), "round": self._checkpoints}
        if self._keep != "summary":
            coordinates["instance"] = np.arange(self._instances, dtype=np.int32)
        runs = xr.Dataset(variables, coordinates)
        for name in _MEANINGS.keys() & variables.keys():
            runs[name].attrs["long_name"] = _MEANINGS[name]
        return runs
