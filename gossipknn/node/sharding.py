"""Which of a table's users a node carries."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.host.names import keys_of
from gossipknn.core.ratings import Ratings
from gossipknn.errors import InputError

MAX_SHARDS = 100_000

Shard = tuple[int, int]  # Which, of how many.


def parse_shard(text: str) -> Shard:
    """`I/N`, with I counted from 0."""
    found = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
    if not found or not int(found[1]) < int(found[2]) <= MAX_SHARDS:
        raise InputError(f"the shard is {text!r}: write I/N with I from 0 to N - 1, such as 0/4")
    return int(found[1]), int(found[2])


def shard_of(ratings: Ratings, shard: int, shards: int) -> Ratings:
    rows = np.flatnonzero(are_in_shard(ratings.users, shard, shards))
    return ratings.take(rows).without_unrated_items()


def are_in_shard(users: Sequence[str], shard: int, shards: int) -> NDArray[np.bool_]:
    return np.equal(_jump_hash(keys_of(users).astype(np.uint64), shards), shard)


def _jump_hash(keys: NDArray[np.uint64], shards: int) -> NDArray[np.int64]:
    """Lamping and Veach's consistent hash: a new last shard moves only the users that it takes."""
    chosen, following = np.zeros(len(keys), np.int64), np.zeros(len(keys), np.int64)
    while (jumps := following < shards).any():
        chosen[jumps] = following[jumps]
        keys = keys * np.uint64(2862933555777941757) + np.uint64(1)
        leaps = (chosen + 1) * (2**31 / ((keys >> np.uint64(33)) + 1.0))
        following[jumps] = leaps[jumps]
    return chosen
