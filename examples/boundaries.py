"""Voronoi cells and decision boundaries under L1 and L2, as k grows."""

import numpy as np
from sklearn.datasets import make_blobs

from examples.showing import Result, Table, command_line, draw_regions, grid_over, panels, show
from gossipknn import NeighborClassifier, NeighborTransformer

METRICS = {"L2": "euclidean", "L1": "manhattan"}
KS = (1, 3, 9, 21)


def run(side: int = 400) -> Result:
    centers = [(-1.3, -0.8), (1.3, -0.8), (0, 1.3)]
    X, y = make_blobs(45, centers=centers, cluster_std=1.1, random_state=3)
    grid = grid_over(X, side)
    places = grid.reshape(-1, 2)
    figure, axes = panels([[f"{name}, k = {k}" for k in KS] for name in METRICS])

    table: Table = []
    for k in KS:
        models = [NeighborClassifier(k, metric=metric).fit(X, y) for metric in METRICS.values()]
        for name, model in zip(METRICS, models, strict=True):
            title = f"{name}, k = {k}"
            draw_regions(axes[title], title, grid, model, X, y, dot=22)
        differ = np.mean(models[0].predict(places) != models[1].predict(places))
        table.append({"k": k, "Share of the plane where L1 and L2 differ": differ})

    for name, metric in METRICS.items():
        nearest = NeighborTransformer(n_neighbors=1, mode="connectivity", metric=metric).fit(X)
        cells = nearest.transform(places).indices.reshape(side, side)
        walls = (cells[1:, 1:] != cells[:-1, 1:]) | (cells[1:, 1:] != cells[1:, :-1])
        across, up = grid[1:, 1:][walls].T
        axes[f"{name}, k = 1"].scatter(across, up, s=0.4, c="#667085", linewidths=0)
    return Result(figure, table)


if __name__ == "__main__":
    show(run(), command_line("boundaries", __doc__).parse_args().out)
