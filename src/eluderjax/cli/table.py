"""The table that `eluderjax run` prints."""

from typing import Any

import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from eluderjax.experiments.experiment import Experiment
from eluderjax.simulation.moments import estimate

_KEPT = {
    "full": "each instance's regret in every round",
    "curves": "each instance's regret at {points} checkpoints",
    "final": "each instance's final regret, and the mean curves",
    "summary": "the mean curves",
}


def print_table(experiment: Experiment, runs: xr.Dataset, rows: list[dict[str, Any]]) -> None:
    columns = {"regret ± SE": [estimate(row["regret"], row["stderr"]) for row in rows]}
    if published := experiment.published:
        figures = (published.get(row["agent"]) for row in rows)
        columns["published"] = ["" if figure is None else f"{figure:g}" for figure in figures]
    if "worst_regret" in runs:
        columns["worst draw"] = [estimate(row["worst_regret"], None) for row in rows]
    if any(row["failures"] for row in rows):
        columns["failed"] = [f"{row['failures']:,}" for row in rows]
    columns["backend"] = [row["backend"] for row in rows]
    columns["seconds"] = [f"{row['seconds']:.2f}" for row in rows]
    columns["compiling"] = [f"{row['compile_seconds']:.2f}" for row in rows]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("agent", overflow="fold")
    for heading in columns:
        table.add_column(heading, justify="right", no_wrap=True)
    for row, *cells in zip(rows, *columns.values(), strict=True):
        table.add_row(Text(row["agent"]), *cells)
    facts = runs.attrs
    print(
        f"{experiment.name}: {facts['instances']:,} instances, {facts['horizon']:,} rounds, "
        f"seed {facts['seed']}, {facts['dtype']}"
    )
    console = Console()
    console.width = max(console.width, 100 if not console.is_terminal else 80)  # never cut a figure
    console.print(table)
    if published and experiment.source:
        print(f"Published: {experiment.source}.")
    kept = _KEPT[facts["keep"]].format(points=runs.sizes["round"])
    print(f'Kept {kept} (keep = "{facts["keep"]}").')
