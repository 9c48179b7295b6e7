"""A host's addresses as bytes, so that kernels can write and look up millions of them a round."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, grown
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.dice import scrambled
from gossipknn.compute.intrinsics import prefetch

_AHEAD = 8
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
        letters = np.frombuffer(text, np.uint8)
        ids = np.empty(count := len(letters) - np.count_nonzero(letters), np.int32)
        starts = np.zeros(count + 1, np.int64)
        _find(self.book, letters, ids, starts)
        unknown = np.flatnonzero(ids == NONE)
        spans = zip(starts[unknown].tolist(), starts[unknown + 1].tolist(), strict=True)
        return ids, [text[start : stop - 1] for start, stop in spans]


@kernel
def _place(book: Book, ids: Ids) -> None:
    for one in ids:
        home, stop = _home_of(book, book.text, book.starts[one])
        book.slots[_slot_from(book, home, book.text[book.starts[one] : stop])] = one


@kernel
def _find(book: Book, text: NDArray[np.uint8], ids: Ids, starts: NDArray[np.int64]) -> None:
    """A lookup is a chain of three cache misses, so each is begun well before its turn."""
    homes, last = ids, len(ids) - 1
    for at in range(len(ids)):
        homes[at], starts[at + 1] = _home_of(book, text, starts[at])
    for at in range(len(ids)):
        prefetch(book.slots, homes[min(at + 3 * _AHEAD, last)], 1)
        prefetch(book.starts, book.slots[homes[min(at + 2 * _AHEAD, last)]], 1)
        prefetch(book.text, book.starts[book.slots[homes[min(at + _AHEAD, last)]]], 1)
        ids[at] = book.slots[_slot_from(book, homes[at], text[starts[at] : starts[at + 1]])]


@subroutine
def _home_of(book: Book, text: NDArray[np.uint8], start: int) -> tuple[int, int]:
    """The first slot to try for the address at `start`, and where the next address begins."""
    digest, stop = book.salt, start
    while text[np.uint64(stop)]:
        digest, stop = (digest ^ text[np.uint64(stop)]) * 0x100000001B3, stop + 1  # FNV-1a
    return int(np.int64(scrambled(np.uint64(digest))) & (len(book.slots) - 1)), stop + 1


@subroutine
def _slot_from(book: Book, slot: int, address: NDArray[np.uint8]) -> int:
    """The one that has this address, which ends in NUL, or that would."""
    while book.slots[slot] != NONE:
        at, start = 0, book.starts[book.slots[slot]]
        while at < len(address) and address[np.uint64(at)] == book.text[np.uint64(start + at)]:
            at += 1
        if at == len(address):
            break
        slot = (slot + 1) & (len(book.slots) - 1)
    return slot
