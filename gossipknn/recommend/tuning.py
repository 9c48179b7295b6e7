"""How cautious to be, which a host learns by hiding some ratings of its sample from itself."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gossipknn.recommend.blend import Blend, Caution
from gossipknn.recommend.matrix import AT_ONCE, Matrix
from gossipknn.recommend.scale import LOVED, Floats

# Dense ratings bear out the first ones, and sparse ratings only the last.
CAUTIONS = (
    Caution(2, 0.3, 0),
    Caution(4, 0.3, 0),
    Caution(7, 0.25, 0),
    Caution(12, 0.2, 0),
    Caution(24, 0.1, 0),
    Caution(24, 0.1, 0.1),
    Caution(24, 0.1, 0.3),
)
BOLD = Caution(4, 0.35, 0)  # For films like a film, where what is popular is beside the point.
UNTESTED = CAUTIONS[1]  # For a sample that is too small to choose by.
# By how much each must win. The first, or lists would flit between it and the next by luck. The
# last, as the test leaves out a person's neighbors, and so flatters what is popular.
_HANDICAPS = {CAUTIONS[0]: 0.02, CAUTIONS[-1]: 0.02}
# Accuracy alone would fill the lists with what everyone has heard of. So where the most rated films
# take over this share of the places, the excess is taken off the accuracy, up to a tenth.
FAMOUS, _FAIR_SHARE, _GREATEST_CHARGE = 100, 0.7, 0.1
_HIDDEN_SHARE = 0.2
_FEWEST_PUPILS, _MOST_PUPILS = 100, 1_500  # Fewer would choose by luck.
# Once so many have been tested, a caution that is so far behind the best is dropped. On sparse
# ratings those are the low penalties, which take the longest to solve for.
_FIRST_HEAT, _FAR_BEHIND = 300, 0.85
_PUPILS_RATINGS = 100_000  # Long profiles tell more each, so fewer of them are tested.
_CACHED_ROWS = 256
_LIST, _DEPTH = 10, 30  # Places that are shown, and that earn a mark: ten would leave more to luck.


@dataclass
class _Rival:
    """A caution, and how its lists have done so far."""

    caution: Caution
    accuracy: float = 0
    places: int = 0
    famous_places: int = 0

    def take_test(self, scores: Floats, answers: Matrix, famous: NDArray[np.intp]) -> None:
        best = np.sort(np.partition(scores, -_DEPTH)[:, -_DEPTH:])
        self.accuracy += _sum_of_ndcg(scores, best, answers)
        self.places += _LIST * len(scores)
        self.famous_places += int(np.sum(scores[:, famous] > best[:, [-_LIST - 1]]))

    def mark(self) -> float:
        charge = min(max(self.famous_places / self.places - _FAIR_SHARE, 0), _GREATEST_CHARGE)
        return self.accuracy * (1 - _HANDICAPS.get(self.caution, 0)) * (1 - charge)


def choose_caution(levels: Matrix, users: Iterable[str], items: Iterable[str]) -> Caution:
    # Lots go by name, so a sample that has changed little sets nearly the same test.
    user_lots, item_lots = _lots(users), _lots(items)
    is_hidden = user_lots[levels.rows] * item_lots[levels.films] < _HIDDEN_SHARE * 2**32
    known, sought = levels.where(~is_hidden), levels.where(is_hidden & (levels.values >= LOVED))
    lengths = known.lengths
    pupils = np.flatnonzero((sought.lengths > 0) & (lengths > 0))
    pupils = pupils[np.argsort(user_lots[pupils], kind="stable")[:_MOST_PUPILS]]
    if len(pupils) < _FEWEST_PUPILS or levels.width < _DEPTH:
        return UNTESTED
    pupils = pupils[: max(np.sum(lengths[pupils].cumsum() <= _PUPILS_RATINGS), _FEWEST_PUPILS)]
    blend, loved = Blend(known), loved_shares(known)
    famous = np.argsort(-blend.raters, kind="stable")[:FAMOUS]
    rivals = [_Rival(caution) for caution in CAUTIONS]
    for start in range(0, len(pupils), AT_ONCE):
        if start >= _FIRST_HEAT:
            least = _FAR_BEHIND * max(map(_Rival.mark, rivals))
            rivals = [rival for rival in rivals if rival.mark() >= least]
        rows = pupils[start : start + AT_ONCE].tolist()
        rated, answers = known.take(rows), sought.take(rows)
        penalties = sorted({rival.caution.penalty for rival in rivals})
        wants = np.zeros((rated.width, len(rows)), np.float32)
        wants[rated.films, rated.rows] = rated.values
        weights = blend.weights(wants, rows, penalties)
        blended = [_transposed(known.per_film(each)) for each in weights]
        for rival in rivals:
            caution = rival.caution
            scores = blend.scores(blended[penalties.index(caution.penalty)], loved, caution)
            scores[rated.rows, rated.films] = -np.inf
            rival.take_test(scores, answers, famous)
    return max(rivals, key=_Rival.mark).caution


def loved_shares(levels: Matrix) -> Floats:
    lovers = np.bincount(levels.films, levels.values >= LOVED, levels.width)
    return np.asarray(lovers / max(len(levels), 1), np.float32)


def _sum_of_ndcg(scores: Floats, best: Floats, sought: Matrix) -> float:
    """Each has a row for a person. `best` has their highest scores."""
    discounts, rows = 1 / np.log2(np.arange(_DEPTH) + 2), sought.rows
    places = (best[rows] >= scores[rows, sought.films][:, None]).sum(axis=1)
    ideals = discounts.cumsum()[sought.lengths.clip(max=_DEPTH) - 1]
    return float(np.sum(discounts[places - 1] / ideals[rows], where=places < _DEPTH))


def _transposed(tall: Floats) -> Floats:
    """A part at a time: numpy would fetch all of it from main memory for each column."""
    wide = np.empty(tall.shape[::-1], np.float32)
    for at in range(0, len(tall), _CACHED_ROWS):
        wide[:, at : at + _CACHED_ROWS] = tall[at : at + _CACHED_ROWS].T
    return wide


def _lots(names: Iterable[str]) -> NDArray[np.uint32]:
    """Odd, so that the products of two kinds, which wrap around, are spread evenly."""
    return np.array([zlib.crc32(name.encode(errors="replace")) | 1 for name in names], np.uint32)
