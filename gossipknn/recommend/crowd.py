"""A crowd: profiles drawn evenly from a network or a table, made ready once for many queries."""

import threading
from collections.abc import Sequence
from itertools import repeat
from weakref import WeakKeyDictionary

import numpy as np

from gossipknn.core.limits import MAX_SAMPLE_PROFILES
from gossipknn.core.ratings import Ratings, offsets_of
from gossipknn.core.settings import Settings
from gossipknn.recommend.blend import Caution, tally
from gossipknn.recommend.matrix import Films, Matrix
from gossipknn.recommend.scale import Scales, usual_scale
from gossipknn.recommend.tuning import choose_caution, loved_shares

UNKNOWN = -1  # In place of a film that nobody has rated.
_NOT_LOOKED_UP = -2


class Crowd:
    def __init__(self, ratings: Ratings) -> None:
        ratings = ratings.without_unrated_items()
        self.usual = usual_scale(ratings)
        self.items = list(ratings.items)
        self.film_of = {item: film for film, item in enumerate(self.items)}
        self.row_of = {user: row for row, user in enumerate(ratings.users)}
        levels = Scales.of(ratings, self.usual).levels(ratings)
        self.levels = Matrix(ratings.offsets, ratings.columns, levels, len(self.items))
        self.tally, self.loved = tally(self.levels), loved_shares(self.levels)
        self.known_caution: Caution | None = None  # A node fills it, so that no query need wait.
        self._choosing = threading.Lock()
        self._looked_up: tuple[Sequence[str], Films] = (), np.zeros(0, np.int32)

    def films_of(self, ratings: Ratings) -> Films:
        """For each rating. What was looked up is kept, as one table's queries share its items."""
        items, film_by_column = self._looked_up
        width = ratings.columns.max(initial=0) + 1
        if items is not ratings.items or len(film_by_column) < width:
            items, film_by_column = ratings.items, np.full(2 * width, _NOT_LOOKED_UP, np.int32)
            self._looked_up = items, film_by_column
        films = film_by_column.take(ratings.columns)
        if (is_missing := films == _NOT_LOOKED_UP).any():
            columns = np.flatnonzero(np.bincount(ratings.columns[is_missing]) > 0)
            names = map(items.__getitem__, columns.tolist())
            film_by_column[columns] = np.fromiter(
                map(self.film_of.get, names, repeat(UNKNOWN)), np.int32
            )
            films = film_by_column.take(ratings.columns)
        return films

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
