"""Dividing a rating table among hosts."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.ratings import Ratings
from gossipknn.data.frame import parquet_of
from gossipknn.errors import InputError


def owners_of(users: Sequence[str], hosts: Sequence[str]) -> NDArray[np.int64]:
    """Rendezvous hashing: adding or removing any host moves only the users that it carries.

    `node --shard I/N` numbers its shards, and can lose only the last, so it cannot serve here. Nor
    can it take up this rule: nodes that run already would then disagree on who carries whom.
    """
    keys = _keys_of(users)
    owners, best = np.zeros(len(keys), np.int64), np.zeros(len(keys), np.uint64)
    for position, host_key in enumerate(_keys_of(hosts)):
        bids = _mixed(keys ^ host_key)
        owners[bids > best] = position
        best = np.maximum(best, bids)
    return owners


def shard_files(ratings: Ratings, hosts: Sequence[str]) -> dict[str, bytes]:
    """Each host's ratings as Parquet: the same bytes for as long as its ratings are the same."""
    owners, files = owners_of(ratings.users, hosts), {}
    for position, host in enumerate(hosts):
        rows = np.flatnonzero(owners == position)
        if not len(rows):
            raise InputError(
                f"{host} would have none of the {len(owners):,} users: use fewer hosts"
            )
        files[host] = parquet_of(ratings.take(rows).without_unrated_items())
    return files


def _keys_of(names: Sequence[str]) -> NDArray[np.uint64]:
    digests = (hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<u8")


def _mixed(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The last step of SplitMix64, so that one user's bids for two hosts are unrelated."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys
