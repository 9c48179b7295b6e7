"""How distances bunch up and gossip's recall falls as dimensions grow, and what PCA gives back."""

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from examples.showing import Array, Result, command_line, panels, show
from gossipknn import NeighborClassifier, simulate

K, ROUNDS, ROUND_IN_TABLE = 10, 10, 6
DIMENSIONS = (4, 16, 64, 256)
SIGNAL, NOISE = 4, 0.6


def signal_in_noise(count: int, dimensions: int) -> Array:
    """The same few dimensions of signal every time, then weaker ones of pure noise."""
    random = np.random.default_rng(0)
    signal = random.normal(size=(count, SIGNAL))
    return np.hstack([signal, random.normal(0, NOISE, (count, dimensions - SIGNAL))])


def recall_by_round(points: Array) -> Array:
    gossip = simulate(points, k=K, metric="euclidean", rounds=ROUNDS)
    return np.array([done.recall for done in gossip.rounds])


def accuracy(points: Array, labels: Array) -> float:
    half = len(points) // 2
    model = NeighborClassifier(K).fit(points[:half], labels[:half])
    return float(model.score(points[half:], labels[half:]))


def run(count: int = 2_000) -> Result:
    figure, axes = panels([["distances", "recall", "accuracy"]])
    figure.set_size_inches(10.8, 3.4)
    rounds, table = range(1, ROUNDS + 1), []
    for dimensions in DIMENSIONS:
        points = signal_in_noise(count, dimensions)
        labels = points[:, 0] * points[:, 1] > 0
        reduced = PCA(SIGNAL, random_state=0).fit_transform(points)
        distances = pdist(points)
        distances /= distances.mean()
        recalls, reduced_recalls = recall_by_round(points), recall_by_round(reduced)
        heights, edges = np.histogram(distances, 100, (0, 2), density=True)
        axes["distances"].plot((edges[1:] + edges[:-1]) / 2, heights, label=f"{dimensions}")
        axes["recall"].plot(rounds, recalls, label=f"{dimensions}")
        table.append(
            {
                "Dimensions": dimensions,
                "Spread of distances": distances.std(),
                "Recall": recalls[ROUND_IN_TABLE - 1],
                "Recall after PCA": reduced_recalls[ROUND_IN_TABLE - 1],
                "Accuracy": accuracy(points, labels),
                "Accuracy after PCA": accuracy(reduced, labels),
            }
        )

    axes["recall"].plot(rounds, reduced_recalls, "k:", label=f"{DIMENSIONS[-1]}, then PCA")
    for column, style in {"Accuracy": "k.-", "Accuracy after PCA": "k.:"}.items():
        axes["accuracy"].plot([*map(str, DIMENSIONS)], [row[column] for row in table], style)
    axes["distances"].set(title="Distances bunch up", xlabel="distance / mean distance", yticks=[])
    axes["recall"].set(title="Gossip slows down", xlabel="round", ylabel="recall")
    axes["accuracy"].set(title="Votes go astray", xlabel="dimensions", ylabel="accuracy")
    axes["distances"].legend(title="dimensions", frameon=False)
    axes["recall"].legend(frameon=False, loc="lower right")
    axes["accuracy"].legend(["all dimensions", "after PCA"], frameon=False)
    return Result(figure, table)


if __name__ == "__main__":
    show(run(), command_line("dimensions", __doc__).parse_args().out)
