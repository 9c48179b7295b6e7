"""What settled peers would have in view, taken from a whole rating table with no gossip."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.errors import InputError
from gossipknn.graph.exact import nearest
from gossipknn.recommend.asking import Audience
from gossipknn.recommend.crowd import draw_sample
from gossipknn.recommend.scale import sums_by_row


class Settled:
    """Some users' exact neighbors, with visitors and a sample drawn at random."""

    def __init__(
        self, ratings: Ratings, rows: Sequence[int], settings: Settings, seed: int = 0
    ) -> None:
        self._ratings = replace(ratings, timestamps=None)  # As no peer holds them.
        self._visitors, self._seed = settings.visitors, seed
        self._sample = draw_sample(ratings, settings, seed)
        found = nearest(ratings, np.array(rows, np.int64), settings.k, settings.metric)
        self._nearest = dict(zip(rows, zip(*found, strict=True), strict=True))

    def neighborhood(self, row: int) -> Neighborhood:
        ratings, (found, similarities) = self._ratings, self._nearest[row]
        known, count = np.append(row, found[found >= 0]), len(ratings.users)
        rng = np.random.default_rng([self._seed, row])
        drawn = rng.choice(count, min(count, len(known) + self._visitors), replace=False)
        visitors = drawn[(drawn[:, None] != known).all(axis=1)][: self._visitors]
        return Neighborhood(
            ratings.take(np.append(known, visitors)),
            np.concatenate([[1], similarities[found >= 0], 0 * visitors]).astype(np.float32),
            len(known) - 1,
            frozenset(ratings.seen.get(ratings.users[row], ())),
            self._sample,
        )


def neighborhood_in(ratings: Ratings, user: str, settings: Settings, seed: int = 0) -> Neighborhood:
    if user not in ratings.users:
        raise InputError(f"there is no user {user!r} in the ratings")
    row = ratings.users.index(user)
    return Settled(ratings, [row], settings, seed).neighborhood(row)


def audience_in(ratings: Ratings, settings: Settings) -> Audience:
    return Audience(draw_sample(ratings, settings), partial(_raters_of, ratings))


def _raters_of(ratings: Ratings, items: Sequence[str], most: int) -> Ratings:
    wanted = set(items)
    is_wanted = np.array([item in wanted for item in ratings.items], np.bool_)
    shared = sums_by_row(ratings.offsets, is_wanted[ratings.columns])
    rows = np.random.default_rng(0).permutation(np.flatnonzero(shared >= bool(items)))
    return ratings.take(rows[np.argsort(-shared[rows], kind="stable")[:most]])
