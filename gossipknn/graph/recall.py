"""Tie-aware recall: how much of the exact graph some neighbor lists hold."""

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.compiling import kernel
from gossipknn.core.measures.built_in import code_of, overlap_term, similarity_of, weigh
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Metric
from gossipknn.graph.exact import nearest
from gossipknn.graph.graph import TIE
from gossipknn.graph.tile import Profiles

MAX_EXACT_PEERS = 20_000
SAMPLED_PEERS = 2_000  # The standard error of the recall is then at most 0.011, usually 0.002.


class Truth:
    """The exact neighbors of every peer, or of a sample of them, to measure lists against.

    `rows` are the peers measured, and `wanted` is how many true neighbors each of them has.
    """

    def __init__(self, ratings: Ratings, k: int, metric: Metric, seed: int = 0) -> None:
        count = len(ratings.users)
        self.sampled = count > MAX_EXACT_PEERS
        self.rows: NDArray[np.int64] = np.arange(count)
        if self.sampled:
            self.rows = np.sort(np.random.default_rng(seed).choice(count, SAMPLED_PEERS, False))
        # One more than k shows whether a peer outside the true list could tie with its last.
        indices, similarities = nearest(ratings, self.rows, k + 1, metric)
        self._neighbors = np.ascontiguousarray(indices[:, :k])
        self.wanted: NDArray[np.int64] = (self._neighbors >= 0).sum(axis=1)
        bars = similarities[:, k - 1] * TIE
        tied = (indices[:, k] >= 0) & (similarities[:, k] >= bars)
        self._tie_bars = np.where(tied, bars, np.float32(np.inf))
        self._measure = code_of(metric)
        weights, masses = weigh(self._measure, ratings.offsets, ratings.values)
        self._profiles = Profiles(ratings.offsets, ratings.columns, weights, masses, 1.0)
        self._item_count = len(ratings.items)

    def hits(self, indices: NDArray[np.int32]) -> NDArray[np.int64]:
        """For each of `rows`, how many true neighbors it holds, or others just as similar.

        `indices` has one list for every peer, of rows of the ratings, with -1 for an empty place.
        """
        count = len(self._profiles.masses)
        if len(indices) != count or indices.max(initial=-1) >= count:
            raise ValueError(f"these are not the lists of the {count} peers that were measured")
        hits = np.zeros(len(self.rows), np.int64)
        _count_hits(
            self._measure,
            self._profiles,
            self.rows,
            self._neighbors,
            self._tie_bars,
            np.ascontiguousarray(indices[self.rows, : self._neighbors.shape[1]], np.int32),
            np.zeros(count, np.int64),
            np.zeros(self._item_count, np.float32),
            hits,
        )
        return hits

    def recall(self, indices: NDArray[np.int32]) -> float:
        """The share of all true neighbors that are held: 1 if there are none to find."""
        wanted = int(self.wanted.sum())
        return int(self.hits(indices).sum()) / wanted if wanted else 1.0


@kernel
def _count_hits(
    measure: int,
    profiles: Profiles,
    rows: NDArray[np.int64],
    neighbors: NDArray[np.int32],
    tie_bars: NDArray[np.float32],
    held: NDArray[np.int32],
    marks: NDArray[np.int64],
    spread: NDArray[np.float32],
    hits: NDArray[np.int64],
) -> None:
    offsets, columns, weights, masses, _ = profiles
    for query in range(len(rows)):
        row, true, counted = rows[query], 2 * query + 1, 2 * query + 2
        for other in neighbors[query]:
            if other >= 0:
                marks[other] = true
        marks[row] = counted
        for at in range(offsets[row], offsets[row + 1]):
            spread[columns[at]] = weights[at]
        for other in held[query]:
            if other < 0 or marks[other] == counted:
                continue
            if marks[other] == true:
                hits[query] += 1
            elif tie_bars[query] < np.inf:
                overlap = 0.0
                for at in range(offsets[other], offsets[other + 1]):
                    overlap += overlap_term(measure, spread[columns[at]], weights[at])
                similarity = similarity_of(measure, overlap, masses[row], masses[other])
                hits[query] += similarity >= tie_bars[query]
            marks[other] = counted
        for at in range(offsets[row], offsets[row + 1]):
            spread[columns[at]] = 0
