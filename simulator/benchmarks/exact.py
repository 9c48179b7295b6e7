"""The exact graph against the other exact searches, from a matrix in memory to each row's best k.

Needs `uv sync --group benchmark`. Each library gets all cores and the input that it likes best.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import similaripy
from implicit.nearest_neighbours import CosineRecommender
from numba.core.registry import cpu_target
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sparse_dot_topn import sp_matmul_topn
from threadpoolctl import threadpool_info

from gossipknn import knn_graph
from gossipknn.compute.cores import THREADS
from gossipknn.data.load import load
from simulator.benchmarks.running import print_row

OURS, OTHERS = "gossipknn", ("implicit", "similaripy", "sparse-dot-topn", "scikit-learn", "scipy")
K = 30
GENERATED = "generated:users=50000,items=20000,ratings=85"
DENSE_SHAPES = ((20_000, 2), (200_000, 3), (20_000, 100), (5_000, 784))
REPEATS = 3
REPEAT_UNDER_S = 1  # A longer run is steady enough to be timed once.
SAMPLED_ROWS = 1_000  # scikit-learn takes minutes over all rows of a large sparse matrix.
MOST_TREE_DIMENSIONS = 15  # Where scikit-learn, too, gives trees up.

WIDTHS = {"+avx512f": "512 bits (AVX-512)", "+avx2": "256 bits (AVX2)"}
AVX2 = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "+avx2",
    "OPENBLAS_CORETYPE": "Haswell",
}

Clock = Callable[[], float]
Data = str | tuple[int, int]  # Ratings to compare by cosine, or the shape of random dense points.
Seconds = dict[str, float]  # By library.


def seconds_for(data: Data, others: Collection[str], clock: Clock) -> Seconds:
    """Ours, and that of each of the others that suits the data."""
    if isinstance(data, tuple):
        points = np.random.default_rng(0).standard_normal(data, np.float32)
        return _dense_seconds(points, others, clock)
    ratings = load(data).ratings
    matrix = sparse.csr_matrix((ratings.values, ratings.columns, ratings.offsets))
    return _sparse_seconds(matrix, others, clock)


def _sparse_seconds(matrix: Any, others: Collection[str], clock: Clock) -> Seconds:
    seconds = {}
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


def _dense_seconds(points: Any, others: Collection[str], clock: Clock) -> Seconds:
    seconds = {}
    seconds[OURS], graph = _timed(partial(knn_graph, k=K, metric="euclidean"), points, clock)
    model = NearestNeighbors(n_neighbors=K, n_jobs=THREADS)
    searches = {"scikit-learn": lambda X: model.fit(X).kneighbors()}
    if points.shape[1] <= MOST_TREE_DIMENSIONS:
        searches["scipy"] = lambda X: KDTree(X).query(X, K + 1, workers=THREADS)
    for name in searches.keys() & others:
        seconds[name], (distances, _) = _timed(searches[name], points, clock)
        _check_agreement(name, distances.sum(dtype=float), graph.distances.sum())
    return seconds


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


def _vectors() -> str:
    """What numba and BLAS use in this process."""
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    width = next((text for name, text in WIDTHS.items() if name in features), "128 bits")
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    return f"vectors of {width}, and OpenBLAS's {' and '.join(sorted(kernels))} kernels"


@contextmanager
def _process_with(variables: dict[str, str]) -> Iterator[ProcessPoolExecutor]:
    """Numba and BLAS choose their instructions once, as they are imported."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        with patch.dict(os.environ):
            for name in *AVX2, "OPENBLAS_L2_SIZE":
                os.environ.pop(name, None)
            os.environ |= variables
            process.submit(int).result()
        yield process


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", help="ratings, besides 50,000 generated users")
    parser.add_argument("--cpu", action="store_true", help="count processor time, not the clock's")
    parser.add_argument("--avx2", action="store_true", help="also with both sides held to AVX2")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    headers = [OURS, *OTHERS, "Times the fastest other", *["With AVX2 only"] * arguments.avx2]
    print_row("Data", *headers)
    print("|---|" + "--:|" * len(headers))
    with _process_with({}) as native, _process_with(AVX2) as narrow:
        for data in *arguments.sources, GENERATED, *DENSE_SHAPES:
            seconds = native.submit(seconds_for, data, OTHERS, clock).result()
            rival = min(seconds.keys() - {OURS}, key=seconds.__getitem__)
            runs = [seconds]
            if arguments.avx2:
                runs.append(narrow.submit(seconds_for, data, [rival], clock).result())
            print_row(
                Path(data).name if isinstance(data, str) else "dense {:,} x {}".format(*data),
                *(f"{seconds[name]:.2f} s" if name in seconds else "" for name in (OURS, *OTHERS)),
                *(f"{run[rival] / run[OURS]:#.2g}".rstrip(".") for run in runs),
            )
        print(f"\nk = {K}, {THREADS} threads, {native.submit(_vectors).result()}.")
        if arguments.avx2:
            print(f"The last column times the same two with {narrow.submit(_vectors).result()}.")
    print("scikit-learn chooses its own algorithm; scipy's is its k-d tree. On ratings,")
    print(f"scikit-learn's time is scaled up from {SAMPLED_ROWS:,} rows.")


if __name__ == "__main__":
    main()
