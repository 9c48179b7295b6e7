"""The true recall of a running network: its exported graph against the exact one."""

import asyncio
import time
from contextlib import suppress

import numpy as np

from gossipknn.admin.exporting import export
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.errors import InputError, NetworkError
from gossipknn.graph.recall import Truth
from gossipknn.transport.access import Access
from gossipknn.transport.client import Client

PAUSE_S = 0.5  # Between exports, which are work for the hosts.


class Referee:
    """`ratings` are those of the peers that should be there. One that is not has found nothing.

    It still counts in the lists of others, for as long as they hold it and recommend from it.
    """

    def __init__(self, access: Access, ratings: Ratings, settings: Settings) -> None:
        self._access, self._k = access, settings.k
        self._truth = Truth(ratings, settings.k, settings.metric)
        self._row_of = {user: row for row, user in enumerate(ratings.users)}

    async def recall(self) -> float:
        async with Client(self._access) as client:
            graph = (await export(client, edges_to_missing=True)).graph
        # The last entry is for the -1 of an empty place.
        rows = np.array([*(self._row_of.get(name, -1) for name in graph.ids), -1], np.int32)
        lists = np.full((len(self._row_of) + 1, self._k), -1, np.int32)
        lists[rows[:-1], : graph.k] = rows[graph.indices]
        return self._truth.recall(lists[:-1])

    async def await_recall(self, target: float, wait_s: float) -> float:
        """The first recall that reaches the target, or the last one before time is up."""
        deadline, recall = time.monotonic() + wait_s, 0.0
        while True:
            with suppress(InputError, NetworkError):  # No broker or no host, just now.
                recall = await self.recall()
            if recall >= target or time.monotonic() > deadline:
                return recall
            await asyncio.sleep(PAUSE_S)
