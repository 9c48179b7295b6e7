"""Classification by a vote of the nearest training rows."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from gossipknn.errors import InputError
from gossipknn.graph.graph import distances_of
from gossipknn.learn.estimator import NeighborEstimator, check_choice, check_count


class NeighborClassifier(ClassifierMixin, NeighborEstimator):
    """Gives a row the class that most of its k nearest training rows have; in a tie, the first.

    With `weights="balanced"`, a vote counts 1 / (the size of its class), and with "distance",
    1 / its distance. `n_neighbors` is scikit-learn's name for `k`, and counts if it is given.

    With `k="auto"`, `k_` is the k up to `max_k` that does best in leave-one-out cross-validation.
    `validation_curve_[k - 1]` is the accuracy of each, balanced if the votes are.
    """

    def __init__(
        self,
        k: int | Literal["auto"] = 5,
        *,
        n_neighbors: int | Literal["auto"] | None = None,
        metric: Any = "euclidean",
        p: float = 2,
        weights: Literal["uniform", "distance", "balanced"] = "uniform",
        max_k: int = 50,
    ) -> None:
        self.k = k
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.p = p
        self.weights = weights
        self.max_k = max_k

    def fit(self, X: Any, y: Any) -> Self:
        check_choice("weights", self.weights, "uniform", "distance", "balanced")
        self._rows, self.classes_, self._labels = self._labeled_rows(X, y)
        sizes = np.bincount(self._labels)
        self._divisors = sizes if self.weights == "balanced" else np.ones_like(sizes)
        self.validation_curve_: NDArray[np.float64] | None = None
        name, k = ("k", self.k) if self.n_neighbors is None else ("n_neighbors", self.n_neighbors)
        if k == "auto":
            self.validation_curve_ = self._leave_one_out(check_count("max_k", self.max_k))
            self.k_ = int(self.validation_curve_.argmax()) + 1
        else:
            self.k_ = min(check_count(name, k, ", or 'auto'"), self.n_samples_fit_)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Each class's share of the votes, in the order of `classes_`."""
        voters, similarities = self._nearest(self._queries(X), self.k_)
        counts = np.zeros((len(voters), len(self.classes_)))
        ballots = np.arange(len(voters))[:, None], self._labels[voters]
        np.add.at(counts, ballots, self._weights_of(similarities))
        votes = counts / self._divisors
        shares: NDArray[np.float64] = votes / votes.sum(axis=1, keepdims=True)
        return shares

    def predict(self, X: Any) -> NDArray[Any]:
        winners: NDArray[np.intp] = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def _weights_of(self, similarities: NDArray[Any]) -> NDArray[np.float64]:
        """As in scikit-learn, where some neighbors are at distance 0, they alone count."""
        if self.weights != "distance":
            return np.ones(similarities.shape)
        distances = distances_of(similarities, self.effective_metric_)
        is_equal = distances == 0
        return np.where(is_equal[:, :1], is_equal, 1 / np.where(is_equal, 1, distances))

    def _leave_one_out(self, max_k: int) -> NDArray[np.float64]:
        """No row is its own neighbor in the graph, so one graph holds every fold of every k."""
        if self.n_samples_fit_ < 2:
            raise InputError("k='auto' cannot be validated on 1 sample: pass more, or a number")
        voters, similarities = self._nearest(None, max_k)
        ballots, weights = self._labels[voters].T.copy(), self._weights_of(similarities).T.copy()
        # Class sizes still count the row left out. If not, its class would win every even split.
        worth = 1 / self._divisors[self._labels]
        winners = _winners_as_k_grows(ballots, weights, self._divisors)
        return np.array([np.average(winner == self._labels, weights=worth) for winner in winners])


def _winners_as_k_grows(
    ballots: NDArray[np.intp], weights: NDArray[np.float64], divisors: NDArray[np.intp]
) -> Iterator[NDArray[np.intp]]:
    """`ballots[k - 1]` is the class of each row's k-th neighbor: only it can take the lead at k."""
    winner, most = ballots[0], np.zeros(ballots.shape[1])
    for k, newest in enumerate(ballots, 1):
        votes = np.einsum("kr,kr->r", ballots[:k] == newest, weights[:k]) / divisors[newest]
        leads = (votes > most) | ((votes == most) & (newest < winner))
        winner, most = np.where(leads, newest, winner), np.maximum(votes, most)
        yield winner
