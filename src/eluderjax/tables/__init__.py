"""Reading users' tables of numbers from CSV, TSV, XLSX and NPY files."""

from eluderjax.tables.table import Table, read

__all__ = ["Table", "read"]
