"""The exact graph against the other exact searches, from a matrix in memory to each row's best k.

Needs `uv sync --group benchmark`. Each library gets all cores and the input that it likes best.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Collection
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import similaripy
from implicit.nearest_neighbours import CosineRecommender
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.preprocessing import normalize
from sparse_dot_topn import sp_matmul_topn

from examples.dice import dice
from gossipknn import NeighborClassifier, knn_graph
from gossipknn.compute.cores import THREADS
from gossipknn.data.load import load
from simulator.benchmarks.running import print_row
from simulator.benchmarks.shapes import dense_ratings, very_sparse
from simulator.benchmarks.vectors import AVX2, has_more_than_avx2, process_with, vectors_in_use

OURS, OTHERS = "gossipknn", ("implicit", "similaripy", "sparse-dot-topn", "scikit-learn")
K = 30
GENERATED = "generated:users=20000,items=20000,ratings=85"
POINT_SHAPES = ((20_000, 2), (200_000, 3), (50_000, 5), (25_000, 100), (5_000, 784))
REPEATS = 5
REPEAT_UNDER_S = 1  # Longer runs are steady enough with fewer.
SAMPLED_ROWS = 500  # scikit-learn takes minutes over all rows of a large sparse matrix.

Clock = Callable[[], float]
Seconds = dict[str, float]  # By library.
Race = Callable[[Collection[str], Clock], Seconds]  # Ours, and those of the others that suit it.


def races_for(sources: list[str]) -> dict[str, Race]:
    races: dict[str, Race] = {}
    for source in sources:
        races[Path(source).name] = partial(_sparse_race, partial(_matrix_in, source))
        if source == sources[0]:
            races[f"{Path(source).name}, TF-IDF"] = partial(_sparse_race, partial(_tf_idf, source))
    races[GENERATED] = partial(_sparse_race, partial(_matrix_in, GENERATED))
    races["very sparse, 100,000 x 340,000"] = partial(_sparse_race, very_sparse)
    races["dense ratings, 25,000 x 100"] = _dense_ratings_race
    for shape in POINT_SHAPES:
        races["points, {:,} x {}".format(*shape)] = partial(_points_race, shape)
    races["classifying, 100,000 x 3"] = _classifying_race
    return races


@cache
def _matrix_in(source: str) -> Any:
    ratings = load(source).ratings
    return sparse.csr_matrix((ratings.values, ratings.columns, ratings.offsets))


def _tf_idf(source: str) -> Any:
    return TfidfTransformer().fit_transform(_matrix_in(source))


def _sparse_race(make: Callable[[], Any], others: Collection[str], clock: Clock) -> Seconds:
    matrix, seconds = make(), {}
    seconds[OURS], graph = _timed(partial(knn_graph, k=K), matrix, clock)
    # The others count a row as its own neighbor, so they are asked for one more.
    total = graph.similarities.sum(dtype=float) + np.count_nonzero(abs(matrix).sum(axis=1))
    whole = {"implicit": _implicit, "similaripy": _similaripy, "sparse-dot-topn": _sparse_dot_topn}
    for name in whole.keys() & others:
        seconds[name], found = _timed(whole[name], matrix, clock)
        _check_agreement(name, found.data.clip(0).sum(dtype=float), total)
    if "scikit-learn" in others:
        sampled, _ = _timed(_scikit_learn_sample, matrix, clock)
        seconds["scikit-learn"] = sampled * max(matrix.shape[0] / SAMPLED_ROWS, 1)
    return seconds


def _dense_ratings_race(_: Collection[str], clock: Clock) -> Seconds:
    """Cosine is fastest in scikit-learn as the distance of unit rows in a dense array."""
    matrix = dense_ratings()
    ours, graph = _timed(partial(knn_graph, k=K), matrix, clock)
    theirs, gaps = _timed(lambda X: _scikit_learn(normalize(X)), matrix.toarray(), clock)
    _check_agreement("scikit-learn", (gaps**2 / 2).sum(dtype=float), graph.distances.sum())
    return {OURS: ours, "scikit-learn": theirs}


def _points_race(shape: tuple[int, int], _: Collection[str], clock: Clock) -> Seconds:
    points = np.random.default_rng(0).standard_normal(shape, np.float32)
    ours, graph = _timed(partial(knn_graph, k=K, metric="euclidean"), points, clock)
    theirs, distances = _timed(_scikit_learn, points, clock)
    _check_agreement("scikit-learn", distances.sum(dtype=float), graph.distances.sum())
    return {OURS: ours, "scikit-learn": theirs}


def _classifying_race(_: Collection[str], clock: Clock) -> Seconds:
    """Fit on four fifths of the points, and predict the rest."""

    def classify(model: Any, points: Any) -> Any:
        new, known = np.split(points, [len(points) // 5])
        return model.fit(known, np.sin(9 * known.sum(axis=1)) > 0).predict(new)

    points = np.random.default_rng(0).standard_normal((100_000, 3))
    ours, labels = _timed(partial(classify, NeighborClassifier(K)), points, clock)
    model = KNeighborsClassifier(K, n_jobs=THREADS)
    theirs, their_labels = _timed(partial(classify, model), points, clock)
    _check_agreement("scikit-learn", their_labels.sum(), labels.sum())
    return {OURS: ours, "scikit-learn": theirs}


def dice_and_jaccard(source: str, clock: Clock) -> tuple[float, float]:
    """The seconds under a user's own measure, and under the built-in one that ranks alike."""
    matrix = _matrix_in(source)
    own, graph = _timed(partial(knn_graph, k=K, metric=dice), matrix, clock)
    built_in, other = _timed(partial(knn_graph, k=K, metric="jaccard"), matrix, clock)
    as_dice = 2 * other.similarities / (1 + other.similarities)
    _check_agreement("Jaccard", as_dice.sum(dtype=float), graph.similarities.sum(dtype=float))
    return own, built_in


def _scikit_learn(points: Any) -> Any:
    return NearestNeighbors(n_neighbors=K, n_jobs=THREADS).fit(points).kneighbors()[0]


def _implicit(matrix: Any) -> Any:
    model = CosineRecommender(K + 1, num_threads=THREADS)
    with warnings.catch_warnings(action="ignore"):  # About a conversion that it causes itself.
        model.fit(matrix.T.tocsr().astype(np.float64), show_progress=False)
    return model.similarity


def _similaripy(matrix: Any) -> Any:
    return similaripy.cosine(matrix, k=K + 1, num_threads=THREADS, verbose=False)


def _sparse_dot_topn(matrix: Any) -> Any:
    units = normalize(matrix)
    return sp_matmul_topn(units, units.T.tocsr(), K + 1, sort=True, n_threads=THREADS)


def _scikit_learn_sample(matrix: Any) -> Any:
    count = matrix.shape[0]
    sample = matrix[np.random.default_rng(0).permutation(count)[:SAMPLED_ROWS]]
    model = NearestNeighbors(n_neighbors=K + 1, metric="cosine", n_jobs=THREADS)
    return model.fit(matrix).kneighbors(sample)


def _timed(search: Callable[[Any], Any], data: Any, clock: Clock) -> tuple[float, Any]:
    """The first run may have to compile, so there are always two."""
    runs: list[float] = []
    while len(runs) < 2 or (len(runs) < REPEATS and sum(runs[1:]) < REPEAT_UNDER_S):
        started = clock()
        result = search(data)
        runs.append(clock() - started)
    return min(runs), result


def _check_agreement(library: str, theirs: float, ours: float) -> None:
    if not np.isclose(theirs, ours, rtol=1e-5):
        raise RuntimeError(f"{library}'s graph sums to {theirs}, and ours to {ours}")


def _ratio(seconds: float, other: float) -> str:
    return f"{seconds / other:#.2g}".rstrip(".")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", help="ratings; the first also with TF-IDF and Dice")
    parser.add_argument("--cpu", action="store_true", help="count processor time, not the clock's")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    is_wider = has_more_than_avx2()
    headers = [OURS, *OTHERS, "Times the fastest other", *["With AVX2 only"] * is_wider]
    print_row("Data", *headers)
    print("|---|" + "--:|" * len(headers))
    with process_with({}) as native, process_with(AVX2) as narrow:
        for name, race in races_for(arguments.sources).items():
            seconds = native.submit(race, OTHERS, clock).result()
            rival = min(seconds.keys() - {OURS}, key=seconds.__getitem__)
            runs = [seconds]
            if is_wider:
                runs.append(narrow.submit(race, [rival], clock).result())
            print_row(
                name,
                *(f"{seconds[each]:.2f} s" if each in seconds else "" for each in (OURS, *OTHERS)),
                *(_ratio(run[rival], run[OURS]) for run in runs),
            )
        for source in arguments.sources[:1]:
            processes = [native, narrow][: 1 + is_wider]
            pairs = [each.submit(dice_and_jaccard, source, clock).result() for each in processes]
            print_row(
                f"{Path(source).name}, a user's Dice",
                f"{pairs[0][0]:.2f} s",
                *[""] * len(OTHERS),
                *(f"{_ratio(*pair)} of Jaccard's time" for pair in pairs),
            )
        print(f"\nk = {K}, {THREADS} threads, {native.submit(vectors_in_use).result()}.")
        if is_wider:
            print(
                f"The last column times the same two with {narrow.submit(vectors_in_use).result()}."
            )
    print("scikit-learn chooses its own algorithm. On sparse ratings,")
    print(f"its time is scaled up from {SAMPLED_ROWS:,} rows.")


if __name__ == "__main__":
    main()
