"""The graph as a step of a scikit-learn pipeline."""

from typing import Any, Literal, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gossipknn.graph.graph import distances_of
from gossipknn.learn.estimator import NeighborEstimator, check_choice, check_count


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
        metric: str = "euclidean",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.metric = metric

    def fit(self, X: Any, y: object = None) -> Self:
        check_count("n_neighbors", self.n_neighbors)
        check_choice("mode", self.mode, "distance", "connectivity")
        self._rows = self._training_rows(X)
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: Any) -> Any:
        """A CSR matrix with a column for each training row, each of its rows nearest first."""
        with_distances = self.mode == "distance"
        indices, similarities = self._nearest(self._queries(X), self.n_neighbors + with_distances)
        distances = distances_of(similarities, self.effective_metric_).ravel()
        values = distances if with_distances else np.ones_like(distances)
        count, width = indices.shape
        offsets = np.arange(count + 1) * width
        return csr_matrix((values, indices.ravel(), offsets), (count, self.n_samples_fit_))
