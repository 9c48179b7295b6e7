"""A crowd: profiles drawn evenly from a network or a table, made ready once for many queries."""

import threading
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gossipknn.core.limits import MAX_SAMPLE_PROFILES
from gossipknn.core.ratings import Ratings, offsets_of
from gossipknn.core.settings import Settings
from gossipknn.recommend.blend import Caution, Matrix
from gossipknn.recommend.scale import Floats, Scales, usual_scale
from gossipknn.recommend.tuning import choose_caution, loved_shares


class Crowd:
    def __init__(self, ratings: Ratings) -> None:
        ratings = ratings.without_unrated_items()
        self.usual = usual_scale(ratings)
        self.items = list(ratings.items)
        self.film_of = {item: film for film, item in enumerate(self.items)}
        self.row_of = {user: row for row, user in enumerate(ratings.users)}
        levels = Scales.of(ratings, self.usual).levels(ratings)
        self.levels = matrix_of(levels, ratings.columns, ratings.lengths, len(self.items))
        self.loved = loved_shares(self.levels)
        self.known_caution: Caution | None = None  # A node fills it, so that no query need wait.
        self._choosing = threading.Lock()

    @property
    def caution(self) -> Caution:
        with self._choosing:
            self.known_caution = self.known_caution or self.choose_caution()
            return self.known_caution

    def choose_caution(self) -> Caution:
        return choose_caution(self.levels, self.row_of, self.items)


# Each entry goes with its key, so nobody who was erased from a sample or a table lives on here.
_crowds: WeakKeyDictionary[Ratings, Crowd] = WeakKeyDictionary()
_samples: WeakKeyDictionary[Ratings, dict[tuple[int, int], Ratings]] = WeakKeyDictionary()


def crowd_of(sample: Ratings) -> Crowd:
    return _crowds.get(sample) or _crowds.setdefault(sample, Crowd(sample))


def draw_sample(ratings: Ratings, settings: Settings, seed: int = 0) -> Ratings:
    """What a host would gather from a network of these people. Asked again, it is the same one."""
    drawn, key = _samples.setdefault(ratings, {}), (settings.sample_ratings, seed)
    if key not in drawn:
        lengths = ratings.lengths
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(lengths))[
            :MAX_SAMPLE_PROFILES
        ]
        count = np.searchsorted(offsets_of(lengths[rows]), settings.sample_ratings)
        drawn[key] = ratings.take(np.sort(rows[:count]))
    return drawn[key]


def matrix_of(
    levels: Floats, films: NDArray[np.int32], lengths: NDArray[np.int64], width: int
) -> Matrix:
    offsets = np.append(0, lengths).cumsum(dtype=np.int32)
    return csr_array((levels, films, offsets), (len(lengths), width))
