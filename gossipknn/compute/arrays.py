"""The arrays that kernels work on: their types, growing them, and renumbering their ids."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.compiling import kernel

Record: TypeAlias = Any  # One element of a record array. Kernels read its fields as attributes.
Records: TypeAlias = NDArray[Any]
Ids: TypeAlias = NDArray[np.int32]

NONE = -1  # In place of a peer, a profile, a row or a position.


def record_of(**fields: Any) -> np.dtype[Any]:
    """A type of record whose fields Python, like a kernel, can read as attributes."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """The array itself if it has that many rows, or else a longer copy that ends in zeros."""
    if length <= len(array):
        return array
    longer = np.zeros((max(length, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def copied(records: Records) -> Records:
    """As bytes: numpy would go field by field."""
    return records.view(np.uint8).copy().view(records.dtype)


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
