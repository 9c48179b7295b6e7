"""What the estimators share: checking their arguments, and searching the training rows."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gossipknn.core.settings import Settings
from gossipknn.data.matrix import Matrix, checked_matrix
from gossipknn.errors import InputError
from gossipknn.graph.best import Found
from gossipknn.graph.matrix import search

_MINKOWSKI: dict[float, str] = {1: "manhattan", 2: "euclidean"}
_OTHER_NAMES = {"l1": "manhattan", "cityblock": "manhattan", "l2": "euclidean"}


class NeighborEstimator(BaseEstimator):
    metric: Any  # Whatever `Settings` takes, or scikit-learn's name for it.
    p: float
    _rows: Matrix

    def _training_rows(self, X: Any) -> Matrix:
        return self._accept(validate_data(self, X, accept_sparse="csr"))

    def _labeled_rows(self, X: Any, y: Any) -> tuple[Matrix, NDArray[Any], NDArray[np.intp]]:
        """The rows, the classes, and the place of each row's class among them."""
        X, y = validate_data(self, X, y, accept_sparse="csr")
        check_classification_targets(y)
        return self._accept(X), *np.unique(y, return_inverse=True)

    def _accept(self, X: Any) -> Matrix:
        self.effective_metric_ = Settings(metric=self._measure()).metric
        self.n_samples_fit_: int = X.shape[0]
        return checked_matrix(X)

    def _measure(self) -> Any:
        if self.metric != "minkowski":
            return _OTHER_NAMES.get(str(self.metric), self.metric)
        check_choice("p", self.p, *_MINKOWSKI)
        return _MINKOWSKI[self.p]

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


def check_choice(name: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}: it must be {' or '.join(map(repr, choices))}")
