"""The graph as a step of a scikit-learn pipeline."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gossipknn.data.matrix import Matrix
from gossipknn.graph.graph import distances_of
from gossipknn.learn.estimator import NeighborEstimator, check_choice, check_count

_ROUNDING = 1e-4  # In 32 bits, a row's cosine with itself is not quite 1.


class NeighborTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborEstimator):
    """Turns rows into a sparse graph of their nearest training rows, for `metric="precomputed"`.

    As with `KNeighborsTransformer`, a training row is its own neighbor, and `mode="distance"`
    stores one entry more than `n_neighbors` to make up for it.
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        mode: Literal["distance", "connectivity"] = "distance",
        metric: Any = "euclidean",
        p: float = 2,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.metric = metric
        self.p = p

    def fit(self, X: Any, y: object = None) -> Self:
        check_count("n_neighbors", self.n_neighbors)
        check_choice("mode", self.mode, "distance", "connectivity")
        self._rows = self._training_rows(X)
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: Any) -> Any:
        """A CSR matrix with a column for each training row, each of its rows nearest first."""
        with_distances = self.mode == "distance"
        queries = self._queries(X)
        indices, similarities = self._nearest(queries, self.n_neighbors + with_distances)
        distances = distances_of(similarities, self.effective_metric_)
        astray = np.flatnonzero(distances[:, 0] > _ROUNDING)
        if len(astray) and _are_equal(queries, self._rows):
            _put_own_first(astray, indices, distances)
        values = distances.ravel() if with_distances else np.ones(distances.size)
        count, width = indices.shape
        offsets = np.arange(count + 1) * width
        return csr_matrix((values, indices.ravel(), offsets), (count, self.n_samples_fit_))


def _are_equal(one: Matrix, other: Matrix) -> bool:
    return one.shape == other.shape and not (csr_matrix(one) != csr_matrix(other)).nnz


def _put_own_first(rows: NDArray[Any], indices: NDArray[Any], distances: NDArray[Any]) -> None:
    """By cosine an empty row is not even like itself, and yet it is its own nearest, at 0."""
    for row in rows:
        others = np.flatnonzero(indices[row] != row)[: indices.shape[1] - 1]
        indices[row], distances[row] = [row, *indices[row, others]], [0, *distances[row, others]]
