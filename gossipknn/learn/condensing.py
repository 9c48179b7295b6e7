"""Hart's condensed nearest neighbors: a row is kept only if those kept so far misclassify it."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing, check_random_state, indexable

from gossipknn.graph.best import Found
from gossipknn.graph.matrix import Matrix, search
from gossipknn.learn.estimator import NeighborEstimator

Rows = NDArray[np.intp]

# Rows that share one search of the prototypes. Ranking them among themselves costs the cube of it.
_BLOCK = 256


def condense(
    X: Any, y: Any, *, metric: str = "euclidean", random_state: Any = 0
) -> tuple[Any, Any]:
    """Prototypes and their labels, from which 1-NN classifies every row of `X` as `y` does."""
    return Condenser(metric=metric, random_state=random_state).fit_resample(X, y)


class Condenser(NeighborEstimator):
    """`condense` as a step of an imbalanced-learn pipeline. `sample_indices_` are the rows kept."""

    def __init__(self, *, metric: str = "euclidean", random_state: Any = 0) -> None:
        self.metric = metric
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        _, labels = self._learn_labeled_rows(X, y)
        order = check_random_state(self.random_state).permutation(len(labels))
        kept = order[np.unique(labels[order], return_index=True)[1]]  # One of each class.
        while True:
            guesses = labels[kept[self._nearest_kept(kept, self._rows).indices[:, 0]]]
            guesses[kept] = labels[kept]  # An equal row of another class cannot be mended.
            wrong = order[(guesses != labels)[order]]
            if not len(wrong):
                break
            for first in range(0, len(wrong), _BLOCK):
                kept = np.append(kept, self._needed(wrong[first : first + _BLOCK], kept, labels))
        self.sample_indices_: Rows = kept
        del self._rows  # Or a saved pipeline would hold all that it was meant to shed.
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        kept = self.fit(X, y).sample_indices_
        X, y = indexable(X, y)
        return _safe_indexing(X, kept), _safe_indexing(y, kept)

    def _needed(self, block: Rows, kept: Rows, labels: Rows) -> Rows:
        """The rows of a block that are misclassified in their turn, each a prototype from then."""
        found = self._nearest_kept(kept, self._rows[block])
        wrong = np.flatnonzero(labels[kept[found.indices[:, 0]]] != labels[block])
        block, best = block[wrong], found.similarities[wrong, 0]
        if len(block) < 2:
            return block
        among = search(self._rows[block], None, len(block) - 1, self.effective_metric_, unlike=True)
        needed = np.ones(len(block), bool)
        for turn, (others, similarities) in enumerate(zip(*among, strict=True)):
            if needed[turn]:
                won = (others > turn) & (similarities > best[others])
                best[others[won]] = similarities[won]
                needed[others[won]] = labels[block[others[won]]] != labels[block[turn]]
        return block[needed]

    def _nearest_kept(self, kept: Rows, queries: Matrix) -> Found:
        return search(self._rows[kept], queries, 1, self.effective_metric_, unlike=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
