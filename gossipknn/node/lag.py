"""Which hosts are behind. One whose mail is held up says so, or its silence would pass for death.

Others' questions may be stuck in its queue at the broker, so it speaks without being asked.
"""

import asyncio
import logging
import time
from typing import NoReturn

from cachetools import TTLCache

from gossipknn.core.addresses import EVERYONE
from gossipknn.node.driver import Driver
from gossipknn.node.inbox import MAX_SENDERS
from gossipknn.transport.questions import Behind

log = logging.getLogger(__name__)

SLOW_TRIP_S = 0.4  # To the broker and back. Others wait only a little longer for an answer.
BEHIND_S = 2.0  # A delay that its operator should hear of,
CALM_S = 20.0  # until there has been none for this long.
NOTICE_EVERY_S, NOTICE_HOLDS_S = 1.0, 3.0
BUSY_BYTES = 4_000  # Between two looks. Heartbeats come to less, so an idle host times nothing.
# Every host hears every notice, which must not add to the load when it is the broker that is slow.
# So none comes from a host whose rounds are a few kB, or while this many others send them.
FEWEST_PEERS, MOST_NOTICES = 8, 8


class Lag:
    def __init__(self, driver: Driver) -> None:
        self.behind_s = 0.0  # The latest delay of its own mail, while it counts as behind.
        self._driver, self._connection = driver, driver.connection
        self._notices: TTLCache[str, None] = TTLCache(MAX_SENDERS, NOTICE_HOLDS_S)
        self._calm_at = self._next_notice_at = 0.0
        driver.answerer.serve(Behind, self._hear, public=True)

    def slow_hosts(self) -> set[str]:
        """The others that have just said that they are behind."""
        return set(self._notices)

    async def watch(self) -> NoReturn:
        counts, moved = self._connection.counts, 0
        while True:
            await asyncio.sleep(SLOW_TRIP_S)
            self._review(trip_s=0)
            before, moved = moved, counts["bytes_sent"] + counts["bytes_received"]
            if moved - before >= BUSY_BYTES:
                await self._time_a_trip()

    async def _time_a_trip(self) -> None:
        started, echo = time.monotonic(), asyncio.create_task(self._connection.caught_up())
        try:
            while not (await asyncio.wait([echo], timeout=SLOW_TRIP_S))[0]:
                self._review(time.monotonic() - started)
        finally:
            echo.cancel()

    def _review(self, trip_s: float) -> None:
        now, name = time.monotonic(), self._driver.host.name
        delay_s = max(trip_s, self._connection.take_longest_wait_s())
        if trip_s or delay_s >= BEHIND_S:
            self._give_notice(now)
        if delay_s >= BEHIND_S:
            if not self.behind_s:
                log.warning(
                    "%s is behind: its mail has waited %.0f s for a slow link or an overloaded"
                    " machine, its own or another host's, and its rounds will stretch to match",
                    *(name, delay_s),
                )
            self.behind_s, self._calm_at = delay_s, now + CALM_S
        elif self.behind_s and now > self._calm_at:
            self.behind_s = 0
            log.info("%s has caught up", name)

    def _give_notice(self, now: float) -> None:
        is_of_use = self._driver.inbox.peers >= FEWEST_PEERS and len(self._notices) < MOST_NOTICES
        if is_of_use and now >= self._next_notice_at:
            self._next_notice_at = now + NOTICE_EVERY_S
            self._driver.caller.tell(EVERYONE, Behind(), urgent=True)

    async def _hear(self, _: Behind, sender: str) -> None:
        if sender != self._driver.host.name:
            self._notices[sender] = None
