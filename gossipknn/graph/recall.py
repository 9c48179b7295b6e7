"""Tie-aware recall: how much of the exact graph some neighbor lists hold."""

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE
from gossipknn.compute.compiling import kernel
from gossipknn.core.measures.built_in import Metric
from gossipknn.core.measures.scoring import Scorer
from gossipknn.core.ratings import Ratings
from gossipknn.graph.exact import nearest
from gossipknn.graph.graph import TIE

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
        self._scorer = Scorer(metric, ratings.items)
        self._shelf = self._scorer.shelf_of(ratings)

    def hits(self, indices: NDArray[np.int32]) -> NDArray[np.int64]:
        """For each of `rows`, how many true neighbors it holds, or others just as similar.

        `indices` has one list for every peer, of rows of the ratings, with -1 for an empty place.
        """
        count = len(self._shelf.profiles)
        if len(indices) != count or indices.max(initial=-1) >= count:
            raise ValueError(f"these are not the lists of the {count} peers that were measured")
        others = indices[self.rows, : self._neighbors.shape[1]].astype(np.int32)
        hits = np.zeros(len(self.rows), np.int64)
        _take_hits(self.rows, self._neighbors, others, np.zeros(count, np.int64), hits)
        others[self._tie_bars == np.inf] = NONE
        is_tied = self._scorer.against(self._shelf, self.rows, others) >= self._tie_bars[:, None]
        hits += np.count_nonzero(is_tied & (others != NONE), axis=1)
        return hits

    def recall(self, indices: NDArray[np.int32]) -> float:
        """The share of all true neighbors that are held: 1 if there are none to find."""
        wanted = int(self.wanted.sum())
        return int(self.hits(indices).sum()) / wanted if wanted else 1.0


@kernel
def _take_hits(
    rows: NDArray[np.int64],
    neighbors: NDArray[np.int32],
    held: NDArray[np.int32],
    marks: NDArray[np.int64],
    hits: NDArray[np.int64],
) -> None:
    """Count the true neighbors in `held`, and leave there only the others, each once."""
    for query in range(len(rows)):
        true, counted = 2 * query + 1, 2 * query + 2
        for other in neighbors[query]:
            if other >= 0:
                marks[other] = true
        marks[rows[query]] = counted
        for at, other in enumerate(held[query]):
            if other >= 0:
                hits[query] += marks[other] == true
                held[query, at] = NONE if marks[other] >= true else other
                marks[other] = counted
