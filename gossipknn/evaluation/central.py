"""Recommenders that see every rating, to compare with."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gossipknn.core.settings import Metric
from gossipknn.evaluation.exam import LIST_LENGTH, Answer, Exam, Method
from gossipknn.graph.exact import nearest
from gossipknn.recommend.scale import Floats
from gossipknn.recommend.stars import Stars
from gossipknn.recommend.table import Table

VOTE_KS = (5, 10, 20, 35, 50, 75, 100, 150, 250, 500, 1000)
EASE_PENALTIES = tuple(2**power for power in range(17))


class Central:
    """Each method is fitted to an exam's training ratings, and answers for its users."""

    def __init__(self, exam: Exam) -> None:
        self._exam, self._train = exam, exam.train
        self._table = Table(exam.train)
        self._levels, self._stars = self._matrix(self._table.levels), Stars(self._table)
        relevant = exam.train.columns[exam.train.values >= exam.relevant_from]
        self._likes = np.bincount(relevant, minlength=len(exam.train.items))

    def popular(self) -> Method:
        """The most liked films, with stars from user and film biases alone."""
        no_scores, nobody = np.zeros(len(self._likes)), np.zeros(0, np.intp)
        return lambda row, asked: Answer(
            self._best(row, no_scores), self._predict(row, asked, nobody)
        )

    def vote(self, k: int) -> Method:
        """The sum of similarity times rating over the k nearest users by cosine."""
        ratings = self._matrix(self._train.values)

        def answer(row: int, asked: NDArray[np.int32]) -> Answer:
            found, similarities = (each[:k] for each in self._nearest[row])
            scores = similarities[found >= 0] @ ratings[found[found >= 0]]
            return Answer(self._best(row, scores), self._predict(row, asked, found[found >= 0]))

        return answer

    @property
    def ease_bytes(self) -> int:
        """Roughly the most memory that `ease` takes."""
        users, items = len(self._train.users), len(self._train.items)
        return 16 * items * min(users, items)

    def ease(self, penalty: float) -> Method:
        """Steck's EASE (2019): with P = inv(X'X + penalty I), unrated films score -XP / diag P."""
        levels, rows, gram = self._levels, self._exam.rows, self._gram.copy(order="F")
        gram[np.diag_indices_from(gram)] += penalty
        inverse = scipy.linalg.inv(gram, overwrite_a=True, check_finite=False)
        if len(gram) == levels.shape[1]:
            products, diagonal = levels[rows] @ inverse, inverse.diagonal()
        else:  # XP = inv(XX' + penalty I) X
            products = inverse @ levels
            diagonal = (1 - (levels * products).sum(axis=0)) / penalty
            products = products[rows]
        products /= -diagonal
        scores = dict(zip(rows, products, strict=True))
        return lambda row, _: Answer(self._best(row, scores[row]), None)

    @cached_property
    def _gram(self) -> Any:
        """X'X or XX', whichever is the smaller to invert."""
        tall = self._levels if self._levels.shape[0] >= self._levels.shape[1] else self._levels.T
        return (tall.T @ tall).toarray()

    @cached_property
    def _nearest(self) -> dict[int, tuple[NDArray[Any], NDArray[Any]]]:
        rows, k = self._exam.rows, min(VOTE_KS[-1], len(self._train.users))
        found, similarities = nearest(self._train, np.array(rows), k, Metric.COSINE)
        return dict(zip(rows, zip(found, similarities, strict=True), strict=True))

    def _matrix(self, values: NDArray[Any]) -> Any:
        train, shape = self._train, (len(self._train.users), len(self._train.items))
        return csr_array((values.astype(np.float32), train.columns, train.offsets), shape)

    def _best(self, row: int, scores: NDArray[Any]) -> NDArray[Any]:
        """Ties go to the most liked, so that no method is lost on a user with no ratings."""
        rated = self._train.columns[self._table.span(row)]
        candidates = np.delete(np.arange(len(scores)), rated)
        if len(candidates) > LIST_LENGTH:
            least = np.partition(scores[candidates], -LIST_LENGTH)[-LIST_LENGTH]
            candidates = candidates[scores[candidates] >= least]
        return candidates[np.lexsort((-self._likes[candidates], -scores[candidates]))[:LIST_LENGTH]]

    def _predict(self, row: int, asked: NDArray[np.int32], advisers: NDArray[Any]) -> Floats:
        return self._stars.predict(row, self._table.films_at(asked), advisers.astype(np.intp))
