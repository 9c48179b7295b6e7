"""Random draws. Each peer has dice of its own, so no draw depends on a thread or a host."""

import numpy as np

from gossipknn.compute.arrays import Record
from gossipknn.compute.compiling import subroutine


@subroutine
def scrambled(bits: np.uint64) -> np.uint64:
    """The SplitMix64 finalizer: every bit that goes in affects every bit that comes out."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@subroutine
def draw(owner: Record, sides: int) -> int:
    """A number from 0 to `sides` - 1, thrown with the `dice` field of a record."""
    owner.dice += np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64(scrambled(owner.dice) >> np.uint64(32)) * sides >> 32)
