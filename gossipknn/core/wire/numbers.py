"""Numbers as bytes. Each function takes a position, and returns the next.

None of them strays past the end of its array, so a caller checks the position only once, when done.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.compiling import subroutine

Bytes: TypeAlias = NDArray[np.uint8]

_NOT_IN_HALVES = 255


@subroutine
def put(out: Bytes, at: int, number: int, size: int) -> int:
    for place in range(size):
        out[np.uint64(min(at + place, len(out) - 1))] = number >> 8 * place & 255
    return at + size


@subroutine
def take(data: Bytes, at: int, size: int) -> tuple[int, int]:
    number = 0
    for place in range(size if at + size <= len(data) else 0):
        number |= int(data[np.uint64(at + place)]) << 8 * place
    return number, at + size


@subroutine
def put_varint(out: Bytes, at: int, number: int) -> int:
    while number > 127:
        at, number = put(out, at, number | 128, 1), number >> 7
    return put(out, at, number, 1)


@subroutine
def take_varint(data: Bytes, at: int) -> tuple[int, int]:
    """Of nine bytes at most, so that it is never negative."""
    number = 0
    for shift in range(0, 63, 7):
        byte, at = take(data, at, 1)
        number |= (byte & 127) << shift
        if byte < 128:
            break
    return number, at


@subroutine
def put_float(out: Bytes, at: int, value: np.float32) -> int:
    return put(out, at, int(np.float32(value).view(np.uint32)), 4)


@subroutine
def take_float(data: Bytes, at: int) -> tuple[np.float32, int]:
    bits, at = take(data, at, 4)
    return np.uint32(bits).view(np.float32), at


@subroutine
def put_rating(out: Bytes, at: int, value: np.float32) -> int:
    """One byte for a whole or half number from 0 to 127, or else five."""
    halves = min(max(2 * float(value), 0.0), _NOT_IN_HALVES)
    code = int(halves) if int(halves) == 2 * value else _NOT_IN_HALVES
    at = put(out, at, code, 1)
    return put_float(out, at, value) if code == _NOT_IN_HALVES else at


@subroutine
def take_rating(data: Bytes, at: int) -> tuple[np.float32, int]:
    code, at = take(data, at, 1)
    return take_float(data, at) if code == _NOT_IN_HALVES else (np.float32(code / 2), at)
