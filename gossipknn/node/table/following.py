"""Keeping a node's peers in step with its table."""

import asyncio
import logging
import time
from typing import NoReturn

from gossipknn.core.ratings import Ratings
from gossipknn.data.dataset import Dataset
from gossipknn.node.node import Node
from gossipknn.node.sharding import Shard
from gossipknn.node.table.applying import changes_between, versions_by_user
from gossipknn.node.table.reading import News, TableFile

log = logging.getLogger(__name__)

POLL_S = 0.5


class Follower:
    """`read` the table, put it on a node, and then `follow` it."""

    def __init__(self, source: str, columns: str | None, shard: Shard) -> None:
        self.applied = 0  # New tables, since the first.
        self.updated = 0  # Profiles that appended rows have added, changed or removed.
        self.is_refused = False  # Whether the node is keeping an older table than the file's.
        self._table = TableFile(source, columns, shard)

    def read(self) -> Dataset:
        dataset = self._table.read()
        self._versions = versions_by_user(dataset.ratings)
        return dataset

    async def follow(self, node: Node) -> NoReturn:
        await node.has_joined.wait()
        took_s = 0.0
        while True:
            await asyncio.sleep(max(POLL_S, took_s))  # Reading must leave time for gossip.
            await node.driver.connection.is_up.wait()  # Or nobody would hear whom to erase.
            started = time.monotonic()
            try:
                news = await asyncio.to_thread(self._table.poll)
                took_s = time.monotonic() - started
                if news:
                    await self._take_up(news, node)
                    self.is_refused = False
            except Exception as error:  # No file is a reason to stop serving the old table.
                took_s, self.is_refused = time.monotonic() - started, True
                self._table.refuse(error)

    async def _take_up(self, news: News, node: Node) -> None:
        before, after = self._versions, versions_by_user(news.ratings)
        if news.users is not None:
            before = {user: before[user] for user in news.users if user in before}
        changes = changes_between(before, after)
        if users := {*changes.added, *changes.changed}:
            await node.put(_only(users, news.ratings))
        self._versions |= after
        if changes.removed:
            await node.erase(changes.removed)
        for user in changes.removed:
            del self._versions[user]
        node.library.own = news.catalog or node.library.own
        if news.is_appended:
            self.updated += sum(map(len, changes))
        else:
            self.applied += 1
            log.info("applied the new %s: %s", self._table.source, changes)


def _only(users: set[str], ratings: Ratings) -> Ratings:
    rows = [row for row, user in enumerate(ratings.users) if user in users]
    return ratings.take(rows).without_unrated_items()
