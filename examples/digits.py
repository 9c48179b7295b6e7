"""Handwritten digits by their nearest neighbors, beside scikit-learn."""

import math

import numpy as np
from matplotlib.axes import Axes
from sklearn.neighbors import KNeighborsClassifier

from examples.images import SOURCES, Images, load_images
from examples.showing import Array, Result, command_line, panels, show
from gossipknn import InputError, NeighborClassifier, NeighborTransformer

QUERIES_DRAWN, NEIGHBORS_DRAWN = 7, 5


def draw_neighbors(axes: Axes, title: str, images: Images, rows: Array) -> None:
    """Each of these test images, then a gap, then its nearest training images."""
    axes.set_title(title)
    axes.set_axis_off()
    axes.set_anchor("N")
    if not len(rows):
        return
    queries = images.test_X[rows]
    nearest = NeighborTransformer(n_neighbors=NEIGHBORS_DRAWN, mode="connectivity").fit(images.X)
    neighbors = images.X[nearest.transform(queries).indices.reshape(len(rows), -1)]
    side = math.isqrt(queries.shape[1])
    tiles = np.concatenate([queries[:, None], 0 * queries[:, None], neighbors], axis=1)
    tiles = np.pad(tiles.reshape(len(rows), -1, side, side), [(0, 0), (0, 0), (1, 1), (1, 1)])
    axes.imshow(np.block([list(line) for line in tiles]), cmap="gray_r")
    for line, label in enumerate(images.test_y[rows]):
        place = 1.5 * (side + 2), (line + 0.5) * (side + 2)
        axes.text(*place, f"is {label}", ha="center", va="center", color="#0072b2")


def run(source: str = "sklearn") -> Result:
    X, test_X, y, test_y = images = load_images(source)
    chosen = NeighborClassifier("auto", max_k=20).fit(X, y)
    assert chosen.validation_curve_ is not None
    table = [
        {
            "k": k,
            "Accuracy": NeighborClassifier(k).fit(X, y).score(test_X, test_y),
            "scikit-learn's": KNeighborsClassifier(k).fit(X, y).score(test_X, test_y),
        }
        for k in sorted({1, 5, chosen.k_})
    ]

    figure, axes = panels([["curve", "right", "wrong"]])
    axes["curve"].plot(range(1, len(chosen.validation_curve_) + 1), chosen.validation_curve_, ".-")
    axes["curve"].set(title=f"Validation picks k = {chosen.k_}", xlabel="k", ylabel="accuracy")
    is_right = chosen.predict(test_X) == test_y
    for name, which in {"right": is_right, "wrong": ~is_right}.items():
        rows = np.flatnonzero(which)[:QUERIES_DRAWN]
        draw_neighbors(axes[name], f"{name.title()}, and its neighbors", images, rows)
    return Result(figure, table)


if __name__ == "__main__":
    parser = command_line("digits", __doc__)
    parser.add_argument("source", nargs="?", default="sklearn", help=SOURCES)
    arguments = parser.parse_args()
    try:
        show(run(arguments.source), arguments.out)
    except (InputError, ModuleNotFoundError) as error:
        parser.error(str(error))
