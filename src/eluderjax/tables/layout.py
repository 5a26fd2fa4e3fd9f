"""Finding a table's parts among its rows: titles, the header, the name column and the body."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from eluderjax.errors import InputError, unknown
from eluderjax.tables import numbers
from eluderjax.tables.formats import Row
from eluderjax.tables.numbers import Cell

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?|mean:?", re.I)


class Layout(NamedTuple):
    titles: int  # rows skipped above the table
    header: list[str] | None
    names: list[str] | None
    body: list[Row]  # of equal length, without the name column
    positions: list[int]  # where each column of the body stands in the file, from 1
    classes: list[str] | None  # the cells of the label column


def find_layout(
    rows: list[Row], header: bool | None, name_column: bool | str | None, label_column: str | None
) -> Layout:
    rows = [row for row in rows if _filled(row)]
    titles = _count_titles(rows)
    rows = rows[titles:]
    if not rows:
        raise InputError("it has no rows of numbers, so there are no actions or functions.")
    positions = sorted({i for row in rows for i, cell in enumerate(row.cells) if cell != ""})
    rows = _square(rows, positions)
    labels = None
    if _has_header(rows) if header is None else header:
        labels, rows = [_label(cell) for cell in rows[0].cells], rows[1:]
        labels[0] = labels[0].removeprefix("#").strip() or labels[0]
        if not rows:
            raise InputError("it has a header and no rows of numbers, so there are no actions.")

    def take(where: int) -> list[str]:
        del positions[where]
        if labels:
            del labels[where]
        return [_label(row.cells.pop(where)) for row in rows]

    names = classes = None
    if label_column is not None:
        classes = take(find_column(label_column, labels))
        for row, cell in zip(rows, classes, strict=True):
            if cell in ("", "NA", "NaN", "nan") or (cell[0] == "#" and numbers.is_missing(cell)):
                raise InputError(f"line {row.line} has no label. Fill it in, or delete the row.")
    where = _find_names(rows, labels, name_column) if positions else None
    if where is not None:
        names = take(where)
        if name_column is None and _TOTAL.fullmatch(names[-1]):
            raise InputError(
                f"line {rows[-1].line}: the last row is named {names[-1]!r}, like a summary. "
                "Delete it, or set name_column = true if it is data."
            )
    if not positions:
        raise InputError("it has no column of numbers.")
    return Layout(titles, labels, names, rows, [position + 1 for position in positions], classes)


def find_column(column: str, labels: Sequence[str] | None) -> int:
    """The index of a column. Its case matters only between namesakes."""
    if labels is None:
        raise InputError(f"there is no column {column!r}, because the table has no header.")
    wanted = numbers.clean(column)
    found = [i for i, label in enumerate(labels) if label == wanted] or [
        i for i, label in enumerate(labels) if label.casefold() == wanted.casefold()
    ]
    if not found:
        raise unknown("column", column, labels)
    if len(found) > 1:
        raise InputError(f"{len(found)} columns are called {column!r}. Rename all but one.")
    return found[0]


def _filled(row: Row) -> list[Cell]:
    return [cell for cell in row.cells if cell != ""]


def _label(cell: Cell) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else cell


def _count_titles(rows: list[Row]) -> int:
    """How many rows stand above the table. Numbers are skipped only above a row of labels."""
    widths = Counter(len(_filled(row)) for row in rows if any(map(numbers.is_number, row.cells)))
    if not widths:
        return 0
    width = max(widths, key=lambda n: (widths[n], n))
    titles = 0
    for i, row in enumerate(rows):
        cells = _filled(row)
        # A header may lack the label of the name column.
        wide = len(cells) >= width or (len(cells) == width - 1 and (width > 2 or not row.cells[0]))
        if any(map(numbers.is_number, cells)):
            if wide or not numbers.is_text(cells[0]):
                break
        elif wide:
            if not all(numbers.is_text(cell) for cell in cells):
                break
            titles = i  # the header, unless another row of labels follows
            if i + 1 == len(rows) or any(map(numbers.is_number, rows[i + 1].cells)):
                break
        elif titles == i and numbers.is_text(cells[0]):
            titles = i + 1
    return titles


def _square(rows: list[Row], positions: list[int]) -> list[Row]:
    """The rows, cut to the columns that hold something. Refuses ragged ones."""
    extents = [max(i for i, cell in enumerate(row.cells) if cell != "") + 1 for row in rows]
    counts = Counter(extents)
    usual = max(counts, key=lambda n: (counts[n], n == extents[0]))
    if extents[0] == usual - 1 and len(rows[0].cells) < usual and _labels_only(rows[0]):
        if not all(numbers.is_text(row.cells[0]) for row in rows[1:]):
            raise InputError(
                f"line {rows[0].line}: the header has {usual - 1} labels for {usual} columns."
            )
        rows = [Row(rows[0].line, ["", *rows[0].cells]), *rows[1:]]  # R omits the names' label
        extents[0] = usual
    for row, extent in zip(rows, extents, strict=True):
        if extent > usual or len(row.cells) < usual:
            raise InputError(
                f"line {row.line} has {extent} cell{'s' * (extent != 1)}, but other rows have "
                f"{usual}. It starts with {_label(_filled(row)[0])[:40]!r}."
            )
    return [Row(row.line, [row.cells[i] for i in positions]) for row in rows]


def _labels_only(row: Row) -> bool:
    return not any(map(numbers.is_number, row.cells)) and any(map(numbers.is_text, row.cells))


def _counts_from(cells: Sequence[Cell], start: int) -> bool:
    return all(cell in (str(n), float(n)) for n, cell in enumerate(cells, start))


def _has_header(rows: list[Row]) -> bool:
    line, cells = rows[0]
    if _labels_only(rows[0]):
        return True
    if cells[0] == "" and _counts_from(cells[1:], 0):  # pandas, with its index
        return True
    cure = "Set header = true if it names the columns, or header = false if it is data."
    text = next(filter(numbers.is_text, cells), None)
    if text is not None:
        raise InputError(f"line {line}: the first row mixes text ({text!r}) and numbers. {cure}")
    fractions = (re.search(r"[.,]\d*[1-9]", str(cell)) for row in rows[1:] for cell in row.cells)
    if _counts_from(cells, 0) or (len(cells) > 2 and _counts_from(cells, 1) and any(fractions)):
        raise InputError(f"line {line}: the first row counts up from {_label(cells[0])}. {cure}")
    return False


def _find_names(rows: list[Row], labels: list[str] | None, option: bool | str | None) -> int | None:
    """The index of the name column, if there is one."""
    if isinstance(option, str):
        if option not in (labels or []):
            raise unknown("name_column", option, labels or [])
        return (labels or []).index(option)
    if option is not None:
        return 0 if option else None
    first = [row.cells[0] for row in rows]
    if any(map(numbers.is_text, first)) and not any(map(numbers.is_number, first)):
        return 0
    counting = _counts_from(first, 0) or _counts_from(first, 1)
    if counting and labels and labels[0] in ("", "Unnamed: 0"):  # the index of pandas or R
        return 0
    unlabelled = labels is not None and labels[0] == ""
    if len(rows[0].cells) > 1 and (unlabelled or (counting and len(first) > 2)):
        what = f"counts up from {_label(first[0])}" if counting else "has no label"
        raise InputError(
            f"the first column {what}. Set name_column = true if it numbers the rows, or "
            "name_column = false if it is data."
        )
    return None
