"""How cautious to be, which a host learns by hiding some ratings of its sample from itself."""

import zlib
from collections.abc import Iterable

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
_HANDICAPS = np.array([0.02, 0, 0, 0, 0, 0, 0.02])
# Accuracy alone would fill the lists with what everyone has heard of. So where the most rated films
# take over this share of the places, the excess is taken off the accuracy, up to a tenth.
FAMOUS, _FAIR_SHARE, _GREATEST_CHARGE = 100, 0.7, 0.1
_HIDDEN_SHARE = 0.2
_FEWEST_PUPILS, _MOST_PUPILS = 100, 1_500  # Fewer would choose by luck.
# Once so many have been tested, a caution that is so far behind the best is dropped. On sparse
# ratings those are the low penalties, which take the longest to solve for.
_FIRST_HEAT, _FAR_BEHIND = 300, 0.85
_PUPILS_RATINGS = 100_000  # Long profiles tell more each, so fewer of them are tested.
_LIST, _DEPTH = 10, 30  # Places that are shown, and that earn a mark: ten would leave more to luck.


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
    accuracy, famous_places = np.zeros((2, len(CAUTIONS)))
    marks = np.ones(len(CAUTIONS))
    for start in range(0, len(pupils), AT_ONCE):
        least = _FAR_BEHIND * marks.max() if start >= _FIRST_HEAT else 0
        rivals = {at: CAUTIONS[at] for at in np.flatnonzero(marks >= least).tolist()}
        rows = pupils[start : start + AT_ONCE].tolist()
        rated, answers = known.take(rows), sought.take(rows)
        penalties = sorted({caution.penalty for caution in rivals.values()})
        weights = blend.weights(rated.dense().T.copy(), rows, penalties)
        blended = [known.per_film(each).T.copy() for each in weights]
        for at, caution in rivals.items():
            scores = blend.scores(blended[penalties.index(caution.penalty)], loved, caution)
            scores[rated.rows, rated.films] = -np.inf
            best = np.sort(np.partition(scores, -_DEPTH)[:, -_DEPTH:])
            accuracy[at] += _sum_of_ndcg(scores, best, answers)
            famous_places[at] += np.sum(scores[:, famous] > best[:, [-_LIST - 1]])
        excess = famous_places / (_LIST * (start + len(rows))) - _FAIR_SHARE
        charges = excess.clip(0, _GREATEST_CHARGE)
        marks = accuracy * (1 - _HANDICAPS) * (1 - charges) * np.isin(range(len(marks)), [*rivals])
    return CAUTIONS[np.argmax(marks)]


def loved_shares(levels: Matrix) -> Floats:
    lovers = np.bincount(levels.films, levels.values >= LOVED, levels.width)
    return np.asarray(lovers / max(len(levels), 1), np.float32)


def _sum_of_ndcg(scores: Floats, best: Floats, sought: Matrix) -> float:
    """Each has a row for a person. `best` has their highest scores."""
    discounts, rows = 1 / np.log2(np.arange(_DEPTH) + 2), sought.rows
    places = (best[rows] >= scores[rows, sought.films][:, None]).sum(axis=1)
    ideals = discounts.cumsum()[sought.lengths.clip(max=_DEPTH) - 1]
    return float(np.sum(discounts[places - 1] / ideals[rows], where=places < _DEPTH))


def _lots(names: Iterable[str]) -> NDArray[np.uint32]:
    """Odd, so that the products of two kinds, which wrap around, are spread evenly."""
    return np.array([zlib.crc32(name.encode(errors="replace")) | 1 for name in names], np.uint32)
