"""Plots in one style, as SVG to paste into a page."""

import io
import math
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's, which the color-blind can tell apart.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MUTED = "#667085"
SIZE = (4.5, 3.1)  # Inches. A wider plot's text would be too small on a phone.
_LEGEND_LETTERS, _LEGEND_LINE_INCHES = 50, 0.21  # Across the plot, and for each of its lines.

_STYLE: Any = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#c4c9d2",
    "axes.grid": True,
    "axes.labelcolor": MUTED,
    "axes.prop_cycle": f"cycler(color={list(COLORS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "grid.color": "#eceef2",
    "legend.frameon": False,
    "lines.linewidth": 2,
    "svg.fonttype": "none",  # Text stays text: smaller, and it can be searched.
    "svg.hashsalt": "gossipknn",  # Ids are otherwise random, and equal plots would differ.
    "text.parse_math": False,  # Labels hold users' names.
    "xtick.color": MUTED,
    "ytick.color": MUTED,
}


@dataclass(slots=True)
class Plot:
    figure: Figure
    axes: Axes
    svg: Markup = Markup()  # noqa: RUF009

    def add_legend(self) -> None:
        """Of all that was drawn with a label. It goes below, and the plot keeps its size."""
        handles, labels = self.axes.get_legend_handles_labels()
        labels = [textwrap.fill(label, _LEGEND_LETTERS - 6) for label in labels]
        columns = max(_LEGEND_LETTERS // (max(map(len, labels), default=0) + 7), 1)
        lines = math.ceil(sum(1 + label.count("\n") for label in labels) / columns)
        self.figure.set_figheight(self.figure.get_figheight() + lines * _LEGEND_LINE_INCHES)
        self.figure.legend(handles, labels, loc="outside lower left", ncols=columns)


@contextmanager
def plot(xlabel: str = "", ylabel: str = "", size: tuple[float, float] = SIZE) -> Iterator[Plot]:
    """Draw on `.axes` inside the block; after it, `.svg` is ready for a template."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(size)
        drawn = Plot(figure, figure.add_subplot(xlabel=xlabel, ylabel=ylabel))
        yield drawn
        text = io.StringIO()
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(text, format="svg", dpi=150, metadata=metadata)
    document = text.getvalue()
    drawn.svg = Markup(document[document.index("<svg") :])
