"""Sorting a table's rows by user, then item, then row.

With all three packed in one number, a plain sort will do, and that is many times as quick. The keys
are first dealt into buckets of users, each of which one core then sorts within its cache.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import Ids
from gossipknn.compute.compiling import kernel
from gossipknn.compute.cores import in_parallel, in_shares
from gossipknn.core.ratings import offsets_of

Numbers = NDArray[np.int64]

_KEY_BITS = 63
_BUCKET_ROW_BITS = 17


class _Bits(NamedTuple):
    row: int  # The lowest of a key,
    item: int  # and those above them. The user has the rest.
    in_bucket: int  # The lowest of a user, which do not decide its bucket.


def sort_rows(users: Ids, items: Ids, user_count: int, item_count: int) -> tuple[Numbers, bool]:
    """Sort both in place. Returns the rows in that order, and whether a pair may be there twice."""
    user_bits, item_bits, row_bits = (n.bit_length() for n in (user_count, item_count, len(users)))
    if user_bits + item_bits + row_bits > _KEY_BITS:
        rows = np.lexsort((items, users))
        users[:], items[:] = users[rows], items[rows]
        return rows, True
    bits = _Bits(row_bits, item_bits, max(user_bits - max(row_bits - _BUCKET_ROW_BITS, 0), 0))
    keys = np.empty(len(users), np.int64)

    def count(share: slice) -> tuple[slice, Numbers]:
        sizes = np.zeros((user_count >> bits.in_bucket) + 1, np.int64)
        _count(users[share], bits, sizes)
        return share, sizes

    shares, sizes = zip(*in_shares(count, len(users)), strict=True)
    starts = offsets_of(np.ravel(sizes, order="F"))  # Of each share's part of each bucket.

    def pack(number: int) -> None:
        share, ends = shares[number], starts[number :: len(shares)].copy()
        _pack(users[share], items[share], share.start, bits, ends, keys)

    def sort(bucket: slice) -> bool:
        keys[bucket].sort()
        return _unpack(users[bucket], items[bucket], bits, keys[bucket])

    in_parallel(pack, range(len(shares)))
    bounds = starts[:: len(shares)].tolist()
    return keys, any(in_parallel(sort, list(map(slice, bounds, bounds[1:]))))


@kernel
def _count(users: Ids, bits: _Bits, sizes: Numbers) -> None:
    for user in users:
        sizes[user >> bits.in_bucket] += 1


@kernel
def _pack(
    users: Ids, items: Ids, first_row: int, bits: _Bits, ends: Numbers, keys: Numbers
) -> None:
    for at in range(len(users)):
        bucket = users[at] >> bits.in_bucket
        keys[ends[bucket]] = (users[at] << bits.item | items[at]) << bits.row | first_row + at
        ends[bucket] += 1


@kernel
def _unpack(users: Ids, items: Ids, bits: _Bits, keys: Numbers) -> bool:
    """Leaves only the rows in the keys, and returns whether a pair repeats."""
    repeats = False
    for at in range(1, len(keys)):
        repeats |= keys[at] >> bits.row == keys[at - 1] >> bits.row
    for at in range(len(keys)):
        users[at] = keys[at] >> (bits.row + bits.item)
        items[at] = (keys[at] >> bits.row) & ((1 << bits.item) - 1)
        keys[at] &= (1 << bits.row) - 1
    return repeats
