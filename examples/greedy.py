"""The greedy protocol round by round on points in the plane, with and without random candidates."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from examples.showing import Array, Result, command_line, panels, show
from gossipknn import Event, Graph, Run, Settings, knn_graph

K = 5
SPLIT = Event("partition", 0.5, rounds=10)
ROUNDS_DRAWN = (2, 10, 17, 30)
WAYS = {"With random candidates": "always", "Friends of friends only": "start"}


def draw_edges(axes: Axes, points: Array, graph: Graph, exact: Graph) -> None:
    """Edges of the exact graph in black, and all others in red."""
    rows, places = np.nonzero(graph.indices >= 0)
    others = graph.indices[rows, places]
    is_true = (exact.indices[rows] == others[:, None]).any(axis=1)
    edges = np.stack([points[rows], points[others]], axis=1)
    axes.add_collection(LineCollection([*edges[~is_true]], color="#e5484d", linewidths=0.35))
    axes.add_collection(LineCollection([*edges[is_true]], color="black", linewidths=0.6))
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=[], yticks=[])


def run(count: int = 300) -> Result:
    points = np.random.default_rng(0).random((count, 2))
    exact = knn_graph(points, K, "euclidean")
    pictures = [[f"{way} {number}" for number in ROUNDS_DRAWN] for way in WAYS]
    figure, axes = panels([*pictures, ["recall", "recall", "work", "work"]])

    table = []
    for (way, explore), style in zip(WAYS.items(), ("k-", "k--"), strict=True):
        settings = Settings(k=K, metric="euclidean", protocol="greedy").changed(
            {"explore": explore}
        )
        gossip = Run(points, settings, hosts=2, scenario=SPLIT)
        numbers = range(1, ROUNDS_DRAWN[-1] + 1)
        recalls = []
        for number in numbers:
            recalls.append(gossip.step().recall)
            if number in ROUNDS_DRAWN:
                draw_edges(axes[f"{way} {number}"], points, gossip.graph, exact)
                axes[f"{way} {number}"].set_title(f"round {number}: recall {recalls[-1]:.2f}")
        axes[f"{way} {ROUNDS_DRAWN[0]}"].set_ylabel(way, size="large")
        work = [done.similarities / count for done in gossip.rounds]
        axes["recall"].plot(numbers, np.array(recalls), style, label=way)
        axes["work"].plot(numbers, work, style)
        table.append({"Greedy": way, "Recall": recalls[-1], "Similarities / N²": work[-1]})

    axes["recall"].axvspan(0, SPLIT.last, color="#e69f00", alpha=0.2, label="Split in two")
    axes["recall"].set(xlabel="round", ylabel="recall", ylim=(0, 1.02))
    axes["work"].set(xlabel="round", ylabel="similarities computed / N²", ylim=(0, 1.05))
    axes["work"].axhline(1, color="black", linestyle=":", label="every peer meets every other")
    axes["recall"].legend(frameon=False, loc="lower right")
    axes["work"].legend(frameon=False, loc="upper right", bbox_to_anchor=(1, 0.95))
    return Result(figure, table)


if __name__ == "__main__":
    show(run(), command_line("greedy", __doc__).parse_args().out)
