"""Recommenders that see every rating, to compare with."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gossipknn.evaluation.exam import LIST_LENGTH, Answer, Asked, Exam, Method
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
        relevant = exam.train.columns[exam.train.values >= exam.relevant_from]
        # Scores are kept in this order, so that the first of equal ones is the most liked.
        likes = np.bincount(relevant, minlength=len(exam.train.items))
        self._by_likes = np.argsort(-likes, kind="stable")
        self._places = np.argsort(self._by_likes).astype(np.int32)[exam.train.columns]
        self._levels = self._matrix(self._table.levels)

    def popular(self) -> Method:
        """The most liked films, with stars from user and film biases alone."""
        no_scores, nobody = np.zeros(len(self._by_likes), np.float32), np.zeros(0, np.intp)
        return lambda row, asked: Answer(
            self._best(row, no_scores), self._predict(row, asked, nobody)
        )

    def vote(self, k: int) -> Method:
        """The sum of similarity times rating over the k nearest users by cosine."""
        ratings = self._matrix(self._train.values)

        def answer(row: int, asked: Asked) -> Answer:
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
    def _stars(self) -> Stars:
        return Stars(self._table)

    @cached_property
    def _gram(self) -> Any:
        """X'X or XX', whichever is the smaller to invert."""
        tall = self._levels if self._levels.shape[0] >= self._levels.shape[1] else self._levels.T
        return (tall.T @ tall).toarray()

    @cached_property
    def _nearest(self) -> dict[int, tuple[NDArray[Any], NDArray[Any]]]:
        rows, k = self._exam.rows, min(VOTE_KS[-1], len(self._train.users))
        found, similarities = nearest(self._train, np.array(rows), k, "cosine")
        return dict(zip(rows, zip(found, similarities, strict=True), strict=True))

    def _matrix(self, values: NDArray[Any]) -> Any:
        train, shape = self._train, (len(self._train.users), len(self._train.items))
        return csr_array((values.astype(np.float32), self._places, train.offsets), shape)

    def _best(self, row: int, scores: NDArray[Any]) -> NDArray[Any]:
        """Ties go to the most liked, so that no method is lost on a user with no ratings."""
        scores, best = scores.copy(), []
        scores[rated := self._places[self._table.span(row)]] = -np.inf
        for _ in range(min(LIST_LENGTH, len(scores) - len(rated))):
            best.append(scores.argmax())
            scores[best[-1]] = -np.inf
        return self._by_likes[best]

    def _predict(self, row: int, asked: Asked, advisers: NDArray[Any]) -> Floats | None:
        if asked is None:
            return None
        return self._stars.predict(row, self._table.films_at(asked), advisers.astype(np.intp))
