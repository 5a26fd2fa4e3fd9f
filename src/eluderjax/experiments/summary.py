"""One row for each agent: the figures at the horizon."""

import csv
import math
from pathlib import Path
from typing import Any

import xarray as xr

from eluderjax import atomic


def rows(runs: xr.Dataset) -> list[dict[str, Any]]:
    """A figure that could not be computed, such as one instance's standard error, is None."""

    def figure(variable: str, at: int) -> float | None:
        value = float(runs[variable].values[at].flat[-1])
        return value if math.isfinite(value) else None

    return [
        {
            "agent": str(name),
            "grid": {},
            "regret": figure("mean_regret", at),
            "stderr": figure("stderr", at),
            "instances": int(runs.attrs["instances"]),
            "horizon": int(runs.attrs["horizon"]),
            "backend": str(runs["backend"].values[at]),
            "seconds": figure("seconds", at),
            "compile_seconds": figure("compile_seconds", at),
            "failures": int(runs["failures"].values[at]),
            **({"worst_regret": figure("worst_regret", at)} if "worst_regret" in runs else {}),
        }
        for at, name in enumerate(runs["agent"].values)
    ]


def write_csv(table: list[dict[str, Any]], path: Path) -> None:
    plain = all(row["agent"].isascii() for row in table)
    encoding = "utf-8" if plain else "utf-8-sig"  # Excel needs the mark to read UTF-8
    with atomic.replacing(path) as draft, draft.open("w", newline="", encoding=encoding) as file:
        columns = [column for column in table[0] if column != "grid"]
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(row | {"agent": _inert(row["agent"])} for row in table)


def _inert(name: str) -> str:
    """The name, marked as text if a spreadsheet would take it for a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
