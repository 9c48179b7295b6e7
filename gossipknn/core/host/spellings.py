"""A host's addresses as bytes, so that kernels can write and look up millions of them a round."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, grown
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.dice import scrambled

_SALT = hash(__name__)  # Another in each process, so that nobody can choose names that collide.


class Book(NamedTuple):
    text: NDArray[np.uint8]  # Addresses in UTF-8, each followed by NUL.
    starts: NDArray[np.int64]  # By id.
    slots: Ids  # A hash table of ids, never more than half full.
    salt: int


class Spellings:
    def __init__(self) -> None:
        slots = np.full(1, NONE, np.int32)
        self.book = Book(np.zeros(0, np.uint8), np.zeros(0, np.int64), slots, _SALT)
        self._length = self._count = 0

    def add(self, ids: Ids, addresses: Sequence[str]) -> None:
        added = np.frombuffer("\0".join([*addresses, ""]).encode(), np.uint8)
        first, slots, unplaced = self._length, self.book.slots, ids
        self._length, self._count = first + len(added), self._count + len(ids)
        text = grown(self.book.text, self._length)
        starts = grown(self.book.starts, int(ids.max()) + 1)
        text[first : self._length] = added
        starts[ids] = first + np.append(0, np.flatnonzero(added[:-1] == 0) + 1)
        if 2 * self._count > len(slots):
            unplaced = np.concatenate([slots[slots != NONE], ids], dtype=np.int32)
            slots = np.full(4 << self._count.bit_length(), NONE, np.int32)
        self.book = Book(text, starts, slots, _SALT)
        _place(self.book, unplaced)

    def find(self, text: bytes) -> tuple[Ids, list[bytes]]:
        """The id of each address in a text like the book's, or NONE. And those that have none."""
        ids, spans = np.empty(count := text.count(0), np.int32), np.empty((count, 2), np.int64)
        unknown = _find(self.book, np.frombuffer(text, np.uint8), ids, spans)
        return ids, [text[start:stop] for start, stop in spans[:unknown].tolist()]


@kernel
def _place(book: Book, ids: Ids) -> None:
    for one in ids:
        slot, _ = _slot_of(book, book.text, book.starts[one])
        book.slots[slot] = one


@kernel
def _find(book: Book, text: NDArray[np.uint8], ids: Ids, unknown: NDArray[np.int64]) -> int:
    start = count = 0
    for at in range(len(ids)):
        slot, stop = _slot_of(book, text, start)
        ids[at] = book.slots[slot]
        unknown[count, 0], unknown[count, 1] = start, stop
        start, count = stop + 1, count + (ids[at] == NONE)
    return count


@subroutine
def _slot_of(book: Book, text: NDArray[np.uint8], start: int) -> tuple[int, int]:
    """The slot that has the address at `start`, or that would. And where the address ends."""
    digest, stop, mask = book.salt, start, len(book.slots) - 1
    while text[np.uint64(stop)]:
        digest, stop = (digest ^ text[np.uint64(stop)]) * 0x100000001B3, stop + 1  # FNV-1a
    slot = np.int64(scrambled(np.uint64(digest))) & mask
    while book.slots[slot] != NONE:
        at, shift = start, book.starts[book.slots[slot]] - start
        while at <= stop and text[np.uint64(at)] == book.text[np.uint64(at + shift)]:
            at += 1
        if at > stop:
            break
        slot = (slot + 1) & mask
    return int(slot), stop
