"""Plots in one style, as SVG to paste into a page."""

import io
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
HALF, FULL = (5.2, 3.4), (10.6, 3.8)  # Inches, for half of a page's width and for all of it.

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
    "xtick.color": MUTED,
    "ytick.color": MUTED,
}


@dataclass(slots=True)
class Plot:
    axes: Axes
    svg: Markup = Markup()  # noqa: RUF009


@contextmanager
def plot(xlabel: str = "", ylabel: str = "", size: tuple[float, float] = HALF) -> Iterator[Plot]:
    """Draw on `.axes` inside the block; after it, `.svg` is ready for a template."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(size)
        drawn = Plot(figure.add_subplot(xlabel=xlabel, ylabel=ylabel))
        yield drawn
        text = io.StringIO()
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(text, format="svg", dpi=150, metadata=metadata)
    document = text.getvalue()
    drawn.svg = Markup(document[document.index("<svg") :])
