"""Numbering ids and grouping rows by user: the part of reading that must be quick."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gossipknn.core.kernel import in_parallel, kernel
from gossipknn.core.ratings import Ratings, offsets_of

_FIRST_SLOTS = 2**18  # A table that stays in the processor's cache, for up to 131,072 ids.
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Spreads consecutive ids over the table.
_KEY_BITS = 63


class Ids(NamedTuple):
    names: list[str]  # Sorted as text, each once.
    numbers: NDArray[np.int32]  # (rows,) positions in `names`


def numbered(column: pl.Series) -> Ids:
    """Number a column of text or of whole numbers, with no nulls."""
    # Texts are told apart by a 64-bit hash: among a million, two collide once in 37 million files.
    keys = column.hash() if column.dtype != pl.UInt64 else column
    numbers = np.empty(len(column), np.int32)
    first_rows = _first_rows(keys, numbers)
    names = column.gather(first_rows).cast(pl.String)
    order = names.arg_sort()
    _renumber(numbers, order.arg_sort().cast(pl.Int32).to_numpy(writable=True))
    return Ids(names.gather(order).to_list(), numbers)


def group(users: Ids, items: Ids, values: pl.Series | None, times: pl.Series | None) -> Ratings:
    """Profiles with the latest rating of each item: by time, and then by row."""
    item_bits = len(items.names).bit_length()
    pairs, rows = _sorted_pairs(users, items, item_bits)
    columns, lengths = np.empty(len(rows), np.int32), np.zeros(len(users.names), np.int64)
    if times is not None and (pairs[1:] == pairs[:-1]).any():
        tie_breaks = times.to_numpy(writable=True)
    else:
        tie_breaks = np.empty(0, np.int64)
    kept = _keep_latest(pairs, rows, item_bits, tie_breaks, columns, lengths)

    def take(column: pl.Series | None) -> NDArray[Any] | None:
        return None if column is None else column.to_numpy().take(rows[:kept])

    stars, timestamps = in_parallel(take, [values, times])
    return Ratings(
        users.names,
        items.names,
        offsets_of(lengths),
        columns[:kept],
        np.ones(kept, np.float32) if stars is None else stars,
        stars is not None,
        timestamps,
    )


def _first_rows(keys: pl.Series, numbers: NDArray[np.int32]) -> NDArray[np.int64]:
    """Number the keys in the order that they appear, and tell where each first does."""
    slots = _FIRST_SLOTS
    while True:
        table = np.zeros((slots, 2), np.uint64)  # A key, and its number plus one.
        first_rows = np.empty(slots // 2, np.int64)
        count = start = 0
        for chunk in keys.get_chunks():  # To join them would copy the column.
            count = _number(chunk.to_numpy(), start, count, table, first_rows, numbers)
            start += len(chunk)
        if count < len(first_rows):
            return first_rows[:count]
        slots *= 8


def _sorted_pairs(
    users: Ids, items: Ids, item_bits: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each row's user and item as one number, sorted, and the rows in that order."""
    count = len(users.numbers)
    row_bits = count.bit_length()
    pairs = np.empty(count, np.int64)
    if len(users.names).bit_length() + item_bits + row_bits > _KEY_BITS:
        _pack(users.numbers, items.numbers, item_bits, 0, pairs)
        rows = np.argsort(pairs, kind="stable")
        return pairs[rows], rows
    # With the row in its lowest bits, a plain sort will do: that is many times as quick.
    _pack(users.numbers, items.numbers, item_bits, row_bits, pairs)
    pairs.partition(count // 2)
    in_parallel(np.ndarray.sort, np.split(pairs, [count // 2]))
    rows = pairs & ((1 << row_bits) - 1)
    pairs >>= row_bits
    return pairs, rows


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
        slot = np.int64((key * _GOLDEN_RATIO) >> np.uint64(32)) & mask
        while table[slot, 1] and table[slot, 0] != key:
            slot = (slot + 1) & mask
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
def _pack(
    users: NDArray[np.int32],
    items: NDArray[np.int32],
    item_bits: int,
    row_bits: int,
    pairs: NDArray[np.int64],
) -> None:
    row_mask = (1 << row_bits) - 1
    for row in range(len(pairs)):
        pairs[row] = (users[row] << item_bits | items[row]) << row_bits | row & row_mask


@kernel
def _keep_latest(
    pairs: NDArray[np.int64],
    rows: NDArray[np.int64],
    item_bits: int,
    times: NDArray[np.int64],
    columns: NDArray[np.int32],
    lengths: NDArray[np.int64],
) -> int:
    """Move the latest of each run of repeats to the front of `rows`, and count them."""
    kept = 0
    for position, pair in enumerate(pairs):
        row = rows[position]
        if position == 0 or pair != pairs[position - 1]:
            rows[kept], columns[kept] = row, pair & ((1 << item_bits) - 1)
            lengths[pair >> item_bits] += 1
            kept += 1
        elif not len(times) or times[row] >= times[rows[kept - 1]]:
            rows[kept - 1] = row
    return kept
