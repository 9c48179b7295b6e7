"""The k-nearest-neighbor graph, however it was built."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.measures.built_in import DISTANCES, Metric
from gossipknn.core.settings import Settings
from gossipknn.errors import InputError
from gossipknn.graph import SUFFIXES

# Sums taken in another order can differ in the last bit of a similarity, and still be a tie.
TIE = np.float32(1 - 2**-22)


def check_destination(path: str | Path) -> None:
    """Refuse a path that cannot take a graph. Call it before the long work."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot save a graph as {path}: end its name in {', '.join(SUFFIXES)}")
    if not path.parent.is_dir():
        raise InputError(f"cannot save to {path}: create the folder {path.parent} first")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot save to {path}: choose a folder that you may write in")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise InputError(f"cannot save to {path}, which is no writable file: choose another name")


def distances_of(similarities: NDArray[np.floating], metric: Metric) -> NDArray[np.float64]:
    """The distances that scikit-learn would give: 1 - s, or the d of s = 1 / (1 + d)."""
    exact = similarities.astype(np.float64)
    if metric not in DISTANCES:
        return np.maximum(1 - exact, 0)
    with np.errstate(divide="ignore"):
        return 1 / exact - 1


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """For each of `ids`, up to k others, the most similar first."""

    ids: Sequence[str]
    indices: NDArray[np.int32]  # (n, k) rows of the neighbors, best first, then -1
    similarities: NDArray[np.floating]  # (n, k) 0 beside a -1
    metric: str | None  # Its name. None if it came from a file that does not say.

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Graph of {len(self):,} ids, {self.edge_count:,} edges, k={self.k}, {self.metric}>"

    @property
    def k(self) -> int:
        return int(self.indices.shape[1])

    @property
    def edge_count(self) -> int:
        return int(np.count_nonzero(self.indices >= 0))

    @property
    def distances(self) -> NDArray[np.float64]:
        """Shaped like `indices`, with infinity beside a -1."""
        if self.metric is None:
            raise InputError("this graph's file names no metric: pass one to Graph.load")
        return np.where(self.indices < 0, np.inf, distances_of(self.similarities, self.metric))

    def neighbors(self, id: str | int) -> list[tuple[str, float]]:
        """The (id, similarity) of each neighbor, best first."""
        row = self._rows.get(str(id))
        if row is None:
            raise InputError(f"there is no id {id!r} in this graph: `ids` lists them")
        pairs = zip(self.indices[row].tolist(), self.similarities[row].tolist(), strict=True)
        return [(self.ids[other], similarity) for other, similarity in pairs if other >= 0]

    def recall(self, other: "Graph") -> float:
        """The share of the edges of `other`, the true graph, that this one has or ties with."""
        if self.metric and other.metric and self.metric != other.metric:
            raise InputError(f"cannot compare a {self.metric} graph with a {other.metric} one")
        if not other.edge_count:
            return 1.0
        # The rows of `other` that ours stand for. The last place serves a -1.
        theirs = np.array([*(other._rows.get(id, -1) for id in self.ids), -1])
        if len(self) and (theirs < 0).all():
            raise InputError("the two graphs have no id in common: build both from the same data")
        shared = theirs[:-1] >= 0
        rows, held = theirs[:-1][shared], theirs[self.indices[shared, : other.k]]
        true, wanted = other.indices[rows], (other.indices[rows] >= 0).sum(axis=1)
        row_starts = rows[:, None] * (len(other) + 1)
        same = np.isin(row_starts + held, row_starts + true, kind="sort")
        bars = other.similarities[rows, wanted - 1, None]
        tied = np.isclose(self.similarities[shared, : other.k], bars, rtol=1 - TIE, atol=0)
        hits = ((same | tied) & (held >= 0)).sum(axis=1)
        return int(np.minimum(hits, wanted).sum()) / other.edge_count

    def to_scipy(
        self, mode: Literal["similarity", "distance", "connectivity"] = "similarity"
    ) -> Any:
        """An N x N CSR array, each row best first. An edge at distance 0 is a stored 0."""
        from scipy.sparse import csr_array

        if mode not in ("similarity", "distance", "connectivity"):
            raise InputError(f"mode is {mode!r}: choose similarity, distance or connectivity")
        held = self.indices >= 0
        values = (self.distances if mode == "distance" else self.similarities)[held]
        if mode == "connectivity":
            values = np.ones_like(values)
        # Much of scikit-learn takes only 32-bit offsets.
        offsets = np.zeros(len(self) + 1, np.int32 if len(values) < 2**31 else np.int64)
        np.cumsum(held.sum(axis=1), out=offsets[1:])
        return csr_array((values, self.indices[held], offsets), shape=(len(self), len(self)))

    def to_networkx(self) -> Any:
        """A `DiGraph` of the ids, with each similarity as its edge's `weight`."""
        import networkx

        graph = networkx.DiGraph(k=self.k, metric=str(self.metric or ""))
        graph.add_nodes_from(self.ids)
        graph.add_weighted_edges_from((id, *edge) for id in self.ids for edge in self.neighbors(id))
        return graph

    def to_umap(self) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """UMAP's `precomputed_knn`, for `n_neighbors` up to k + 1: it counts a point as its own."""
        selves = np.arange(len(self), dtype=np.int32)
        distances = np.column_stack([np.zeros(len(self)), self.distances])
        return np.column_stack([selves, self.indices]), distances.astype(np.float32)

    def save(self, path: str | Path) -> None:
        """Write a .csv, .parquet, .npz or .graphml file. A failure leaves an older file whole."""
        from gossipknn.graph.saving import Contents, save

        check_destination(path)
        save(
            Contents(self.ids, self.indices, self.similarities, self.metric),
            Path(path).expanduser(),
        )

    @staticmethod
    def load(path: str | Path, metric: Metric | None = None) -> "Graph":
        """Read what `save` wrote. A CSV holds only edges: give its `metric` to get distances."""
        from gossipknn.graph.loading import load

        known = None if metric is None else str(Settings(metric=metric).metric)
        return Graph(*load(Path(path).expanduser(), known))

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self.ids)}
