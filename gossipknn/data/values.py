"""What the numbers in a rating column mean: stars or counts, and which one is no rating."""

from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from gossipknn.data.columns import COUNT_NAMES, Reading
from gossipknn.data.layout import number_in, plain

if TYPE_CHECKING:  # Exports are read without it.
    import polars as pl

# How many values there are in "all", how many are "negative", "minus one", "zero" and "one", and
# how many are above each of the steps. Those of a table's parts add up to the whole one.
Tally = Counter[str | float]

_TOPS = (5, 10, 100)
_STEPS = (0, 1, 2, 5, 10, 20, 50, 100, 200)


class Meaning(NamedTuple):
    has_stars: bool = True  # False for counts, and where every value is 1.
    unrated: float | None = None  # The value that stands for "seen but not rated".


def tally_of(values: "pl.Series") -> Tally:
    tally: Tally = Counter({"all": len(values)})
    for step in _STEPS:
        tally[step] = int((values > step).sum())
        if not tally[step]:
            break
    if tally[0] < len(values):
        tally["zero"], tally["minus one"] = int((values == 0).sum()), int((values == -1).sum())
        tally["negative"] = len(values) - tally[0] - tally["zero"]
    if not tally[1]:
        tally["one"] = int((values == 1).sum())
    return tally


def meaning_of(name: str | None, tally: Tally, reading: Reading) -> Meaning:
    """As the user says, or else by the column's name and the spread of its values."""
    if not tally["all"]:
        return Meaning(has_stars=False)
    are_counts = plain(name or "") in COUNT_NAMES or _spread_like_counts(tally)
    are_ones = tally["one"] + tally["zero"] * (reading.unrated == "0") == tally["all"]
    has_stars = reading.values == "stars" if reading.values else not (are_counts or are_ones)
    if reading.unrated:
        return Meaning(has_stars, number_in(reading.unrated))
    return Meaning(has_stars, _unrated(tally, has_stars))


def top_of_scale(total: int, count_above: Callable[[float], int]) -> int | None:
    """The lowest usual top that all of the ratings but a few strays stay under.

    A 45 among a handful of half stars is a stray. A 7 is one only among very many, as the others
    may be out of 10 too.
    """
    for top in _TOPS:
        above = count_above(top)
        if above <= total // 100 or (above <= (total + 6) // 10 and above == count_above(2 * top)):
            return top
    return None


def _unrated(tally: Tally, has_stars: bool) -> float | None:
    if not has_stars:
        return 0 if tally["zero"] else None
    if not tally[2]:  # Among likes and dislikes, -1 and 0 are the dislikes.
        return None
    if tally["negative"]:
        stands_apart = tally["negative"] == tally["minus one"] > 3 * tally["zero"]
        return -1 if stands_apart else None
    # As a rating, 0 would be about as rare as the next one up.
    is_flood = tally["zero"] > max(tally["all"] / 10, 3 * (tally[0] - tally[1]))
    return 0 if is_flood else None


def _spread_like_counts(tally: Tally) -> bool:
    """Ratings crowd toward the top of a scale. Counts have no top, and thin out step by step."""
    if tally["negative"] or not tally[10]:
        return False
    if tally[200] > tally[0] / 20 and tally[20] > tally[0] / 2:
        return True
    above_median = [tally[step] for step in _STEPS if tally[step] <= tally[0] / 2]
    tail = [above - further for above, further in pairwise(above_median)][:3]
    return len(tail) == 3 and min(tail) >= max(2, tally[0] / 200)
