"""The public functions, one after another in a process that has loaded their kernels."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import psutil
from scipy.sparse import csr_array

import gossipknn
from gossipknn.data.load import load
from simulator.benchmarks.running import PeakMemory, cost_text, in_a_new_process
from simulator.benchmarks.sweep.inputs import Files

CLASSES, QUERIES = 5, 1_000
MOST_CONDENSED_ROWS = 20_000


def costs(files: Files) -> Iterator[tuple[str, str]]:
    yield from in_a_new_process(_measure, files).items()


def _measure(files: Files) -> dict[str, str]:
    found = {}

    def timed(name: str, call: Callable[[], Any]) -> Any:
        with PeakMemory(psutil.Process()) as peak:
            started, result = time.perf_counter(), call()
            found[name] = cost_text(time.perf_counter() - started, peak)
        return result

    ratings = load(files.table).ratings
    matrix = csr_array((ratings.values, ratings.columns, ratings.offsets))
    frame = pl.read_csv(files.table, infer_schema=False)
    _call_all(frame.head(5_000), matrix[:100], files, timed)  # Loads kernels and libraries.
    found.clear()
    _call_all(frame, matrix, files, timed)
    return found


def _call_all(frame: pl.DataFrame, X: Any, files: Files, timed: Callable[..., Any]) -> None:
    graph = timed("`knn_graph` of a frame", partial(gossipknn.knn_graph, frame, files.k))
    timed("`Graph.recall`", partial(graph.recall, graph))
    for export in graph.to_scipy, graph.to_umap, graph.to_networkx:
        timed(f"`Graph.{export.__name__}`", export)
    for suffix in ".csv", ".parquet", ".npz", ".graphml":
        path = files.table.with_name("graph" + suffix)
        timed(f"`Graph.save`, {suffix}", partial(graph.save, path))
        timed(f"`Graph.load`, {suffix}", partial(gossipknn.Graph.load, path))

    # A class is the group of items that a user's ratings add up to the most in.
    y = (X @ np.eye(CLASSES)[np.arange(X.shape[1]) % CLASSES]).argmax(axis=1)
    classifier = gossipknn.NeighborClassifier(files.k, metric="cosine")
    transformer = gossipknn.NeighborTransformer(n_neighbors=files.k, metric="cosine")
    timed("`NeighborClassifier`", lambda: classifier.fit(X, y).predict(X[:QUERIES]))
    timed("`NeighborTransformer`", lambda: transformer.fit(X).transform(X[:QUERIES]))
    some = slice(MOST_CONDENSED_ROWS)
    timed("`condense`", partial(gossipknn.condense, X[some], y[some], metric="cosine"))
