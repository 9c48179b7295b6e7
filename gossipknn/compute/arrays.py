"""The arrays that kernels work on: their types, and growing and copying them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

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
