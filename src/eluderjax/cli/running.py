"""`eluderjax run`."""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import xarray as xr

from eluderjax import atomic
from eluderjax.cli.table import print_table
from eluderjax.errors import InputError
from eluderjax.experiments import store, summary
from eluderjax.experiments.experiment import load
from eluderjax.simulation.simulate import Job

SUMMARY, FIGURE = "summary.csv", "regret.png"


def run_experiment(
    name: str, changes: list[str], out: Path | None, backend: str, overwrite: bool, as_json: bool
) -> int:
    """Returns the exit status."""
    with contextlib.redirect_stdout(sys.stderr):  # a user's piece may print
        experiment = load(name, changes)
        for note in experiment.notes:
            print(note)
        job = Job(**experiment.arguments, backend=backend)
        folder = out.expanduser() if out else Path("results", experiment.name.strip(". ") or "run")
        _claim(folder, job.experiment, overwrite)
        runs = job.run(progress=True)
    runs.attrs["experiment_file"] = json.dumps(experiment.settings, default=str)
    rows = summary.rows(runs)
    try:
        _save(runs, folder, overwrite)
    finally:
        if as_json:
            print(json.dumps({"rows": rows}))
        else:
            print_table(experiment, runs, rows)
        sys.stdout.flush()
        for finding in json.loads(runs.attrs["warnings"]):
            print(f"warning: {finding}", file=sys.stderr)
    summary.write_csv(rows, folder / SUMMARY)
    _draw(runs, folder)
    print(f"Wrote {store.FILE_NAME}, {SUMMARY} and {FIGURE} in {folder}.", file=sys.stderr)
    return int(any(row["failures"] for row in rows))


def _claim(folder: Path, experiment: str, overwrite: bool) -> None:
    """Refuse, before the run, a folder that cannot take the result or would lose something."""
    atomic.prepare_folder(folder)
    result, *others = paths = [folder / name for name in (store.FILE_NAME, SUMMARY, FIGURE)]
    for path in filter(Path.is_dir, paths):
        raise InputError(f"cannot write {str(path)!r}: it is a folder.")
    reason = store.conflict(result, experiment)
    stray = None if result.exists() else next(filter(Path.exists, others), None)
    if (reason or stray) and not overwrite:
        reason = reason or f"{stray} exists, and belongs to no result"
        raise InputError(f"{reason}. Choose another folder with --out, or pass --overwrite.")


def _save(runs: xr.Dataset, folder: Path, overwrite: bool) -> None:
    """Store the result. If its place was lost during the run, store it elsewhere and say so."""
    try:
        store.save(runs, folder / store.FILE_NAME, overwrite=overwrite)
    except InputError as error:
        for parent in (folder, None):
            with contextlib.suppress(InputError, OSError):
                rescued = store.save(runs, tempfile.mkdtemp(prefix="rescued-", dir=parent))
                break
        else:
            raise
        cause = str(error).partition(". Choose another path")[0].rstrip(".")
        raise InputError(f"{cause}. The new result is in {rescued}.") from None


def _draw(runs: xr.Dataset, folder: Path) -> None:
    """Draw the regret, and leave no figure of an earlier result beside this one."""
    from eluderjax.plot import files

    files.write(runs, folder / FIGURE)
    for path in filter(Path.is_file, (folder / "spread.png", folder / "differences.png")):
        if path.name in files.possible(runs):
            files.write(runs, path)
        else:
            path.unlink()
