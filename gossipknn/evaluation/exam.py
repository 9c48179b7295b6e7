"""Marks for a recommender, from held-out ratings."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from math import log2
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.cores import in_shares
from gossipknn.core.ratings import Ratings
from gossipknn.errors import InputError
from gossipknn.evaluation.splits import Split
from gossipknn.recommend.scale import LOVED, Floats, Scale
from gossipknn.recommend.tuning import FAMOUS

LIST_LENGTH = 10
_ANSWER_WEIGHT = 1_000  # In the small jobs that `in_shares` counts.
_LEAST_COUNT = 1e-30  # Any use at all is a hit.
_DISCOUNTS = [1 / log2(place + 2) for place in range(LIST_LENGTH)]


class Answer(NamedTuple):
    best: NDArray[Any]  # Columns of at most LIST_LENGTH items, best first.
    stars: Floats | None  # One for each item asked about.


# Given a user's row, and the columns whose ratings are to be predicted, if any are. It is called
# from several threads, and gives None for a user who is not there to ask.
Asked = NDArray[np.int32] | None
Method = Callable[[int, Asked], Answer | None]


@dataclass(frozen=True, slots=True)
class Marks:
    ndcg: float
    recall: float
    coverage: float
    rmse: float | None
    top100_share: float  # Of the places in the lists, how many the most rated items take.
    ndcg_few: float | None  # Of the users with at most `Exam.few` training ratings.
    answered: float  # The share of the users who were there. The other marks are of these alone.


class _HeldOut(NamedTuple):
    columns: NDArray[np.int32]
    ratings: Floats
    relevant: set[int]  # Columns.


class Exam:
    """The same questions for every method, about a sample of the users with held-out ratings."""

    def __init__(self, split: Split, most_users: int, seed: int) -> None:
        self.train, self.test = split.train, split.test
        self.scale = low, high = scale_of(self.train)
        self.relevant_from = low + LOVED * (high - low) if self.train.has_stars else _LEAST_COUNT
        tested = np.flatnonzero(self.test.lengths)
        self.rows: list[int] = np.random.default_rng(seed).permutation(tested)[:most_users].tolist()
        self._held_out = {row: self._held_out_of(row) for row in self.rows}
        if not any(each.relevant for each in self._held_out.values()):
            raise InputError(
                f"no held-out rating is {self.relevant_from:.3g} or more, so there is nothing for "
                "a recommender to find: evaluate on more ratings, or hold out more of them"
            )
        lengths = self.train.lengths
        self.few = int(np.quantile(lengths[self.rows], 0.25, method="lower"))
        self._has_few = lengths <= self.few
        raters = np.bincount(self.train.columns, minlength=len(self.train.items))
        self._famous = np.argsort(-raters, kind="stable")[:FAMOUS]

    def ndcg_of(self, method: Method) -> float:
        return self.mark(method, with_stars=False).ndcg

    def mark(self, method: Method, *, with_stars: bool = True) -> Marks:
        with_stars = with_stars and self.test.has_stars

        def ask(share: slice) -> list[Answer | None]:
            return [
                method(row, self._held_out[row].columns if with_stars else None)
                for row in self.rows[share]
            ]

        answers = chain.from_iterable(in_shares(ask, len(self.rows), _ANSWER_WEIGHT))
        given = {row: answer for row, answer in zip(self.rows, answers, strict=True) if answer}
        gains, recalls, errors = {}, [], []
        for row, (best, stars) in given.items():
            _, ratings, relevant = self._held_out[row]
            if stars is not None:
                errors.append(stars - ratings)
            if relevant:
                hits = [
                    _DISCOUNTS[at] for at, column in enumerate(best.tolist()) if column in relevant
                ]
                gains[row] = sum(hits) / sum(_DISCOUNTS[: len(relevant)])
                recalls.append(len(hits) / len(relevant))
        places = [column for answer in given.values() for column in answer.best.tolist()]
        of_few = [gain for row, gain in gains.items() if self._has_few[row]]
        return Marks(
            ndcg=_mean([*gains.values()]),
            recall=_mean(recalls),
            coverage=len(set(places)) / len(self.train.items),
            rmse=_mean(np.concatenate(errors) ** 2) ** 0.5 if errors else None,
            top100_share=_mean(np.isin(places, self._famous)),
            ndcg_few=_mean(of_few) if of_few else None,
            answered=len(given) / len(self.rows),
        )

    def _held_out_of(self, row: int) -> _HeldOut:
        span = slice(*self.test.offsets[row : row + 2])
        columns, ratings = self.test.columns[span], self.test.values[span]
        return _HeldOut(columns, ratings, set(columns[ratings >= self.relevant_from].tolist()))


def scale_of(ratings: Ratings) -> Scale:
    """One for a whole table, so that what counts as a hit owes nothing to our own recommender."""
    starts = ratings.offsets[:-1][ratings.lengths > 0]
    odd_ones = len(starts) // 20  # Or one user who rates up to 100 would make every film a miss.
    low = float(np.sort(np.minimum.reduceat(ratings.values, starts))[odd_ones])
    high = float(np.sort(np.maximum.reduceat(ratings.values, starts))[-1 - odd_ones])
    low = min(low, high / 5)  # Among people who gave only 4 and 5 stars, 4 is still not the worst.
    return Scale(low if low < high else high - 1, high)


def _mean(values: Any) -> float:
    return float(np.mean(values, dtype=np.float64)) if len(values) else 0.0
