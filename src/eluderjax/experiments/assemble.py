"""Writing a result's file from its chunks, one chunk at a time."""

from collections.abc import Mapping
from pathlib import Path

import h5netcdf  # type: ignore[import-untyped]
import h5py  # type: ignore[import-untyped]
import numpy as np

from eluderjax.experiments import store
from eluderjax.experiments.archive import DamagedError
from eluderjax.experiments.shelf import Shelf
from eluderjax.simulation.chunk import DIAGNOSTIC
from eluderjax.simulation.columns import Column, columns
from eluderjax.simulation.job import Job


def write(job: Job, shelf: Shelf, path: Path, attrs: Mapping[str, str]) -> None:
    """Raises DamagedError if a chunk is unsound or missing."""
    layout = job.layout
    covers = {cell.name: shelf.cover(cell.name) for cell in job.cells}
    for name, cover in covers.items():
        if sum(stored.end - stored.first for stored in cover) != job.instances:
            raise DamagedError(name)
    opened = ((cell, (stored.open() for stored in covers[cell.name])) for cell in job.cells)
    runs, results = job.gather(opened)
    large = columns(layout, results.diagnostics)
    with store.writing(runs.assign_attrs(attrs), path) as file:
        with h5netcdf.File(file, "r+") as result:
            for column in large:
                _declare(result, column)
        with h5py.File(file, "r+") as result:
            variables = [(column, result[column.name]) for column in large]
            for name, cover in covers.items() if large else ():
                for chunk in (stored.open() for stored in cover):
                    for column, variable in variables:
                        if (values := column.read(chunk)) is not None:
                            values = values.astype(variable.dtype, copy=False)
                            for place in layout.places[name]:
                                variable[(*place, slice(chunk.first, chunk.end))] = values


def _declare(result: h5netcdf.File, column: Column) -> None:
    """Add an empty variable, as xarray would store it."""
    for name, size in column.sizes.items():
        if name not in result.dimensions:
            result.dimensions[name] = size
    flags = column.dtype == bool
    blank = column.dtype.type(np.nan) if column.source.startswith(DIAGNOSTIC) else None
    variable = result.create_variable(
        column.name, tuple(column.sizes), np.int8 if flags else column.dtype, fillvalue=blank
    )
    variable.attrs.update(column.attrs | ({"dtype": "bool"} if flags else {}))
