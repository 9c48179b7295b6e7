"""How alike two people's tastes are, in words.

A network's similarity mostly counts films in common, so by it one's exact opposite ranks first.
"""

from bisect import bisect
from collections.abc import Mapping
from math import sqrt
from statistics import correlation

from gossipknn.recommend.scale import LIKED, levels_of

# A gap is between two ratings of a film, in stars, once each rater's scale runs from 1 to 5.
_SPAN = 4
AGREEING_GAP, DISAGREEING_GAP = 1.0, 2.0
USUAL_GAP = 0.9  # Between strangers.
FEWEST_FILMS = 3  # In common, to say anything. As many of the usual gap temper a short list.
_GRADES = (0.65, 0.85, 1.1)  # The mean gaps at which one verdict gives way to the next.
_OPPOSITE, _UNKNOWN = "Opposite", "Too soon to tell"
_VERDICTS = ("Very alike", "Alike", "Partly alike", "Different", _OPPOSITE, _UNKNOWN)


class Likeness:
    def __init__(self, address: str, own: Mapping[str, float], theirs: Mapping[str, float]) -> None:
        self.address, self.theirs = address, theirs
        ours, others = levels_of(own), levels_of(theirs)
        gaps = {
            item: round(_SPAN * abs(ours[item] - others[item]), 2)
            for item in others
            if item in ours
        }
        self.common = sorted(gaps, key=lambda item: -ours[item] - others[item])
        self.agreements = [item for item in self.common if gaps[item] <= AGREEING_GAP]
        apart = (item for item in self.common if gaps[item] >= DISAGREEING_GAP)
        self.disagreements = sorted(apart, key=lambda item: -gaps[item])
        liked = (item for item, level in others.items() if level >= LIKED and item not in ours)
        self.favorites = sorted(liked, key=lambda item: -others[item])  # That we have not rated.
        self.gap = (sum(gaps.values()) + FEWEST_FILMS * USUAL_GAP) / (len(gaps) + FEWEST_FILMS)
        if len(gaps) < FEWEST_FILMS:
            self.verdict = _UNKNOWN
        elif _run_contrary([ours[item] for item in gaps], [others[item] for item in gaps]):
            self.verdict = _OPPOSITE
        else:
            self.verdict = _VERDICTS[bisect(_GRADES, self.gap)]
        self.grade = _VERDICTS.index(self.verdict)


def _run_contrary(ours: list[float], theirs: list[float]) -> bool:
    """A wide gap is not enough: one of the two may just be the harsher."""
    if len(set(ours)) == 1 or len(set(theirs)) == 1:
        return False
    # The fewer the films, the more plainly they must run contrary.
    return correlation(ours, theirs) < -max(0.5, min(2 / sqrt(len(ours)), 0.95))
