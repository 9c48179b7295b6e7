"""What a column's numbers are on: 5 stars, 10 or 100."""

from collections.abc import Callable

_TOPS = (5, 10, 100)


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
