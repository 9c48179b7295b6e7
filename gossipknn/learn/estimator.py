"""What the estimators share: checking their arguments, and searching the training rows."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gossipknn.core.settings import Settings
from gossipknn.errors import InputError
from gossipknn.graph.best import Found
from gossipknn.graph.matrix import Matrix, checked_matrix, search


class NeighborEstimator(BaseEstimator):
    metric: str
    _rows: Matrix

    def _training_rows(self, X: Any) -> Matrix:
        return self._accept(validate_data(self, X, accept_sparse="csr"))

    def _labeled_rows(self, X: Any, y: Any) -> tuple[Matrix, NDArray[Any], NDArray[np.intp]]:
        """The rows, the classes, and the place of each row's class among them."""
        X, y = validate_data(self, X, y, accept_sparse="csr")
        check_classification_targets(y)
        return self._accept(X), *np.unique(y, return_inverse=True)

    def _accept(self, X: Any) -> Matrix:
        self.effective_metric_ = Settings().changed({"metric": self.metric}).metric
        self.n_samples_fit_: int = X.shape[0]
        return checked_matrix(X)

    def _queries(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", reset=False)

    def _nearest(self, queries: Matrix | None, k: int) -> Found:
        """The k nearest training rows, or all if there are fewer. None asks for each row's own."""
        others = self.n_samples_fit_ - (queries is None)
        return search(self._rows, queries, min(k, others), self.effective_metric_, unlike=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def check_count(name: str, value: object, otherwise: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} is {value!r}: it must be a whole number from 1 up{otherwise}")
    return int(value)


def check_choice(name: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}: it must be {' or '.join(map(repr, choices))}")
