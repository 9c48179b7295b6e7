"""Numbering ids and grouping rows by user: the part of reading that must be quick."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gossipknn.compute.compiling import kernel
from gossipknn.compute.cores import in_parallel, in_shares
from gossipknn.compute.intrinsics import prefetch
from gossipknn.core.ratings import Ratings
from gossipknn.data.sorting import sort_rows

_FIRST_SLOTS = 2**18  # A table that stays in the processor's cache, for up to 131,072 ids.
_CHECKED_ROWS = 2**16  # At a time, so that their names stay in the cache too.
_AHEAD = 24  # Rows whose place in memory is fetched before their turn.
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Sends ids that clash in the table different ways.


class Ids(NamedTuple):
    names: list[str]  # Sorted as text, each once.
    numbers: NDArray[np.int32]  # (rows,) positions in `names`


def numbered(column: pl.Series) -> Ids:
    """Number a column of text or of whole numbers, with no nulls."""
    numbers = np.empty(len(column), np.int32)
    names = column.gather(_first_rows(column, numbers))
    if not column.dtype.is_integer() and not _agrees(column, names, numbers):
        names = column.gather(_first_rows(column.rank("dense"), numbers))  # Slow, but never wrong.
    names = names.cast(pl.String)
    order = names.arg_sort()
    _renumber(numbers, order.arg_sort().cast(pl.Int32).to_numpy(writable=True))
    return Ids(names.gather(order).to_list(), numbers)


def group(
    users: Ids, items: Ids, values: pl.Series | None, times: pl.Series | None, keep_times: bool
) -> Ratings:
    """Profiles with the latest rating of each item: by time, and then by row.

    It overwrites the ids' numbers, since fresh memory would cost more than all of the work.
    """
    rows, may_repeat = sort_rows(users.numbers, items.numbers, len(users.names), len(items.names))
    stars, timestamps = in_parallel(_array, [values, times if keep_times or may_repeat else None])
    kept = _keep_latest(rows, users.numbers, items.numbers, timestamps) if may_repeat else len(rows)
    return Ratings(
        users.names,
        items.names,
        users.numbers[:kept].searchsorted(np.arange(len(users.names) + 1, dtype=np.int32)),
        items.numbers[:kept],
        np.ones(kept, np.float32) if values is None else _taken(stars, rows[:kept]),
        values is not None,
        _taken(timestamps, rows[:kept]) if keep_times and times is not None else None,
    )


def _taken(array: NDArray[Any], rows: NDArray[np.int64]) -> NDArray[Any]:
    taken = np.empty(len(rows), array.dtype)
    in_shares(lambda at: _take(array, rows[at], taken[at]), len(rows))
    return taken


def _array(column: pl.Series | None) -> NDArray[Any]:
    return np.empty(0, np.int64) if column is None else column.to_numpy(writable=True)


def _agrees(column: pl.Series, names: pl.Series, numbers: NDArray[np.int32]) -> bool:
    """Whether each row has the name of its number, which fails if two texts share a hash."""
    names, positions = names.rechunk(), pl.Series(numbers.view(np.uint32))
    return all(
        (
            column.slice(start, _CHECKED_ROWS)
            == names.gather(positions.slice(start, _CHECKED_ROWS))
        ).all()
        for start in range(0, len(column), _CHECKED_ROWS)
    )


def _first_rows(column: pl.Series, numbers: NDArray[np.int32]) -> NDArray[np.int64]:
    """Number the ids in the order that they appear, and tell where each first does."""
    slots = _FIRST_SLOTS
    while True:
        table = np.zeros((slots, 2), np.uint64)  # A key, and its number plus one.
        first_rows = np.empty(slots // 2, np.int64)
        count = start = 0
        for chunk in column.get_chunks():  # To join them would copy the column.
            keys = (chunk if chunk.dtype.is_integer() else chunk.hash()).to_numpy()
            count = _number(
                np.require(keys, np.uint64, "W"), start, count, table, first_rows, numbers
            )
            start += len(chunk)
        if count < len(first_rows):
            return first_rows[:count]
        slots *= 8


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
        prefetch(table, 2 * (np.int64(keys[min(position + _AHEAD, len(keys) - 1)]) & mask), 1)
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
def _take(array: NDArray[Any], rows: NDArray[np.int64], taken: NDArray[Any]) -> None:
    for at, row in enumerate(rows):
        prefetch(array, rows[min(at + _AHEAD, len(rows) - 1)], 1)
        taken[at] = array[row]


@kernel
def _renumber(numbers: NDArray[np.int32], new_numbers: NDArray[np.int32]) -> None:
    for row, number in enumerate(numbers):
        numbers[row] = new_numbers[number]


@kernel
def _keep_latest(
    rows: NDArray[np.int64],
    users: NDArray[np.int32],
    items: NDArray[np.int32],
    times: NDArray[np.int64],
) -> int:
    """Move the latest of each run of repeats to the front of all three; count them."""
    kept = 0
    for at, row in enumerate(rows):
        if at == 0 or users[at] != users[kept - 1] or items[at] != items[kept - 1]:
            rows[kept], users[kept], items[kept] = row, users[at], items[at]
            kept += 1
        elif not len(times) or times[row] >= times[rows[kept - 1]]:
            rows[kept - 1] = row
    return kept
