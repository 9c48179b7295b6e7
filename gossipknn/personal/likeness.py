"""How alike two people's tastes are, in words.

A network's similarity mostly counts films in common, so by it one's exact opposite ranks first.
"""

from bisect import bisect
from functools import cached_property
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.ratings import Ratings
from gossipknn.recommend.scale import LIKED, Scales

_Levels = NDArray[np.float64]

# A gap is between two ratings of a film, in stars, once each rater's scale runs from 1 to 5.
_SPAN = 4
AGREEING_GAP, DISAGREEING_GAP = 1.0, 2.0
USUAL_GAP = 0.9  # Between strangers.
FEWEST_FILMS = 3  # In common, to say anything. As many of the usual gap temper a short list.
_GRADES = (0.65, 0.85, 1.1)  # The mean gaps at which one verdict gives way to the next.
_OPPOSITE, _UNKNOWN = "Opposite", "Too soon to tell"
_VERDICTS = ("Very alike", "Alike", "Partly alike", "Different", _OPPOSITE, _UNKNOWN)


class Likeness:
    """Of someone else to the person. Lists of films are made only for those who are shown."""

    def __init__(self, profiles: Ratings, row: int, own: _Levels, levels: _Levels) -> None:
        """`own` has a level or NaN for each item, and `levels` one for each rating."""
        self.address, self._profiles, self._row = profiles.users[row], profiles, row
        span = slice(*profiles.offsets[row : row + 2])
        self._columns = profiles.columns[span]
        self._ours, self._others = ours, others = own[self._columns], levels[span]
        self._gaps = (_SPAN * np.abs(ours - others)).round(2)
        self._is_common = is_common = ~np.isnan(ours)
        gaps = self._gaps[is_common].tolist()
        self.gap = (sum(gaps) + FEWEST_FILMS * USUAL_GAP) / (len(gaps) + FEWEST_FILMS)
        if len(gaps) < FEWEST_FILMS:
            self.verdict = _UNKNOWN
        elif _run_contrary(ours[is_common], others[is_common]):
            self.verdict = _OPPOSITE
        else:
            self.verdict = _VERDICTS[bisect(_GRADES, self.gap)]
        self.grade = _VERDICTS.index(self.verdict)

    @cached_property
    def theirs(self) -> dict[str, float]:
        return self._profiles.profile(self._row)

    @cached_property
    def common(self) -> list[str]:
        return self._items(self._is_common, self._ours + self._others)

    @cached_property
    def agreements(self) -> list[str]:
        return self._items(self._gaps <= AGREEING_GAP, self._ours + self._others)

    @cached_property
    def disagreements(self) -> list[str]:
        return self._items(self._gaps >= DISAGREEING_GAP, self._gaps, self._ours + self._others)

    @cached_property
    def favorites(self) -> list[str]:
        """That the person has not rated."""
        return self._items((self._others >= LIKED) & ~self._is_common, self._others)

    def _items(self, is_wanted: NDArray[np.bool_], *keys: _Levels) -> list[str]:
        """The highest first, by the first key that differs."""
        order = np.lexsort([-key[is_wanted] for key in reversed(keys)])
        return [self._profiles.items[column] for column in self._columns[is_wanted][order].tolist()]


def likenesses(profiles: Ratings) -> list[Likeness]:
    """Of everyone else to the person in row 0."""
    levels = Scales.of(profiles).levels(profiles).astype(np.float64)
    own, span = np.full(len(profiles.items), np.nan), slice(profiles.offsets[1])
    own[profiles.columns[span]] = levels[span]
    return [Likeness(profiles, row, own, levels) for row in range(1, len(profiles.users))]


def _run_contrary(ours: _Levels, theirs: _Levels) -> bool:
    """A wide gap is not enough: one of the two may just be the harsher."""
    if np.ptp(ours) == 0 or np.ptp(theirs) == 0:
        return False
    ours, theirs = ours - ours.mean(), theirs - theirs.mean()
    correlation = float(ours @ theirs) / sqrt((ours @ ours) * (theirs @ theirs))
    # The fewer the films, the more plainly they must run contrary.
    return correlation < -max(0.5, min(2 / sqrt(len(ours)), 0.95))
