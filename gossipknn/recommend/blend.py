"""Which films suit a person: those of the blend of other profiles that is most like their own.

A vote counts ten near-identical neighbors ten times, and hears only those who are alike overall.
A ridge regression shares one weight among the ten, and finds the stranger who explains the rest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gossipknn.recommend.matrix import Matrix
from gossipknn.recommend.ridge import solve
from gossipknn.recommend.scale import LIKED, Floats

_DOUBT = 3  # Added to a film's count of raters, so that one rater more or less is no great change.
_FAME_IN_MATCHING = 0.25  # Sharing a film counts for less, by this power of its raters.
_QUALITY = 0.4  # A film's score grows with this power of its mean level.
# Added to each profile's squared length, as a share of the mean. At 0, a stranger with a single
# rating would speak as loudly as a neighbor with a hundred.
_SOFTENING = 0.5


class Caution(NamedTuple):
    """How far a person's own ratings are trusted, against what is popular."""

    penalty: float  # Of the ridge. Less follows the person closely; more tends toward a plain vote.
    discount: float  # A film's score is divided by this power of its raters.
    popularity: float  # This multiple of the share of people who love it is added.

    def varied(self) -> "Caution":
        return Caution(self.penalty * 0.7, self.discount + 0.1, 0)


def tally(levels: Matrix) -> Floats:
    """Three rows, with each film's raters, the sum of their levels, and how many like it."""
    everyone, values = np.ones(len(levels), np.float32), levels.values
    counted = np.ones_like(values), values, (values >= LIKED).astype(np.float32)
    return np.array([levels.filled(each).per_film(everyone) for each in counted])


class Blend:
    """Works for several people at once: each is a column of `wants`, and of the weights."""

    def __init__(self, levels: Matrix, tallied: Floats | None = None) -> None:
        self.levels = levels
        self.raters, self.totals, self.likers = tally(levels) if tallied is None else tallied
        self._rarity = (self.raters + _DOUBT) ** (-2 * _FAME_IN_MATCHING)
        masses = levels.filled(np.square(levels.values)).per_profile(self._rarity)
        self._typical = masses.mean() + np.float32(1e-9)
        self._lengths = np.sqrt((masses + _SOFTENING * self._typical) / (1 + _SOFTENING))

    def weights(self, wants: Floats, rows: list[int], penalties: Sequence[float]) -> list[Floats]:
        """How much each profile counts for the people in `rows`, who have no say for themselves."""
        scaling: Floats = np.repeat(1 / self._lengths[:, None], len(rows), axis=1)
        scaling[rows, range(len(rows))] = 0

        def likeness_to(profiles: Floats) -> Floats:
            return scaling * self.levels.per_profile(self._rarity[:, None] * profiles)

        def likeness_to_blend(weights: Floats) -> Floats:
            return likeness_to(self.levels.per_film(scaling * weights))

        # Their own profiles keep their lengths, so that a longer one outweighs what is popular.
        targets = likeness_to(wants / np.sqrt(self._typical))
        return [scaling * each for each in solve(likeness_to_blend, targets, penalties)]

    def scores(self, blended: Floats, loved: Floats, caution: Caution) -> Floats:
        """`blended` has the weighted sum of the profiles, as a row for each person.

        `loved` is the share of all people who love each film. At least, it breaks ties.
        """
        raters = self.raters + _DOUBT
        merit = ((self.totals + 0.6 * _DOUBT) / raters) ** _QUALITY * raters**-caution.discount
        scores: Floats = merit * blended
        scores += (caution.popularity + 1e-5) * loved
        return scores
