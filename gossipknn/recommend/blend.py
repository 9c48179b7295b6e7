"""Which films suit a person: those of the blend of other profiles that is most like their own.

A vote counts ten near-identical neighbors ten times, and hears only those who are alike overall.
A ridge regression shares one weight among the ten, and finds the stranger who explains the rest.
"""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gossipknn.recommend.scale import Floats

Matrix: TypeAlias = Any  # A csr_array of (profiles, films). A stored 0 is a rating.

_DOUBT = 3  # Added to a film's count of raters, so that one rater more or less is no great change.
_FAME_IN_MATCHING = 0.25  # Sharing a film counts for less, by this power of its raters.
_QUALITY = 0.4  # A film's score grows with this power of its mean level.
# Added to each profile's squared length, as a share of the mean. At 0, a stranger with a single
# rating would speak as loudly as a neighbor with a hundred.
_SOFTENING = 0.5
_TOLERANCE, _MOST_STEPS = 0.04, 50  # A closer solution gives no better lists.


class Caution(NamedTuple):
    """How far a person's own ratings are trusted, against what is popular."""

    penalty: float  # Of the ridge. Less follows the person closely; more tends toward a plain vote.
    discount: float  # A film's score is divided by this power of its raters.
    popularity: float  # This multiple of the share of people who love it is added.

    def varied(self) -> "Caution":
        return Caution(self.penalty * 0.7, self.discount + 0.1, 0)


class Blend:
    """Works for several people at once: each is a column of `wants`, and of the results."""

    def __init__(self, levels: Matrix) -> None:
        self.levels, self.levels_by_film = levels, levels.T
        self.rated_by_film = filled(self.levels_by_film, np.ones_like(levels.data))
        everyone = np.ones(levels.shape[0], np.float32)
        self.raters: Floats = self.rated_by_film @ everyone
        self.totals: Floats = self.levels_by_film @ everyone
        self._rarity = (self.raters + _DOUBT) ** (-2 * _FAME_IN_MATCHING)
        self._masses = filled(levels, levels.data**2) @ self._rarity

    def weights(self, wants: Floats, rows: list[int], penalty: float) -> Floats:
        """How much each profile counts for the people in `rows`, who have no say for themselves."""
        typical = self._masses.mean() + np.float32(1e-9)
        lengths = np.sqrt((self._masses + _SOFTENING * typical) / (1 + _SOFTENING))
        scaling = np.repeat(1 / lengths[:, None], len(rows), axis=1)
        scaling[rows, range(len(rows))] = 0

        def likeness_to(profiles: Floats) -> Floats:
            likeness: Floats = scaling * (self.levels @ (self._rarity[:, None] * profiles))
            return likeness

        def system(weights: Floats) -> Floats:
            return likeness_to(self.levels_by_film @ (scaling * weights)) + penalty * weights

        # Their own profiles keep their lengths, so that a longer one outweighs what is popular.
        weights: Floats = scaling * _solve(system, likeness_to(wants / np.sqrt(typical)))
        return weights

    def scores(self, weights: Floats, loved: Floats, caution: Caution) -> Floats:
        """`loved` is the share of all people who love each film. At least, it breaks ties."""
        raters = self.raters + _DOUBT
        merit = ((self.totals + 0.6 * _DOUBT) / raters) ** _QUALITY * raters**-caution.discount
        scores: Floats = merit[:, None] * (self.levels_by_film @ weights)
        scores += ((caution.popularity + 1e-5) * loved)[:, None]
        return scores


def filled(pattern: Matrix, values: Floats) -> Matrix:
    """A matrix with other values in the same places. A new one would spend long on checks."""
    matrix = copy(pattern)
    matrix.data = values
    return matrix


def _solve(system: Callable[[Floats], Floats], targets: Floats) -> Floats:
    """Conjugate gradients, for every column at once, which scipy's cannot do.

    About four steps, of two passes over the ratings each, cost less than using a factorization.
    """
    solution, rest, direction = np.zeros_like(targets), targets.copy(), targets
    error = (rest * rest).sum(axis=0)
    enough, tiny = _TOLERANCE**2 * error, np.float32(1e-30)
    for _ in range(_MOST_STEPS):
        if (error <= enough).all():
            break
        effect = system(direction)
        step = error / ((direction * effect).sum(axis=0) + tiny)
        solution += step * direction
        rest -= step * effect
        before, error = error, (rest * rest).sum(axis=0)
        direction = rest + error / (before + tiny) * direction
    return solution
