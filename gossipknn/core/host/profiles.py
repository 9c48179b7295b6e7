"""Every profile that a host's peers own or hold, each version stored once and never changed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, grown
from gossipknn.compute.compiling import kernel
from gossipknn.compute.dice import scrambled
from gossipknn.core.host.names import Directory, Items, keys_of
from gossipknn.core.measures.built_in import Metric
from gossipknn.core.measures.scoring import PROFILE, Scorer, Shelf
from gossipknn.core.ratings import Ratings, offsets_of, positions_of


class ProfileStore:
    """Its shelf is only added to, or replaced whole, so another thread can go on reading one."""

    def __init__(self, directory: Directory, metric: Metric) -> None:
        self.item_names = Items()
        self.scorer = Scorer(metric, self.item_names.names)
        kinds: tuple[Any, ...] = np.int32, np.float32, np.float32, np.int32
        self.shelf = Shelf(np.zeros(1, PROFILE), *(np.zeros(0, kind) for kind in kinds))
        self.profile_count = 0  # Freed ones too.
        self.rating_count = 0
        self._free = np.zeros(0, np.int32)
        self._directory = directory

    def __len__(self) -> int:
        return self.profile_count - len(self._free)

    def find(self, owners: Ids, versions: NDArray[np.uint32]) -> Ids:
        """The id of each owner's latest profile if it has that version, or else NONE."""
        ids: Ids = self._directory.entries["profile"][owners]
        ids[(owners == NONE) | (self.shelf.profiles["version"][ids] != versions)] = NONE
        return ids

    def ids(self, owners: Ids, versions: NDArray[np.uint32], ratings: Ratings) -> Ids:
        """The id of each profile in `ratings`, stored now if that version was not yet."""
        ids = self.find(owners, versions)
        new = np.flatnonzero(ids == NONE)
        if len(new):
            new_ratings = ratings if len(new) == len(ids) else ratings.take(new)
            ids[new] = self._append(owners[new], versions[new], new_ratings)
            self._directory.entries["profile"][owners[new]] = ids[new]
        return ids

    def ratings(self, ids: NDArray[Any], users: list[str]) -> Ratings:
        """A copy of some profiles, over the host's whole list of items. NONE is an empty one."""
        profiles = (shelf := self.shelf).profiles.take(ids)
        lengths = np.where(ids == NONE, 0, profiles["length"])
        positions = positions_of(profiles["start"], lengths)
        offsets, columns = offsets_of(lengths), shelf.items[positions]
        return Ratings(users, self.item_names.names, offsets, columns, shelf.values[positions])

    def count_rated(self, ids: Ids, items: Sequence[str]) -> Ids:
        """How many of these items each of these profiles has."""
        shelf, counts = self.shelf, np.zeros(len(ids), np.int32)
        is_wanted = np.zeros(len(self.item_names.names) + 1, np.bool_)
        is_wanted[self.item_names.find(items).clip(max=len(is_wanted) - 1)] = True
        _count_wanted(shelf, ids, is_wanted, counts)
        return counts

    def keep_only(self, used: NDArray[np.bool_]) -> None:
        """Free the other profiles, and the items that only they had rated."""
        profiles = self.shelf.profiles
        kept = np.flatnonzero(used[: self.profile_count])
        self._free = np.flatnonzero(~used[: self.profile_count]).astype(np.int32)
        latest = self._directory.entries["profile"]
        latest[~used[latest]] = NONE

        lengths = profiles["length"][kept]
        if lengths.sum() < self.rating_count:
            positions = positions_of(profiles["start"][kept], lengths)
            profiles = profiles.copy()
            profiles["start"][kept] = offsets_of(lengths)[:-1]
            self.shelf = Shelf._make([profiles, *(column[positions] for column in self.shelf[1:])])
            self.rating_count = len(positions)
        rated = np.zeros(len(self.item_names.names), np.bool_)
        rated[self.shelf.items[: self.rating_count]] = True
        self.item_names.keep_only(rated)

    def _append(self, owners: Ids, versions: NDArray[np.uint32], ratings: Ratings) -> Ids:
        reused, self._free = self._free[: len(owners)], self._free[len(owners) :]
        first, start = self.profile_count, self.rating_count
        self.profile_count += len(owners) - len(reused)
        self.rating_count += len(ratings.values)
        ids = np.concatenate([reused, np.arange(first, self.profile_count, dtype=np.int32)])

        added = self.scorer.shelf_of(self._in_wire_order(ratings))
        added.profiles["start"] += start
        added.profiles["owner_key"] = self._directory.entries["key"][owners]
        added.profiles["version"] = versions
        profiles = grown(self.shelf.profiles, self.profile_count)
        profiles[ids] = added.profiles
        columns = [grown(column, self.rating_count) for column in self.shelf[1:]]
        for column, new in zip(columns, added[1:], strict=True):
            column[start : self.rating_count] = new
        self.shelf = Shelf(profiles, *columns)
        return ids

    def _in_wire_order(self, ratings: Ratings) -> Ratings:
        """Over the host's items. Sums are then rounded alike for a peer here and one elsewhere."""
        columns = self.item_names.ids(ratings.items)[ratings.columns]
        keys = np.repeat(np.arange(len(ratings.users)) << 32, ratings.lengths)
        keys += self.item_names.numbers[columns]
        order = np.argsort(keys, kind="stable")
        items = self.item_names.names
        return replace(ratings, items=items, columns=columns[order], values=ratings.values[order])


def versions_of(ratings: Ratings) -> NDArray[np.uint32]:
    """A digest of each profile's content.

    Only a peer itself speaks for its profile, so the last word heard is the right one and versions
    need no order. A restart thus needs neither a clock nor saved state to replace an earlier life.
    """
    versions = np.empty(len(ratings.users), np.uint32)
    bits = ratings.values.view(np.uint32)
    _digest(ratings.offsets, keys_of(ratings.items)[ratings.columns], bits, versions)
    return versions


@kernel
def _count_wanted(shelf: Shelf, ids: Ids, is_wanted: NDArray[np.bool_], counts: Ids) -> None:
    for at, profile in enumerate(ids):
        for item in shelf.items[shelf.profiles[profile].start :][: shelf.profiles[profile].length]:
            counts[at] += is_wanted[item]


@kernel
def _digest(
    offsets: NDArray[np.int64],
    item_keys: NDArray[np.uint32],
    value_bits: NDArray[np.uint32],
    versions: NDArray[np.uint32],
) -> None:
    for row in range(len(versions)):
        total = np.uint64(0)
        for at in range(offsets[row], offsets[row + 1]):
            total += scrambled(np.uint64(item_keys[at]) << np.uint64(32) | value_bits[at])
        versions[row] = max(total >> np.uint64(32), np.uint64(1))  # 0 is NO_VERSION.
