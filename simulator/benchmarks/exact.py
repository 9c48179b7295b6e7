"""The exact graph against the other exact searches, from a matrix in memory to each row's best k.

Needs `uv sync --group benchmark`. Each library gets all cores and the input that it likes best.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import similaripy
from implicit.nearest_neighbours import CosineRecommender
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sparse_dot_topn import sp_matmul_topn

from gossipknn import knn_graph
from gossipknn.compute.cores import THREADS
from gossipknn.data.load import load

K = 30
GENERATED = "generated:users=50000,items=20000,ratings=85"
DENSE_SHAPES = ((20_000, 2), (20_000, 100), (5_000, 784))
REPEATS = 3
REPEAT_UNDER_S = 1  # A longer run is steady enough to be timed once.
SAMPLED_ROWS = 1_000  # scikit-learn takes minutes over all rows of a large sparse matrix.


class Row(NamedTuple):
    data: str
    seconds: dict[str, float]  # By library.

    @property
    def speedup(self) -> float:
        """Ours over the fastest alternative."""
        others = (seconds for name, seconds in self.seconds.items() if name != "gossipknn")
        return min(others) / self.seconds["gossipknn"]


def rows(sources: Sequence[str], clock: Callable[[], float] = time.perf_counter) -> Iterator[Row]:
    """A row for each set of ratings (cosine), then rows for random dense points (Euclidean)."""
    for source in sources:
        ratings = load(source).ratings
        parts = ratings.values, ratings.columns, ratings.offsets
        yield Row(Path(source).name, _sparse_seconds(sparse.csr_matrix(parts), clock))
    for shape in DENSE_SHAPES:
        points = np.random.default_rng(0).standard_normal(shape, np.float32)
        yield Row("dense {:,} x {}".format(*shape), _dense_seconds(points, clock))


def _sparse_seconds(matrix: Any, clock: Callable[[], float]) -> dict[str, float]:
    seconds = {}
    seconds["gossipknn"], graph = _timed(partial(knn_graph, k=K), matrix, clock)
    # The others count a row as its own neighbor, so they are asked for one more.
    total = graph.similarities.sum(dtype=float) + np.count_nonzero(abs(matrix).sum(axis=1))
    others = {"implicit": _implicit, "similaripy": _similaripy, "sparse-dot-topn": _sparse_dot_topn}
    for name, search in others.items():
        seconds[name], found = _timed(search, matrix, clock)
        _check_agreement(name, found.data.clip(0).sum(dtype=float), total)
    sampled, _ = _timed(_scikit_learn_sample, matrix, clock)
    seconds["scikit-learn"] = sampled * max(matrix.shape[0] / SAMPLED_ROWS, 1)
    return seconds


def _dense_seconds(points: Any, clock: Callable[[], float]) -> dict[str, float]:
    ours, graph = _timed(partial(knn_graph, k=K, metric="euclidean"), points, clock)
    brute_force = NearestNeighbors(n_neighbors=K, algorithm="brute", n_jobs=THREADS)
    theirs, (distances, _) = _timed(lambda X: brute_force.fit(X).kneighbors(), points, clock)
    _check_agreement("scikit-learn", distances.sum(dtype=float), graph.distances.sum())
    return {"gossipknn": ours, "scikit-learn": theirs}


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
    model = NearestNeighbors(n_neighbors=K + 1, metric="cosine", algorithm="brute", n_jobs=THREADS)
    return model.fit(matrix).kneighbors(sample)


def _timed(
    search: Callable[[Any], Any], data: Any, clock: Callable[[], float]
) -> tuple[float, Any]:
    search(data[: 10 * K])  # Compiles, and starts the threads.
    runs: list[float] = []
    while len(runs) < REPEATS and sum(runs) < REPEAT_UNDER_S:
        started = clock()
        result = search(data)
        runs.append(clock() - started)
    return min(runs), result


def _check_agreement(library: str, theirs: float, ours: float) -> None:
    if not np.isclose(theirs, ours, rtol=1e-5):
        raise RuntimeError(f"{library}'s graph sums to {theirs}, and ours to {ours}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", help="ratings, besides 50,000 generated users")
    parser.add_argument("--cpu", action="store_true", help="count processor time, not the clock's")
    arguments = parser.parse_args()
    libraries = ["gossipknn", "implicit", "similaripy", "sparse-dot-topn", "scikit-learn"]
    print(f"| Data | {' | '.join(libraries)} | Times the fastest other |")
    print("|---|" + "--:|" * (len(libraries) + 1))
    clock = time.process_time if arguments.cpu else time.perf_counter
    for row in rows([*arguments.sources, GENERATED], clock):
        cells = (f"{row.seconds[name]:.2f} s" if name in row.seconds else "" for name in libraries)
        print(f"| {row.data} | {' | '.join(cells)} | {row.speedup:.1f} |", flush=True)
    print(f"\nk = {K}, {THREADS} threads. On ratings, scikit-learn's time is scaled up", end=" ")
    print(f"from {SAMPLED_ROWS:,} rows.")


if __name__ == "__main__":
    main()
