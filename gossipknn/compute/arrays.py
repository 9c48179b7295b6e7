"""The arrays that kernels work on: their types, and growing and copying them."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Record: TypeAlias = Any  # One element of a record array. Kernels read its fields as attributes.
Records: TypeAlias = NDArray[Any]
Ids: TypeAlias = NDArray[np.int32]

NONE = -1  # In place of a peer, a profile, a row or a position.
_LINE_BYTES = 64


def record_of(**fields: Any) -> np.dtype[Any]:
    """A type of record whose fields Python, like a kernel, can read as attributes."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """The array itself if it has that many rows, or else a longer copy that ends in zeros."""
    if length <= len(array):
        return array
    longer = aligned_zeros((max(length, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """They start on a cache line, or many a vector or record would straddle two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + _LINE_BYTES, np.uint8)
    return room[-room.ctypes.data % _LINE_BYTES :][:size].view(dtype).reshape(shape)


def padded(array: NDArray[Any], multiple: int, filler: float) -> NDArray[Any]:
    """A copy that is filled up to a multiple of so many rows."""
    longer = aligned_zeros((len(array) + -len(array) % multiple, *array.shape[1:]), array.dtype)
    longer[: len(array)], longer[len(array) :] = array, filler
    return longer


def copied(records: Records) -> Records:
    """As bytes: numpy would go field by field."""
    return records.view(np.uint8).copy().view(records.dtype)
