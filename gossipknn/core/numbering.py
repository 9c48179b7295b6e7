"""Numbering the distinct ids in an array afresh, with no sort."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.arrays import Ids
from gossipknn.core.kernel import kernel


def renumbered(ids: NDArray[Any], scratch: Ids) -> tuple[Ids, Ids]:
    """Each id once, in order of first appearance, and the place of every id in that list.

    `scratch` has a zero for every possible id, and is left so. Only those in `ids` are touched.
    """
    places, distinct = ids.astype(np.int32), np.empty(len(ids), np.int32)
    return distinct[: _renumber(places, distinct, scratch)], places


@kernel
def _renumber(ids: Ids, distinct: Ids, place_of: Ids) -> int:
    count = 0
    for at in range(len(ids)):
        if place_of[ids[at]] == 0:
            distinct[count] = ids[at]
            count += 1
            place_of[ids[at]] = count
        ids[at] = place_of[ids[at]] - 1
    for seen in distinct[:count]:
        place_of[seen] = 0
    return count
