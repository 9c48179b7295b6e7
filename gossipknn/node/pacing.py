"""When a live round ends, and when a host needs none.

Rounds stretch for a slow broker, link or host, but not for a dead one. They stop while nothing
changes.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from gossipknn.core.addresses import host_in
from gossipknn.core.host.host import SETTLED_SHARE
from gossipknn.errors import InputError
from gossipknn.node.driver import Driver
from gossipknn.node.heartbeats import Heartbeats, Rhythm
from gossipknn.node.joining import Identity
from gossipknn.node.lag import Lag
from gossipknn.transport.connection import KEEP_ALIVE_S, LONGEST_BACKOFF_S
from gossipknn.transport.questions import Busy

SEARCHING_ROUND_S, SETTLED_ROUND_S = 0.1, 1.0  # At least.
# After this long with no answer, ask those who owe some whether they are busy, and give them as
# long again to say so.
LULL_S = 0.5
LONGEST_ROUND_S = 60.0  # So that a host that always says it is busy cannot stop another.
LONGEST_SLOW_ROUND_S = 600.0  # When a link is the cause, as a new round would only add to its load.
BUSY_WAIT_S = 10.0  # Then a host that is behind is asked again.
# Before it rests, a host goes on for a round for each peer that it knows, within these bounds.
# Its peers have by then pinged all whom they hold, so none keeps a profile that is out of date.
FEWEST_QUIET_ROUNDS, MOST_QUIET_ROUNDS = 12, 140


@dataclass(frozen=True, slots=True, kw_only=True)
class Pace:
    rhythm: Rhythm | None = None  # With none, a host never rests and leaves nothing behind.
    settled_round_s: float = SETTLED_ROUND_S
    keep_alive_s: int = KEEP_ALIVE_S  # Between MQTT's own pings.

    @property
    def poll_s(self) -> float:
        """Between looks at what has fallen due."""
        return self.settled_round_s / 4


# A launch counts rounds, and its hosts do not come back.
RESTLESS = Pace()
# A resting deployment begins to heal at most 3 s later than one that pings.
TABLE = Pace(rhythm=Rhythm(first_s=2, longest_s=2, grace_s=1))
# Its heartbeats and MQTT's pings come to three in four minutes, and a crash shows within 250 s.
MEMBER = Pace(rhythm=Rhythm(first_s=30, longest_s=235, grace_s=15), keep_alive_s=120)


class Rounds:
    """`review` is called after each, and after mail in a rest. It gives the settled share."""

    def __init__(
        self,
        driver: Driver,
        identity: Identity,
        lag: Lag,
        pace: Pace,
        review: Callable[[], Awaitable[float]],
    ) -> None:
        self.is_resting = False
        self._driver, self._identity, self._pace, self._review = driver, identity, pace, review
        self._lag = lag
        self._quiet, self._enough = 0, FEWEST_QUIET_ROUNDS  # Rounds with no change.
        self._hurry = asyncio.Event()
        self._connections = 0
        self._reviewed = 0  # Envelopes that had been heard by the last review.

    def wake(self) -> None:
        self._quiet, self._enough = 0, FEWEST_QUIET_ROUNDS

    def hurry(self) -> None:
        self.wake()
        self._hurry.set()

    async def run(self, heartbeats: Heartbeats, last_round: int | None) -> None:
        driver, trust_silence, others_back_at = self._driver, True, 0.0
        self._connections = driver.connection.counts["connections"]
        while driver.round != last_round:
            await driver.connection.is_up.wait()
            if self._has_reconnected():
                self._connections = driver.connection.counts["connections"]
                others_back_at = time.monotonic() + LONGEST_BACKOFF_S
                self.wake()
                await self._identity.claim()
            started = time.monotonic()
            trust_silence = await self._play(trust_silence and started > others_back_at)
            self._quiet += 1
            if await self._settled_share() >= SETTLED_SHARE and not driver.host.is_sampling:
                await self._pause(started + self._pace.settled_round_s - time.monotonic())
            await asyncio.sleep(started + SEARCHING_ROUND_S - time.monotonic())
            if self._pace.rhythm:
                await self._rest(heartbeats)

    async def _play(self, trust_silence: bool) -> bool:
        """One round. Returns whether the answers that are missing were really not sent."""
        driver = self._driver
        self._hurry.clear()
        await driver.work(partial(driver.host.tick, trust_silence))
        missed_before = _chances_to_miss_mail(driver)
        is_heard = await _await_answers(driver, self._identity, self._lag)
        if not is_heard and self._pace.keep_alive_s > KEEP_ALIVE_S and not self._has_reconnected():
            driver.connection.reconnect()  # So slow a keep-alive would take minutes to notice.
        return is_heard and _chances_to_miss_mail(driver) == missed_before

    async def _rest(self, heartbeats: Heartbeats) -> None:
        """Only answer, for as long as nothing changes and heartbeats vouch for all who are held."""
        try:
            while self._is_calm() and await self._may_rest(heartbeats):
                self.is_resting = True
                while self._is_calm() and self._reviewed == self._driver.envelopes_heard:
                    await self._pause(self._pace.settled_round_s)
                await self._settled_share()
        finally:
            self.is_resting = False

    async def _may_rest(self, heartbeats: Heartbeats) -> bool:
        host = self._driver.host
        held = await self._driver.work(partial(host.held_addresses, with_sample=False))
        hosts, present = set(map(host_in, held)), heartbeats.present()
        # A host that is there and has not been met may be across a split, which is slow to heal.
        wanted = len(held) + len(host.rows()) if present <= hosts else MOST_QUIET_ROUNDS
        self._enough = max(self._enough, min(wanted, MOST_QUIET_ROUNDS))
        return self._is_calm() and hosts <= present and not host.is_sampling

    def _is_calm(self) -> bool:
        return self._quiet >= self._enough and not self._has_reconnected()

    def _has_reconnected(self) -> bool:
        return self._connections != self._driver.connection.counts["connections"]

    async def _settled_share(self) -> float:
        self._reviewed = self._driver.envelopes_heard
        if (share := await self._review()) < 1:
            self.wake()
        return share

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._hurry.wait()


async def _await_answers(driver: Driver, identity: Identity, lag: Lag) -> bool:
    """Until they are in or no longer to be expected. Returns whether the broker passed an echo."""
    started, is_heard, counts = time.monotonic(), True, driver.connection.counts
    with closing(_Checks(driver)) as checks:
        while not await _all_answered(driver):
            owed, received = driver.awaited, counts["packets_received"]
            asked = checks.ask(owed)
            # The echo queues behind the same traffic, so the others' time to answer starts then.
            is_heard = await identity.echo()
            await asyncio.wait(asked, timeout=_lull_s(driver) if is_heard else 0)
            slow = lag.slow_hosts() & owed.keys()
            if is_heard:
                is_more_coming = checks.expect_more(owed, slow)
            elif not (is_more_coming := counts["packets_received"] > received):
                break  # Or else the echo is behind all that is still arriving.
            await driver.work(lambda: None)
            longest_s = LONGEST_SLOW_ROUND_S if slow or lag.behind_s else LONGEST_ROUND_S
            is_stuck = not is_more_coming and driver.awaited == owed
            if is_stuck or time.monotonic() > started + longest_s:
                break
    return is_heard


class _Checks:
    """A round's questions to the hosts that owe answers, of whether they are busy with them."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._asked: dict[str, asyncio.Task[bool | None]] = {}

    def ask(self, hosts: Collection[str]) -> list[asyncio.Task[bool | None]]:
        """But not those that have yet to reply, or have said no."""
        for host in hosts:
            if host not in self._asked:
                self._asked[host] = asyncio.create_task(self._is_busy(host))
        return [self._asked[host] for host in hosts]

    def expect_more(self, hosts: Collection[str], slow: Collection[str]) -> bool:
        """A host that does not reply is taken for gone, unless it is known to be slow."""
        replies = {host: self._take_reply(host) for host in hosts}
        return any(host in slow if reply is None else reply for host, reply in replies.items())

    def close(self) -> None:
        for check in self._asked.values():
            check.cancel()

    def _take_reply(self, host: str) -> bool | None:
        if not (check := self._asked[host]).done():
            return None
        if check.result() is not False:
            del self._asked[host]
        return check.result()

    async def _is_busy(self, host: str) -> bool | None:
        has_overtaken = self._driver.connection.has_unsent_for(host)
        with suppress(InputError):
            reply = await self._driver.caller.call(host, Busy(), bool, BUSY_WAIT_S)
            return None if reply is None else reply or has_overtaken
        return False


async def _all_answered(driver: Driver) -> bool:
    """False after a lull."""
    if driver.connection.queueing_s:  # Checks would take the gossip's share of the broker's rate.
        await driver.connection.flush()
    owed, lull_ends = None, 0.0
    while driver.awaited or driver.has_local_mail:
        if owed != driver.awaited or driver.has_local_mail:
            owed, lull_ends = driver.awaited, time.monotonic() + _lull_s(driver)
        if time.monotonic() >= lull_ends:
            return False
        driver.worked.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(lull_ends - time.monotonic()):
                await driver.worked.wait()
    return True


def _lull_s(driver: Driver) -> float:
    """Longer where a broker rations publishes, or the checks would crowd out the answers."""
    return LULL_S + 3 * driver.connection.queueing_s


def _chances_to_miss_mail(driver: Driver) -> tuple[int, ...]:
    counts = driver.connection.counts
    return counts["connections"], counts["unsent"], driver.dropped["shed"]
