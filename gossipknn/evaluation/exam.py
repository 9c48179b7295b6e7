"""Marks for a recommender, from held-out ratings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.errors import InputError
from gossipknn.evaluation.splits import Split
from gossipknn.recommend.scale import ROUNDING, Floats, Scale

LIST_LENGTH = 10
_RELEVANT = 0.75  # The top quarter of the scale: from 4 stars of 5, or 8 of 10.
_DISCOUNTS = 1 / np.log2(np.arange(LIST_LENGTH) + 2)


class Answer(NamedTuple):
    best: NDArray[Any]  # Columns of at most LIST_LENGTH items, best first.
    stars: Floats | None  # One for each item asked about.


# Given a user's row, and the columns whose ratings are to be predicted, if any are.
Asked = NDArray[np.int32] | None
Method = Callable[[int, Asked], Answer]


@dataclass(frozen=True, slots=True)
class Marks:
    ndcg: float
    recall: float
    coverage: float
    rmse: float | None


class Exam:
    """The same questions for every method, about a sample of the users with held-out ratings."""

    def __init__(self, split: Split, most_users: int, seed: int) -> None:
        self.train, self.test = split.train, split.test
        scale = Scale.of(self.train)
        self.relevant_from = scale.low + (_RELEVANT - ROUNDING) * (scale.high - scale.low)
        tested = np.flatnonzero(self.test.lengths)
        self.rows: list[int] = np.random.default_rng(seed).permutation(tested)[:most_users].tolist()
        if not (self.test.take(self.rows).values >= self.relevant_from).any():
            raise InputError(
                f"no held-out rating is {self.relevant_from:.3g} or more, so there is nothing for "
                "a recommender to find: evaluate on more ratings, or hold out more of them"
            )

    def ndcg_of(self, method: Method) -> float:
        return self.mark(method, with_stars=False).ndcg

    def mark(self, method: Method, *, with_stars: bool = True) -> Marks:
        gains, recalls, errors = [], [], []
        recommended: set[int] = set()
        for row in self.rows:
            span = slice(self.test.offsets[row], self.test.offsets[row + 1])
            columns, ratings = self.test.columns[span], self.test.values[span]
            best, stars = method(row, columns if with_stars and self.test.has_stars else None)
            recommended.update(best.tolist())
            if stars is not None:
                errors.append(stars - ratings)
            relevant = columns[ratings >= self.relevant_from]
            if len(relevant):
                hits = np.flatnonzero(np.isin(best, relevant))
                gains.append(_DISCOUNTS[hits].sum() / _DISCOUNTS[: len(relevant)].sum())
                recalls.append(len(hits) / len(relevant))
        return Marks(
            ndcg=float(np.mean(gains)),
            recall=float(np.mean(recalls)),
            coverage=len(recommended) / len(self.train.items),
            rmse=float(np.sqrt(np.mean(np.concatenate(errors) ** 2))) if errors else None,
        )
