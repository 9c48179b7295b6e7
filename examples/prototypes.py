"""Hart's condensing: a few prototypes that classify the training set as all of it does."""

from imblearn.under_sampling import EditedNearestNeighbours
from sklearn.datasets import make_blobs
from sklearn.model_selection import train_test_split

from examples.showing import Result, command_line, draw_regions, grid_over, panels, show
from gossipknn import NeighborClassifier, condense


def run(side: int = 300) -> Result:
    centers = [(-2, -1.2), (2, -1.2), (0, 2.2)]
    points, labels = make_blobs(6_000, centers=centers, cluster_std=1.1, random_state=0)
    X, fresh_X, y, fresh_y = train_test_split(points, labels, train_size=1_000, random_state=0)
    edited = EditedNearestNeighbours(sampling_strategy="all").fit_resample(X, y)
    choices = {
        "All points": (X, y),
        "Condensed": condense(X, y),
        "Edited, then condensed": condense(*edited),
    }

    figure, axes = panels([list(choices)])
    grid, table = grid_over(X, side), []
    for name, (kept_X, kept_y) in choices.items():
        model = NeighborClassifier(1).fit(kept_X, kept_y)
        draw_regions(axes[name], name, grid, model, kept_X, kept_y)
        axes[name].set_xlabel(f"{len(kept_y):,} points")
        table.append(
            {
                "1-NN from": name,
                "Points": len(kept_y),
                "Training accuracy": model.score(X, y),
                "Accuracy on fresh points": model.score(fresh_X, fresh_y),
            }
        )
    return Result(figure, table)


if __name__ == "__main__":
    show(run(), command_line("prototypes", __doc__).parse_args().out)
