"""A look that survives print, grey scale and colour blindness."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

SIZE = (5.5, 3.6)  # inches: the text width of a one-column paper
# Okabe and Ito's palette without its yellow. Seven colours and five dashes give 35 pairs.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def line(index: int) -> dict[str, Any]:
    return {"color": colour(index), "linestyle": _DASHES[index % len(_DASHES)], "linewidth": 1.6}


def label(name: object) -> str:
    """A user's text, wrapped, and with its dollar signs kept from starting mathematics."""
    return textwrap.fill(str(name), 28, max_lines=3).replace("$", r"\$")


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=SIZE, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    ax.grid(color="0.92", linewidth=0.6)
    return ax


def legend(ax: Axes, lines: Sequence[Line2D], title: str) -> None:
    """A legend of these lines and of those that the axes had. Past six, it stands outside."""
    earlier = [other for other in ax.get_legend_handles_labels()[0] if other not in lines]
    handles = [*earlier, *lines]
    outside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "small"}
    box = ax.legend(
        handles,
        ["-"] * len(handles),  # matplotlib would drop a label that starts with an underscore
        title=title,
        title_fontsize="small",
        alignment="left",
        frameon=False,
        handlelength=2.8,
        **(outside if len(handles) > 6 else {}),
    )
    for text, handle in zip(box.get_texts(), handles, strict=True):
        text.set_text(handle.get_label())
