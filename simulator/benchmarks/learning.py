"""The estimators beside scikit-learn's and imbalanced-learn's, in time and in accuracy."""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from imblearn.under_sampling import CondensedNearestNeighbour
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer

from examples.images import SOURCES, Images, load_images
from gossipknn import Condenser, NeighborClassifier

HEADER = ("Data", "Job", "gossipknn", "Theirs", "Times as fast", "By CPU time")
MAX_K = 50
FEW_ROWS = 4_000  # Their ways to choose k and to condense take minutes on many more.
MOST_REPEATS, REPEAT_WITHIN_S = 5, 1.0


class Job(NamedTuple):
    name: str
    ours: Any
    theirs: Any
    work: Callable[[Any, Images], Any]  # Only this is timed.
    describe: Callable[[Any, Images], str]
    most_rows: int | None = None


class CachedSearch:
    """Five-fold validation of every k, with each fold's graph found once and kept in memory.

    scikit-learn's docs cache it on disk through `Pipeline(memory=...)`, which takes longer.
    """

    def fit(self, X: Any, y: Any) -> Self:
        scores = np.zeros(MAX_K)
        for train, test in StratifiedKFold(5).split(X, y):
            finder = KNeighborsTransformer(n_neighbors=MAX_K)
            graph, queries = finder.fit_transform(X[train]), finder.transform(X[test])
            for k in range(1, MAX_K + 1):
                vote = KNeighborsClassifier(k, metric="precomputed").fit(graph, y[train])
                scores[k - 1] += vote.score(queries, y[test])
        self.best = KNeighborsClassifier(int(scores.argmax()) + 1).fit(X, y)
        return self

    def score(self, X: Any, y: Any) -> float:
        return float(self.best.score(X, y))


JOBS = (
    Job(
        "Classify, k = 5",
        NeighborClassifier(5),
        KNeighborsClassifier(5),
        lambda model, images: model.fit(images.X, images.y).predict(images.test_X),
        lambda guesses, images: f"accuracy {np.mean(guesses == images.test_y):.4f}",
    ),
    Job(
        f"Choose k from 1 to {MAX_K}",
        NeighborClassifier("auto", max_k=MAX_K),
        CachedSearch(),
        lambda model, images: model.fit(images.X, images.y),
        lambda model, images: f"accuracy {model.score(images.test_X, images.test_y):.4f}",
        FEW_ROWS,
    ),
    Job(
        "Condense",
        Condenser(),
        CondensedNearestNeighbour(random_state=0),
        lambda sampler, images: sampler.fit_resample(images.X, images.y),
        lambda kept, images: _cost_of_condensing(kept, images),
        FEW_ROWS,
    ),
)


def rows(sources: Sequence[str] = ("sklearn",)) -> Iterator[tuple[str, ...]]:
    """The table under `HEADER`."""
    for source in sources:
        everything = load_images(source)
        for job in JOBS:
            job.work(job.ours, _first(everything, 200))  # Compiles the kernels.
            images = _first(everything, job.most_rows)
            ours, our_seconds = _timed(job, job.ours, images)
            theirs, their_seconds = _timed(job, job.theirs, images)
            ratios = (f"{ratio:.1f}" for ratio in their_seconds / our_seconds)
            yield f"{Path(source).name}, {len(images.y):,} rows", job.name, ours, theirs, *ratios


def _first(images: Images, count: int | None) -> Images:
    return Images(*(part[:count] for part in images))


def _cost_of_condensing(kept: tuple[Any, Any], images: Images) -> str:
    before, after = (
        NeighborClassifier(1).fit(X, y).score(images.test_X, images.test_y)
        for X, y in ((images.X, images.y), kept)
    )
    return f"keeps {len(kept[1]) / len(images.y):.1%}, accuracy {before:.4f} to {after:.4f}"


def _timed(job: Job, estimator: Any, images: Images) -> tuple[str, Any]:
    """The table's cell, and the least seconds on the clock and of the processor."""
    runs: list[tuple[float, float]] = []
    while len(runs) < MOST_REPEATS and sum(clock for clock, _ in runs) < REPEAT_WITHIN_S:
        clock, processor = time.perf_counter(), time.process_time()
        outcome = job.work(estimator, images)
        runs.append((time.perf_counter() - clock, time.process_time() - processor))
    seconds = np.min(runs, axis=0)
    return f"{seconds[0]:.3g} s; {job.describe(outcome, images)}", seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", default=["sklearn"], help=f"each is {SOURCES}")
    sources = parser.parse_args().sources
    print(f"| {' | '.join(HEADER)} |\n|---|---|---|---|--:|--:|")
    for row in rows(sources):
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
