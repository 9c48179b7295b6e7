"""Numbering ids and grouping rows by user: the part of reading that must be quick."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gossipknn.core.ratings import Ratings, offsets_of


class Ids(NamedTuple):
    names: list[str]  # Sorted, each once.
    numbers: NDArray[np.int32]  # (rows,) positions in `names`


def numbered(column: pl.Series) -> Ids:
    names = column.unique().sort()
    return Ids(names.to_list(), column.cast(pl.Enum(names)).to_physical().cast(pl.Int32).to_numpy())


def group(
    users: Ids, items: Ids, values: NDArray[np.float32] | None, times: NDArray[np.int64] | None
) -> Ratings:
    pairs = users.numbers.astype(np.int64) * len(items.names) + items.numbers
    order = np.lexsort((pairs,) if times is None else (times, pairs))
    order = order[np.diff(pairs[order], append=-1) != 0]
    return Ratings(
        users.names,
        items.names,
        offsets_of(np.bincount(users.numbers[order])),
        items.numbers[order],
        np.ones(len(order), np.float32) if values is None else values[order],
        values is not None,
        None if times is None else times[order],
    )
