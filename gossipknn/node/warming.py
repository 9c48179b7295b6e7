"""Slow work that a node does ahead of time, so that no peer or question waits for it."""

import asyncio
import time

from gossipknn.core.host.host import Host
from gossipknn.core.host.warming import load_kernels
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.recommend.crowd import Crowd, crowd_of
from gossipknn.recommend.recommender import recommend
from gossipknn.recommend.tuning import UNTESTED

_RETUNE_AFTER_S = 3_600.0
_RETUNE_AT_GROWTH = 1.5  # Of the sample's ratings, either way.
_TUNING_WAIT_S = 1.0  # For the choice that a sample of a new size needs. Then the old one serves.


def warm_up(settings: Settings | None = None) -> None:
    load_kernels(settings)
    host = Host("a", Settings())
    host.put(Ratings.from_profiles({"peer": {"film": 1}}))
    if alone := host.neighborhood("peer"):
        recommend(alone, {}, 1)


class Tuner:
    """Chooses the recommender's constants in the background, and lends them to each new sample.

    A sample is new whenever one of its profiles changes, and a choice takes a second or so.
    """

    def __init__(self) -> None:
        self._caution, self._size, self._due_at = UNTESTED, 0, 0.0
        self._tuning: asyncio.Task[None] | None = None

    async def prepare(self, sample: Ratings | None) -> None:
        if sample is None:
            return
        crowd = await asyncio.to_thread(crowd_of, sample)
        sizes = self._size, crowd.levels.nnz
        is_resized = max(sizes) > _RETUNE_AT_GROWTH * min(sizes)
        if not self._tuning and (is_resized or time.monotonic() > self._due_at):
            self._tuning = asyncio.create_task(self._tune(crowd))
            await asyncio.wait([self._tuning], timeout=_TUNING_WAIT_S * is_resized)
        crowd.known_caution = self._caution

    async def _tune(self, crowd: Crowd) -> None:
        self._size, self._due_at = crowd.levels.nnz, time.monotonic() + _RETUNE_AFTER_S
        try:
            self._caution = await asyncio.to_thread(crowd.choose_caution)
        finally:
            self._tuning = None
