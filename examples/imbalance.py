"""A rare class, found again by weighting, by under-sampling and by synthetic samples."""

import numpy as np
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import RandomUnderSampler
from sklearn.datasets import make_moons
from sklearn.metrics import recall_score

from examples.showing import Result, command_line, draw_regions, grid_over, panels, show
from gossipknn import NeighborClassifier

K = 15


def run(side: int = 250) -> Result:
    X, y = make_moons((1_000, 30), noise=0.3, random_state=0)
    fresh_X, fresh_y = make_moons(4_000, noise=0.3, random_state=1)
    remedies = {
        "Majority vote": (NeighborClassifier(K), (X, y)),
        "Balanced votes": (NeighborClassifier(K, weights="balanced"), (X, y)),
        "Under-sampling": (
            NeighborClassifier(K),
            RandomUnderSampler(random_state=0).fit_resample(X, y),
        ),
        "Synthetic samples": (NeighborClassifier(K), SMOTE(random_state=0).fit_resample(X, y)),
    }

    figure, axes = panels([list(remedies)])
    grid, table = grid_over(X, side), []
    for name, (model, (seen_X, seen_y)) in remedies.items():
        model.fit(seen_X, seen_y)
        common, rare = recall_score(fresh_y, model.predict(fresh_X), average=None)
        draw_regions(axes[name], name, grid, model, seen_X, seen_y, dot=7)
        axes[name].set_xlabel(f"finds {rare:.0%} of the rare class")
        table.append(
            {
                "Remedy": name,
                "Common class found": common,
                "Rare class found": rare,
                "Balanced accuracy": np.mean([common, rare]),
            }
        )
    return Result(figure, table)


if __name__ == "__main__":
    show(run(), command_line("imbalance", __doc__).parse_args().out)
