"""Numbering ids and grouping rows by user: the part of reading that must be quick."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gossipknn.core.kernel import in_parallel, in_shares, kernel
from gossipknn.core.ratings import Ratings, offsets_of

_FIRST_SLOTS = 2**18  # A table that stays in the processor's cache, for up to 131,072 ids.
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Sends ids that clash in the table different ways.
_KEY_BITS = 63


class Ids(NamedTuple):
    names: list[str]  # Sorted as text, each once.
    numbers: NDArray[np.int32]  # (rows,) positions in `names`


class _Packing(NamedTuple):
    users: NDArray[np.int32]  # (rows,)
    items: NDArray[np.int32]  # (rows,)
    item_bits: int
    row_bits: int
    keys: NDArray[np.int64]  # (rows,) user, item and row, from the highest bits to the lowest


def numbered(column: pl.Series) -> Ids:
    """Number a column of text or of whole numbers, with no nulls."""
    numbers = np.empty(len(column), np.int32)
    first_rows = _first_rows(column, numbers)
    names = column.gather(first_rows).cast(pl.String)
    order = names.arg_sort()
    _renumber(numbers, order.arg_sort().cast(pl.Int32).to_numpy(writable=True))
    return Ids(names.gather(order).to_list(), numbers)


def group(users: Ids, items: Ids, values: pl.Series | None, times: pl.Series | None) -> Ratings:
    """Profiles with the latest rating of each item: by time, and then by row.

    It overwrites the ids' numbers, since fresh memory would cost more than all of the work.
    """
    rows = _sort(users, items)
    lengths = np.zeros(len(users.names), np.int64)
    stars, timestamps = in_parallel(_array, [values, times])
    kept = _keep_latest(rows, users.numbers, items.numbers, timestamps, lengths)
    stars, timestamps = in_parallel(
        lambda array: array.take(rows[:kept]) if len(array) else array, [stars, timestamps]
    )
    return Ratings(
        users.names,
        items.names,
        offsets_of(lengths),
        items.numbers[:kept],
        np.ones(kept, np.float32) if values is None else stars,
        values is not None,
        None if times is None else timestamps,
    )


def _array(column: pl.Series | None) -> NDArray[Any]:
    return np.empty(0, np.int64) if column is None else column.to_numpy(writable=True)


def _first_rows(column: pl.Series, numbers: NDArray[np.int32]) -> NDArray[np.int64]:
    """Number the ids in the order that they appear, and tell where each first does."""
    slots = _FIRST_SLOTS
    while True:
        table = np.zeros((slots, 2), np.uint64)  # A key, and its number plus one.
        first_rows = np.empty(slots // 2, np.int64)
        count = start = 0
        for chunk in column.get_chunks():  # To join them would copy the column.
            # Among a million texts, two have the same hash in one file of 37 million.
            keys = (chunk if chunk.dtype.is_integer() else chunk.hash()).to_numpy()
            count = _number(keys.astype(np.uint64), start, count, table, first_rows, numbers)
            start += len(chunk)
        if count < len(first_rows):
            return first_rows[:count]
        slots *= 8


def _sort(users: Ids, items: Ids) -> NDArray[np.int64]:
    """Sort the numbers by user, then item, then row, and return the rows in that order."""
    count = len(users.numbers)
    item_bits, row_bits = len(items.names).bit_length(), count.bit_length()
    if len(users.names).bit_length() + item_bits + row_bits > _KEY_BITS:
        rows = np.lexsort((items.numbers, users.numbers))
        users.numbers[:], items.numbers[:] = users.numbers[rows], items.numbers[rows]
        return rows
    # With all three in one number, a plain sort will do: that is many times as quick.
    keys = np.empty(count, np.int64)

    def packing(rows: slice) -> _Packing:
        return _Packing(users.numbers[rows], items.numbers[rows], item_bits, row_bits, keys[rows])

    in_shares(lambda rows: _pack(packing(rows), rows.start), count)
    keys.partition(count // 2)
    in_parallel(np.ndarray.sort, np.split(keys, [count // 2]))
    in_shares(lambda rows: _unpack(packing(rows)), count)
    return keys


@kernel
def _number(
    keys: NDArray[np.uint64],
    start: int,
    count: int,
    table: NDArray[np.uint64],
    first_rows: NDArray[np.int64],
    numbers: NDArray[np.int32],
) -> int:
    """Returns how many keys are known by now. It gives up once `first_rows` is full."""
    mask = len(table) - 1
    for position, key in enumerate(keys):
        slot = np.int64(key) & mask  # Small ids stay close together, and so in the cache.
        while table[slot, 1] and table[slot, 0] != key:
            slot = (slot + (np.int64((key * _GOLDEN_RATIO) >> np.uint64(32)) | 1)) & mask
        if not table[slot, 1]:
            if count == len(first_rows):
                break
            first_rows[count] = start + position
            count += 1
            table[slot, 0], table[slot, 1] = key, count
        numbers[start + position] = np.int32(table[slot, 1]) - 1
    return count


@kernel
def _renumber(numbers: NDArray[np.int32], new_numbers: NDArray[np.int32]) -> None:
    for row, number in enumerate(numbers):
        numbers[row] = new_numbers[number]


@kernel
def _pack(packing: _Packing, first_row: int) -> None:
    users, items, item_bits, row_bits, keys = packing
    for row in range(len(keys)):
        keys[row] = (users[row] << item_bits | items[row]) << row_bits | first_row + row


@kernel
def _unpack(packing: _Packing) -> None:
    """Leaves only the rows in the keys."""
    users, items, item_bits, row_bits, keys = packing
    for at, key in enumerate(keys):
        users[at] = key >> (row_bits + item_bits)
        items[at] = (key >> row_bits) & ((1 << item_bits) - 1)
        keys[at] = key & ((1 << row_bits) - 1)


@kernel
def _keep_latest(
    rows: NDArray[np.int64],
    users: NDArray[np.int32],
    items: NDArray[np.int32],
    times: NDArray[np.int64],
    lengths: NDArray[np.int64],
) -> int:
    """Move the latest of each run of repeats to the front of `rows` and `items`; count them."""
    kept = 0
    for at, row in enumerate(rows):
        if at == 0 or users[at] != users[at - 1] or items[at] != items[kept - 1]:
            rows[kept], items[kept] = row, items[at]
            lengths[users[at]] += 1
            kept += 1
        elif not len(times) or times[row] >= times[rows[kept - 1]]:
            rows[kept - 1] = row
    return kept
