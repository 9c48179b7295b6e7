"""A node's hold on its rating table, which it reads again whenever the file changes."""

import asyncio
import logging
from pathlib import Path
from typing import NamedTuple, NoReturn

from gossipknn.core.host.host import check_profiles
from gossipknn.core.ratings import Ratings
from gossipknn.data.dataset import Dataset
from gossipknn.data.load import load
from gossipknn.disk import Watcher
from gossipknn.errors import InputError
from gossipknn.node.node import Node
from gossipknn.node.sharding import shard_of
from gossipknn.node.table import applying as table
from gossipknn.node.table.applying import Changes, Outline

log = logging.getLogger(__name__)

POLL_S = 0.5  # A file is read once it has been the same at two polls in a row.


class _Reading(NamedTuple):
    outline: Outline  # Of the whole table, so that all shards and `apply` judge it alike.
    versions: dict[str, int]  # Of this shard's users.


class Follower:
    """`read` the table, put it on a node, and then `follow` it. It keeps no ratings itself."""

    def __init__(self, source: str, columns: str | None, shard: tuple[int, int]) -> None:
        self.applied = 0  # Tables, since the first.
        self.is_refused = False  # Whether the node is keeping an older table than the file's.
        self._source, self._columns, self._shard = source, columns, shard

    def read(self) -> Dataset:
        self._watcher = Watcher(lambda: [table.table_file(Path(self._source))])
        dataset, self._last = self._own_part(load(self._source, self._columns))
        return dataset

    async def follow(self, node: Node) -> NoReturn:
        await node.has_joined.wait()
        while True:
            await asyncio.sleep(POLL_S)
            await node.driver.connection.is_up.wait()  # Or nobody would hear whom to erase.
            if self._watcher.has_come_to_rest():
                try:
                    changes = await self._take_up(node)
                except Exception as error:  # No file is a reason to stop serving the old table.
                    self.is_refused, is_ours = True, not isinstance(error, InputError | OSError)
                    text = "refused the new %s, and kept the old: %s"
                    log.error(text, self._source, error, exc_info=is_ours)
                else:
                    self.applied, self.is_refused = self.applied + 1, False
                    log.info("applied the new %s: %s", self._source, changes)

    async def _take_up(self, node: Node) -> Changes:
        dataset, reading = await asyncio.to_thread(self._read_again)
        changes = table.changes_between(self._last.versions, reading.versions)
        if users := {*changes.added, *changes.changed}:
            await node.put(_only(users, dataset.ratings))
        if changes.removed:
            await node.erase(changes.removed)
        node.library.own = dataset.catalog or node.library.own
        self._last = reading
        return changes

    def _read_again(self) -> tuple[Dataset, _Reading]:
        file = table.table_file(Path(self._source))
        table.check_ending(file)
        dataset = load(self._source, self._columns)
        if not table.may_shrink(file):
            table.check_size(self._last.outline, dataset.ratings)
        if self._watcher.stamps_now() != self._watcher.stamps:
            raise InputError("it is still being written, and will be read again")
        return self._own_part(dataset)

    def _own_part(self, whole: Dataset) -> tuple[Dataset, _Reading]:
        for notice in whole.notices:
            log.warning("%s", notice)
        check_profiles(whole.ratings)  # Every shard's, so that all nodes take it or none does.
        own = shard_of(whole.ratings, *self._shard)
        reading = _Reading(Outline.of(whole.ratings), table.versions_by_user(own))
        return Dataset(own, whole.catalog), reading


def _only(users: set[str], ratings: Ratings) -> Ratings:
    rows = [row for row, user in enumerate(ratings.users) if user in users]
    return ratings.take(rows).without_unrated_items()
