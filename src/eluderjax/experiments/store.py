"""Results on disk, as netCDF. Opening one imports and unpickles nothing."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from eluderjax import atomic
from eluderjax.errors import InputError

FORMAT_VERSION = 1
FILE_NAME = "results.nc"
_ENGINE: Any = "h5netcdf"


def save(runs: xr.Dataset, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Store what `simulate` returned, atomically, and return the file's path.

    Args:
        runs: the result.
        path: a file ending in ".nc", or a folder to hold "results.nc".
        overwrite: replace a file that holds anything but a result of this same experiment.
    """
    if not isinstance(runs, xr.Dataset) or "experiment" not in runs.attrs:
        raise InputError("save takes the Dataset that `simulate` returned, with its attributes.")
    file = _file(path)
    atomic.prepare_folder(file.parent)
    with atomic.replacing(file) as draft:
        runs.assign_attrs(format_version=FORMAT_VERSION).to_netcdf(draft, engine=_ENGINE)
        reason = None if overwrite else conflict(file, runs.attrs["experiment"], runs)
        if reason:
            raise InputError(f"{reason}. Choose another path, or pass overwrite=True.")
    return file


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    """Read a stored result into memory, from its file or its folder."""
    with _open(_file(path)) as stored:
        try:
            return stored.load()
        except OSError as error:
            raise InputError(f"{_file(path)} is damaged: {error}.") from None


def conflict(file: Path, experiment: str, runs: xr.Dataset | None = None) -> str | None:
    """What would be lost if a result of `experiment` replaced `file`; None if nothing."""
    if not file.exists():
        return None
    try:
        with _open(file) as stored:
            changed = _difference(json.loads(stored.attrs["experiment"]), json.loads(experiment))
            if changed is not None:
                return f"{file} holds another experiment's result: it differs in {changed}"
            if runs is not None and not _covers(runs, stored):
                return f"{file} holds data of this experiment that the new result lacks"
    except ValueError:
        return f"{file} exists, and is not a result that this version can read"
    return None


def _file(path: str | os.PathLike[str]) -> Path:
    path = Path(path).expanduser()
    named = path.is_file() or (path.suffix == ".nc" and not path.is_dir())
    return path if named else path / FILE_NAME


def _open(file: Path) -> xr.Dataset:
    if not file.is_file():
        raise InputError(f"there is no result at {file}.")
    try:
        stored = xr.open_dataset(file, engine=_ENGINE, decode_timedelta=False)
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"{file} is damaged, or is not a netCDF-4 file: {error}.") from None
    version = stored.attrs.get("format_version")
    if str(version) == str(FORMAT_VERSION) and "experiment" in stored.attrs:
        return stored
    stored.close()
    if version is None or "experiment" not in stored.attrs:
        raise InputError(f"{file} is not a result of eluderjax.")
    raise InputError(
        f"{file} has format version {version}, and this eluderjax reads up to {FORMAT_VERSION}. "
        "Upgrade eluderjax."
    )


def _difference(old: Any, new: Any, key: str = "") -> str | None:
    """The first dotted key whose values differ."""
    if old == new:
        return None
    if isinstance(old, Mapping) and isinstance(new, Mapping) and "variable" not in new:
        for name in {**old, **new}:
            if found := _difference(old.get(name), new.get(name), f"{key}.{name}"):
                return found
    return key.removeprefix(".")


def _covers(runs: xr.Dataset, stored: xr.Dataset) -> bool:
    """Whether `runs` has every variable of `stored` at full size, so is not a selection of it."""
    return all(name in runs and runs[name].size >= stored[name].size for name in stored.data_vars)
