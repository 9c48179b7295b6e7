"""Hart's condensed nearest neighbors: a row is kept only if those kept so far misclassify it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing, check_random_state, indexable

from gossipknn.compute.compiling import kernel
from gossipknn.core.measures.built_in import Metric
from gossipknn.data.matrix import Matrix
from gossipknn.graph.best import Found
from gossipknn.graph.matrix import search
from gossipknn.learn.estimator import NeighborEstimator

Rows = NDArray[np.intp]

# A block of rows shares one search of the new prototypes, so it grows with their number. Ranking
# its rows among themselves costs the cube of its size, so it stops growing.
_SMALLEST_BLOCK, _LARGEST_BLOCK = 64, 256


def condense(
    X: Any, y: Any, *, metric: Any = "euclidean", p: float = 2, random_state: Any = 0
) -> tuple[Any, Any]:
    """Prototypes and their labels, from which 1-NN classifies every row of `X` as `y` does."""
    return Condenser(metric=metric, p=p, random_state=random_state).fit_resample(X, y)


class Condenser(NeighborEstimator):
    """`condense` as a step of an imbalanced-learn pipeline. `sample_indices_` are the rows kept."""

    def __init__(self, *, metric: Any = "euclidean", p: float = 2, random_state: Any = 0) -> None:
        self.metric = metric
        self.p = p
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        rows, _, labels = self._labeled_rows(X, y)
        order = check_random_state(self.random_state).permutation(len(labels))
        self.sample_indices_ = _Condensing(rows, labels, self.effective_metric_).prototypes(order)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        kept = self.fit(X, y).sample_indices_
        X, y = indexable(X, y)
        return _safe_indexing(X, kept), _safe_indexing(y, kept)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class _Guesses(NamedTuple):
    """For some rows, the nearest prototype so far."""

    labels: Rows
    similarities: NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class _Condensing:
    rows: Matrix
    labels: Rows
    metric: Metric

    def prototypes(self, order: Rows) -> Rows:
        """Pass over the rows in this order until none is misclassified."""
        guesses = _Guesses(np.full(len(order), -1), np.full(len(order), -np.inf))
        passes = []
        added = order[np.unique(self.labels[order], return_index=True)[1]]  # One of each class.
        while len(added):
            passes.append(added)
            self._reconsider(guesses, self.rows, added)
            # A prototype is done with, even if an equal row of another class came before it.
            guesses.labels[added], guesses.similarities[added] = self.labels[added], np.inf
            wrong = order[(guesses.labels != self.labels)[order]]
            added = wrong[:0]
            while len(wrong):
                size = min(max(len(added), _SMALLEST_BLOCK), _LARGEST_BLOCK)
                block, wrong = wrong[:size], wrong[size:]
                latest = _Guesses(guesses.labels[block], guesses.similarities[block])
                self._reconsider(latest, self.rows[block], added)
                added = np.append(added, self._needed(block, latest))
        return np.concatenate(passes)

    def _reconsider(self, guesses: _Guesses, queries: Matrix, added: Rows) -> None:
        """Only prototypes added since a guess was made can change it."""
        if len(added):
            indices, similarities = search(self.rows[added], queries, 1, self.metric, unlike=True)
            won = similarities[:, 0] > guesses.similarities
            guesses.labels[won] = self.labels[added[indices[won, 0]]]
            guesses.similarities[won] = similarities[won, 0]

    def _needed(self, block: Rows, guesses: _Guesses) -> Rows:
        """The rows of a block that are misclassified in their turn, each a prototype from then."""
        wrong = np.flatnonzero(guesses.labels != self.labels[block])
        block, best = block[wrong], guesses.similarities[wrong]
        if len(block) < 2:
            return block
        among = search(self.rows[block], None, len(block) - 1, self.metric, unlike=True)
        needed = np.ones(len(block), bool)
        _take_turns(among, self.labels[block], best, needed)
        return block[needed]


@kernel
def _take_turns(
    among: Found, labels: Rows, best: NDArray[np.float64], needed: NDArray[np.bool_]
) -> None:
    for turn in range(len(labels)):
        for at in range(among.indices.shape[1] if needed[turn] else 0):
            other, similarity = among.indices[turn, at], among.similarities[turn, at]
            if other > turn and similarity > best[other]:
                best[other], needed[other] = similarity, labels[other] != labels[turn]
