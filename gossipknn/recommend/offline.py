"""What a settled peer would hold, taken from a whole rating table with no gossip."""

import numpy as np

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.errors import InputError
from gossipknn.graph.exact import nearest


def neighborhood_in(ratings: Ratings, user: str, settings: Settings, seed: int = 0) -> Neighborhood:
    """A user's exact neighbors, with others drawn at random as the visitors."""
    if user not in ratings.users:
        raise InputError(f"there is no user {user!r} in the ratings")
    row, count = ratings.users.index(user), len(ratings.users)
    [found], [similarities] = nearest(ratings, np.array([row]), settings.k, settings.metric)
    neighbors = found[found >= 0]
    others = np.setdiff1d(np.arange(count), [row, *neighbors])
    visitors = np.random.default_rng(seed).permutation(others)[: settings.visitors]
    return Neighborhood(
        ratings.take([row, *neighbors, *visitors]),
        np.array([1, *similarities[found >= 0], *np.zeros(len(visitors))], np.float32),
        len(neighbors),
    )
