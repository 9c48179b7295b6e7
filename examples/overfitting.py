"""Training against validation error, on noisy classes cut by the Rosenbrock function."""

import numpy as np
from scipy.optimize import rosen

from examples.showing import Array, Result, command_line, draw_regions, grid_over, panels, show
from gossipknn import NeighborClassifier

CUT = 100  # The height of the function that parts its valley from its slopes.
NOISE = 0.15  # The share of labels that are flipped: no classifier can err less.
MAX_K = 300


def noisy_valley(count: int, seed: int) -> tuple[Array, Array]:
    random = np.random.default_rng(seed)
    X = random.uniform((-2, -1), (2, 3), (count, 2))
    return X, ((rosen(X.T) < CUT) ^ (random.random(count) < NOISE)).astype(int)


def run(side: int = 250) -> Result:
    X, y = noisy_valley(800, seed=0)
    fresh = noisy_valley(5_000, seed=1)
    chosen = NeighborClassifier("auto", max_k=MAX_K).fit(X, y)
    assert chosen.validation_curve_ is not None
    validation_errors = 1 - chosen.validation_curve_
    ks = np.arange(1, MAX_K, 2)  # An even k can tie, which adds a zigzag.
    some_ks = ks[np.unique(np.geomspace(1, len(ks), 25).astype(int)) - 1]
    training_errors = [1 - NeighborClassifier(k).fit(X, y).score(X, y) for k in some_ks]

    fits = {"Overfit": 1, "Chosen": chosen.k_, "Underfit": MAX_K}
    figure, axes = panels([list(fits), ["errors"] * 3])
    grid, table = grid_over(X, side), []
    for name, k in fits.items():
        model = NeighborClassifier(k).fit(X, y)
        draw_regions(axes[name], f"{name}: k = {k}", grid, model, X, y, dot=6)
        axes[name].contour(*grid.T, rosen(grid.T), [CUT], colors="black", linewidths=0.8)
        table.append(
            {
                "Fit": name,
                "k": k,
                "Training error": 1 - model.score(X, y),
                "Leave-one-out error": validation_errors[k - 1],
                "Error on fresh points": 1 - model.score(*fresh),
            }
        )

    errors = axes["errors"]
    errors.plot(some_ks, training_errors, label="training", color="#667085")
    errors.plot(ks, validation_errors[ks - 1], label="validation (leave one out)", color="#009e73")
    errors.plot(chosen.k_, validation_errors.min(), "ko", label='k="auto"')
    errors.axhline(NOISE, color="black", linestyle=":", linewidth=1, label="labels flipped")
    errors.set(xscale="log", xlabel="k", ylabel="error")
    errors.xaxis.set_major_formatter("{x:g}")
    errors.legend(frameon=False, ncols=2, loc="lower right")
    return Result(figure, table)


if __name__ == "__main__":
    show(run(), command_line("overfitting", __doc__).parse_args().out)
