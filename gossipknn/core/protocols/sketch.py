"""A Bloom filter of an asker's neighbors, so that a reply spends no leads on peers it has.

It is salted with the round: a peer that one round's sketch hides by chance shows in the next.
"""

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.compiling import subroutine
from gossipknn.compute.dice import scrambled

MAX_SKETCHED = 100  # With more, 256 bits would hide too many who are not in it.


@subroutine
def add_to_sketch(sketch: NDArray[np.uint8], bits: tuple[np.int64, np.int64]) -> None:
    first, second = bits
    sketch[first >> 3] |= 1 << (first & 7)
    sketch[second >> 3] |= 1 << (second & 7)


@subroutine
def is_in_sketch(sketch: NDArray[np.uint8], bits: tuple[np.int64, np.int64]) -> bool:
    first, second = bits
    return bool(sketch[first >> 3] >> (first & 7) & sketch[second >> 3] >> (second & 7) & 1)


@subroutine
def bits_of(key: int, tag: int) -> tuple[np.int64, np.int64]:
    bits = np.int64(scrambled(np.uint64(key << 8 | tag & 255)))
    return bits & 255, bits >> 8 & 255
