"""Which hosts are there. One heartbeat vouches for all of a host's peers, so none need be pinged.

The intervals follow Trickle (RFC 6206): each is twice the last, until the host's peers change.
"""

import asyncio
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple, NoReturn

from msgspec import Meta

from gossipknn.core.addresses import EVERYONE
from gossipknn.node.driver import Driver
from gossipknn.node.inbox import MAX_SENDERS
from gossipknn.transport.questions import Question

LONGEST_PROMISE_S = 3_600.0
# Enough to start and read a large shard. If it never returns, its peers are listed for this long.
RESTART_WAIT_S = 120.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Rhythm:
    first_s: float  # The interval after a change.
    longest_s: float  # A longer one is cheaper, and leaves a crash unnoticed for as long.
    grace_s: float  # How late another host's heartbeat may be.


class Heartbeat(Question, frozen=True):
    """The sender is there, with all its peers. It has no answer but another heartbeat."""

    edition: Annotated[str, Meta(max_length=16)]  # Changes when they do, and on a restart.
    next_s: Annotated[float, Meta(ge=0, le=LONGEST_PROMISE_S)]  # 0 is a goodbye.
    wants_yours: bool = False
    restarts: bool = False  # It answers nothing until the next, and its peers are to be kept.


class _Promise(NamedTuple):
    edition: str
    overdue_at: float
    restarts: bool


class Heartbeats:
    """`on_news` gets each host that comes, changes or goes. With no rhythm it only listens.

    `on_no_return` gets each that said it would restart, and has not come back in time.
    """

    def __init__(
        self,
        driver: Driver,
        rhythm: Rhythm | None,
        on_news: Callable[[str], None],
        on_no_return: Callable[[str], None],
    ) -> None:
        self.away: set[str] = set()  # Hosts whose heartbeats have ended.
        self._driver, self._rhythm, self._on_news = driver, rhythm, on_news
        self._promises: dict[str, _Promise] = {}
        self._on_no_return = on_no_return
        self._connections, self._has_ended = 0, False
        self.renew()
        driver.answerer.serve(Heartbeat, self._hear, public=True)

    def present(self) -> set[str]:
        """The other hosts for which a heartbeat vouches."""
        return set(self._promises) if self._driver.connection.is_up.is_set() else set()

    def restarting(self) -> set[str]:
        return {host for host, promise in self._promises.items() if promise.restarts}

    def renew(self) -> None:
        """Tell the others soon that this host's peers have changed."""
        self._edition, self._interval_s, self._due = secrets.token_hex(4), 0.0, 0.0

    def say_goodbye(self) -> None:
        self._send(EVERYONE, 0)
        self._has_ended = True

    def say_back_soon(self) -> None:
        self.renew()  # The others wake, and take over its meeting points.
        self._send(EVERYONE, RESTART_WAIT_S, restarts=True)
        self._has_ended = True

    async def run(self, poll_s: float) -> NoReturn:
        connection = self._driver.connection
        while True:
            await connection.is_up.wait()
            if is_back := self._connections != connection.counts["connections"]:
                self._connections = connection.counts["connections"]
                for host in list(self._promises):  # Any of them may have left meanwhile.
                    self._give_up(host)
            if is_back or time.monotonic() >= self._due:
                self._beat(wants_theirs=is_back)
            for host, promise in list(self._promises.items()):
                if time.monotonic() > promise.overdue_at:
                    self._give_up(host)
                    if promise.restarts:
                        self._on_no_return(host)
                    self._send(host, self._left_s(poll_s), wants_theirs=True)  # It may be lost.
            await asyncio.sleep(poll_s)

    def _beat(self, wants_theirs: bool) -> None:
        if rhythm := self._rhythm:
            self._interval_s = min(max(2 * self._interval_s, rhythm.first_s), rhythm.longest_s)
            self._due = time.monotonic() + self._interval_s
            self._send(EVERYONE, self._interval_s, wants_theirs)

    def _left_s(self, at_least: float) -> float:
        return max(self._due - time.monotonic(), at_least)

    def _send(
        self, recipient: str, next_s: float, wants_theirs: bool = False, restarts: bool = False
    ) -> None:
        if self._rhythm and self._connections and not self._has_ended:
            beat = Heartbeat(self._edition, round(next_s, 2), wants_theirs, restarts)
            self._driver.caller.tell(recipient, beat, urgent=next_s > 0)  # A goodbye comes last.

    def _give_up(self, host: str) -> None:
        if len(self.away) >= MAX_SENDERS:
            self.away.clear()
        self.away.add(host)
        self._promises.pop(host, None)
        self._on_news(host)

    async def _hear(self, beat: Heartbeat, sender: str) -> None:
        if sender == self._driver.host.name or len(self._promises) >= MAX_SENDERS:
            return
        if not beat.next_s:
            self._give_up(sender)
            return
        last = self._promises.get(sender)
        grace_s = self._rhythm.grace_s if self._rhythm else beat.next_s
        wait_s = min(beat.next_s, RESTART_WAIT_S) if beat.restarts else beat.next_s + grace_s
        self._promises[sender] = _Promise(beat.edition, time.monotonic() + wait_s, beat.restarts)
        self.away.discard(sender)
        if not last or last.edition != beat.edition:
            self._on_news(sender)
        if beat.wants_yours:
            self._send(sender, self._left_s(1))
