"""Recommenders that see every rating, to compare with."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.evaluation.exam import LIST_LENGTH, Answer, Asked, Exam, Method
from gossipknn.evaluation.gossip import answer_from
from gossipknn.graph.exact import nearest
from gossipknn.recommend.advice import Advice
from gossipknn.recommend.blend import Blend
from gossipknn.recommend.matrix import Matrix
from gossipknn.recommend.panel import Panel
from gossipknn.recommend.scale import MIDDLE, Floats, Scales
from gossipknn.recommend.stars import Stars

VOTE_KS = (5, 10, 20, 35, 50, 75, 100, 150, 250, 500, 1000)
EASE_PENALTIES = tuple(2**power for power in range(17))
ALS_CHOICES = {
    "factors": (8, 16, 32, 64, 128, 256),
    "regularization": (1, 3, 10, 30, 100, 300),
    "alpha": (1, 2, 4, 8, 16, 32, 64),
}
_USUAL_DEPTH = 250  # Tuning seldom tries a greater k, and the search takes longer with each.

_Neighbors = dict[int, tuple[NDArray[Any], NDArray[Any]]]  # By row: rows, and similarities.


class Central:
    """Each method is fitted to an exam's training ratings, and answers for its users."""

    def __init__(self, exam: Exam) -> None:
        self._exam, self._train = exam, exam.train
        train, (low, high) = exam.train, exam.scale
        relevant = train.columns[train.values >= exam.relevant_from]
        # Scores are kept in this order, so that the first of equal ones is the most liked.
        likes = np.bincount(relevant, minlength=len(train.items))
        self._by_likes = np.argsort(-likes, kind="stable")
        self._place_of = np.argsort(self._by_likes).astype(np.int32)
        self._column_of = {item: column for column, item in enumerate(train.items)}
        self._places = self._place_of[train.columns]
        self._levels = self._matrix(
            np.clip((train.values - low) / (high - low), 0, 1)
            if train.has_stars
            else Scales.of(train).levels(train)
        )
        self._stars = Stars(Blend(self._levels))
        self._depth = 0
        self._found: _Neighbors = {}

    def ours(self) -> Method:
        """Our own recommender, with everybody in view."""
        train = self._train
        panel = Panel(Neighborhood(train, np.zeros(len(train.users), np.float32), 0, sample=train))
        return lambda row, asked: answer_from(Advice(panel, row), asked, train, self._column_of)

    def popular(self) -> Method:
        """The most liked films, with stars from user and film biases alone."""
        no_scores, nobody = np.zeros(len(self._by_likes), np.float32), np.zeros(0, np.intp)
        return lambda row, asked: Answer(
            self._best(row, no_scores), self._predict(row, asked, nobody)
        )

    def vote(self, k: int) -> Method:
        """The sum of similarity times rating over the k nearest users by cosine."""
        train, nearest_to = self._train, self._nearest(k)
        ratings = self._matrix(train.values) if train.has_stars else self._levels

        def answer(row: int, asked: Asked) -> Answer:
            found, similarities = (each[:k] for each in nearest_to[row])
            voters, say = found[found >= 0], np.zeros(len(ratings), np.float32)
            say[voters] = similarities[found >= 0]
            return Answer(self._best(row, ratings.per_film(say)), self._predict(row, asked, voters))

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
        if len(gram) == levels.width:
            products, diagonal = levels.take(rows).per_profile(inverse), inverse.diagonal()
        else:  # XP = inv(XX' + penalty I) X
            products = levels.per_film(inverse).T
            explained = np.bincount(
                levels.films, levels.values * products[levels.rows, levels.films], levels.width
            )
            products, diagonal = products[rows], (1 - explained) / penalty
        products /= -diagonal
        scores = dict(zip(rows, products, strict=True))
        return lambda row, _: Answer(self._best(row, scores[row]), None)

    def als(self, factors: int, regularization: float, alpha: float) -> Method:
        """`implicit`'s, which takes a rating as a like, with a confidence of 1 + alpha x level."""
        from implicit.cpu.als import AlternatingLeastSquares

        likes = self._levels.to_scipy()
        likes.data[likes.data < MIDDLE] = 0
        likes.eliminate_zeros()
        likes.data = 1 + alpha * likes.data
        with threadpool_limits(1, "blas"):  # As its makers advise.
            model = AlternatingLeastSquares(factors, regularization, random_state=0)
            model.fit(csr_matrix(likes), show_progress=False)
        users, items = model.user_factors, model.item_factors
        return lambda row, _: Answer(self._best(row, items @ users[row]), None)

    @cached_property
    def _gram(self) -> Any:
        """X'X or XX', whichever is the smaller to invert."""
        levels = self._levels.to_scipy()
        tall = levels if levels.shape[0] >= levels.shape[1] else levels.T
        return (tall.T @ tall).toarray()

    def _nearest(self, k: int) -> _Neighbors:
        """At least k for each user, best first, so that one search serves many k."""
        if k > self._depth:
            self._depth = _USUAL_DEPTH if k <= _USUAL_DEPTH else max(k, *VOTE_KS)
            rows, depth = self._exam.rows, min(self._depth, len(self._train.users))
            found = nearest(self._train, np.array(rows), depth, "cosine")
            self._found = dict(zip(rows, zip(*found, strict=True), strict=True))
        return self._found

    @cached_property
    def _known_to(self) -> dict[int, NDArray[Any]]:
        """The places of what each user has rated or seen."""
        train, known = self._train, {}
        for row in self._exam.rows:
            seen = map(self._column_of.get, train.seen.get(train.users[row], ()))
            places = self._place_of[[column for column in seen if column is not None]]
            known[row] = np.append(self._levels.profile(row)[0], places)
        return known

    def _matrix(self, values: NDArray[Any]) -> Matrix:
        train = self._train
        return Matrix(train.offsets, self._places, values.astype(np.float32), len(train.items))

    def _best(self, row: int, scores: NDArray[Any]) -> NDArray[Any]:
        """Ties go to the most liked, so that no method is lost on a user with no ratings."""
        best: list[np.intp] = []
        scores = scores.copy()
        scores[self._known_to[row]] = -np.inf
        while len(best) < LIST_LENGTH and scores[place := scores.argmax()] > -np.inf:
            best.append(place)
            scores[place] = -np.inf
        return self._by_likes[best]

    def _predict(self, row: int, asked: Asked, advisers: NDArray[Any]) -> Floats | None:
        if asked is None:
            return None
        low, high = self._exam.scale
        levels = self._stars.predict(row, advisers)[self._place_of[asked]]
        return np.asarray(low + (high - low) * levels.clip(0, 1))
