"""What the examples share: their command line, their look, and class regions in the plane."""

import argparse
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from gossipknn.pages.plots import COLORS

Array = NDArray[Any]
Table = list[dict[str, Any]]

_PANEL_INCHES = 2.7


class Result(NamedTuple):
    figure: Figure
    table: Table


def command_line(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m examples.{name}", description=description)
    parser.add_argument("--out", type=Path, default=f"{name}.png", help="where the picture goes")
    return parser


def show(result: Result, out: Path) -> None:
    """Print the table, and save the picture with a palette, which keeps the file small."""
    print(markdown(result.table))
    drawn = io.BytesIO()
    result.figure.savefig(drawn, dpi=90, bbox_inches="tight")
    Image.open(drawn).convert("RGB").quantize(128).save(out)
    print(f"\nThe picture is in {out}")


def markdown(table: Table) -> str:
    rule = ["---" if isinstance(value, str) else "--:" for value in table[0].values()]
    rows = [list(table[0]), rule, *([*map(_cell, row.values())] for row in table)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def panels(layout: Sequence[Sequence[str]]) -> tuple[Figure, dict[str, Axes]]:
    """A grid of panels by name. One whose name is repeated spans those places."""
    size = _PANEL_INCHES * len(layout[0]), (_PANEL_INCHES + 0.2) * len(layout)
    figure = Figure(size, layout="constrained")
    named: dict[str, Axes] = figure.subplot_mosaic(layout)  # type: ignore[call-overload]
    for axes in named.values():
        axes.set_prop_cycle(color=COLORS)
        axes.spines[:].set_color("#c4c9d2")
    return figure, named


def grid_over(points: Array, side: int) -> Array:
    """(side, side, 2) places in a square that covers the points."""
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    reach = 0.54 * np.ptp(points, axis=0).max()
    across = np.linspace(middle - reach, middle + reach, side)
    return np.stack(np.meshgrid(*across.T), axis=-1)


def draw_regions(
    axes: Axes, title: str, grid: Array, model: Any, X: Array, y: Array, dot: float = 10
) -> None:
    """Tint each place by the class that `model` gives it, under the points `X`."""
    classes = model.predict(grid.reshape(-1, 2)).reshape(grid.shape[:2])
    (left, bottom), (right, top) = grid[0, 0], grid[-1, -1]
    colors: Any = {"cmap": ListedColormap(COLORS), "vmin": 0, "vmax": len(COLORS)}
    axes.imshow(classes, extent=(left, right, bottom, top), origin="lower", alpha=0.28, **colors)
    order = np.argsort(y, kind="stable")
    axes.scatter(X[order, 0], X[order, 1], c=y[order], s=dot, linewidths=0, **colors)
    axes.set(title=title, xticks=[], yticks=[], xlim=(left, right), ylim=(bottom, top))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
