"""A node: one host on a network, from its first round to its goodbye."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version

from gossipknn.core.addresses import EVERYONE, JOIN_CHANNEL, address_of
from gossipknn.core.host.host import SETTLED_SHARE, Host
from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import SHARED_SETTINGS, Settings
from gossipknn.data.catalog import Catalog
from gossipknn.errors import InputError, UnknownPeer
from gossipknn.node import pacing
from gossipknn.node.driver import Driver
from gossipknn.node.identity import RIVAL_WAIT_S, Identity
from gossipknn.node.mismatches import Mismatches
from gossipknn.node.operators import serve_operators
from gossipknn.node.queries import serve_queries
from gossipknn.node.titles import Library
from gossipknn.node.warming import warm_up
from gossipknn.transport import questions
from gossipknn.transport.access import Access
from gossipknn.transport.connection import LONGEST_BACKOFF_S
from gossipknn.transport.questions import MAX_NAMES, HostStatus

log = logging.getLogger(__name__)

VERSION = version("gossipknn")
GOODBYE_WAIT_S = 10.0
GOODBYES_AT_ONCE = 1_000  # Peers. Each has about a hundred to send.


class Node:
    """`put` its ratings, then `run` it. With `patient`, it waits for a broker that is not up."""

    def __init__(
        self,
        name: str,
        access: Access,
        settings: Settings,
        catalog: Catalog | None = None,
        *,
        seed: int = 0,
        patient: bool = False,
    ) -> None:
        if access.name not in (None, name):
            raise InputError(f"this login is for the host {access.name!r}, not for {name!r}")
        self.host = Host(name, settings, seed)
        self.driver = Driver(self.host, access, patient)
        self.library = Library(self.driver, catalog)
        self.before_first_round: list[Callable[[], Awaitable[object]]] = []
        self.after_round: list[Callable[[], Awaitable[object]]] = []
        self.has_joined = asyncio.Event()
        self._identity = Identity(self.driver)
        self._started = time.monotonic()
        self._tally: Counter[str] = Counter()
        self._stopping, self._says_goodbye = asyncio.Event(), True
        self._hurry = asyncio.Event()
        serve = partial(self.driver.answerer.serve, public=True)
        serve(questions.Status, self._answer_status)
        serve(questions.Busy, self._answer_busy)
        serve(questions.Forget, self._answer_forget)
        serve_queries(self.driver, self.library, self.neighborhood, self.advisers)
        serve_operators(self.driver)
        self.after_round.append(Mismatches(self.driver).report)

    async def put(self, ratings: Ratings) -> None:
        """Let these users' peers join, or change their profiles."""
        await self._work(partial(self.host.put, ratings))
        self._hurry.set()

    async def erase(self, peers: Sequence[str]) -> None:
        """Remove these peers, and have every host that is online erase their profiles."""
        await self._work(partial(self.host.remove, peers, say_goodbye=False))
        await self.forget([address_of(self.host.name, peer) for peer in peers])
        for at in range(0, len(peers), MAX_NAMES):
            self.driver.caller.tell(EVERYONE, questions.Forget(list(peers[at : at + MAX_NAMES])))
        await self.driver.connection.flush()

    async def forget(self, addresses: list[str]) -> None:
        await self._work(partial(self.host.forget, addresses))

    async def neighborhood(self, peer: str) -> Neighborhood:
        """What a peer holds. It does not wait for a round."""
        if (found := self.host.neighborhood(peer)) is None:
            raise UnknownPeer(f"{self.host.name} has no peer named {peer!r}")
        await self.library.fetch_for(found.profiles)
        return found

    async def advisers(self, peer: str) -> Neighborhood:
        """What a peer recommends from. A person's node adds the neighbors that it has archived."""
        return await self.neighborhood(peer)

    def status(self) -> HostStatus:
        counts = dict(self._tally) | self.driver.connection.counts
        return HostStatus(
            host=self.host.name,
            version=VERSION,
            settings=self.host.settings.record(),
            peers=counts.pop("peers", 0),
            settled=counts.pop("settled", 0),
            round=self.host.round,
            uptime_s=time.monotonic() - self._started,
            counts=counts,
            dropped=dict(self.driver.dropped + self.host.refused.copy()),
        )

    def stop(self, *, say_goodbye: bool = True) -> None:
        self._says_goodbye = say_goodbye
        self._stopping.set()

    async def run(self, rounds: int | None = None) -> None:
        """Gossip until `stop`. After `rounds`, it only answers."""
        try:
            log.info("loading the kernels, which the first run ever must compile")
            await self._work(warm_up)  # Before joining, or others would wait for that.
            async with self.driver.connection, asyncio.TaskGroup() as tasks:
                gossiping = tasks.create_task(self._gossip(rounds))
                await self._stopping.wait()
                gossiping.cancel()
                await asyncio.wait([gossiping])
                if self._says_goodbye and self.has_joined.is_set():
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._say_goodbye(), GOODBYE_WAIT_S)
        except ExceptionGroup as group:
            raise _first_of(group) from None
        finally:
            self.driver.close()

    async def _gossip(self, rounds: int | None) -> None:
        await self.driver.connection.is_up.wait()
        async with asyncio.TaskGroup() as tasks:
            has_company = tasks.create_task(self._check_settings())
            await self._identity.claim()
        if not has_company.result():
            await self.driver.work(self.host.keep_all_shards)
        log.info("%s has joined", self.host.name)
        self.has_joined.set()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._identity.watch())
            tasks.create_task(self.driver.answer_mail())
            for hook in self.before_first_round:
                await hook()
            await self._run_rounds(rounds)

    async def _run_rounds(self, rounds: int | None) -> None:
        connection, trust_silence = self.driver.connection, True
        connections, others_back_at = connection.counts["connections"], 0.0
        while self.host.round != rounds:
            await connection.is_up.wait()
            if connections != (connections := connection.counts["connections"]):
                others_back_at = time.monotonic() + LONGEST_BACKOFF_S
                await self._identity.claim()
            started = time.monotonic()
            trust_silence &= started > others_back_at
            self._hurry.clear()
            await self.driver.work(partial(self.host.tick, trust_silence))
            trust_silence = await pacing.finish_round(self.driver, self._identity)
            await self._work(lambda: None)
            for hook in self.after_round:
                await hook()
            if self._tally["settled"] >= SETTLED_SHARE * self._tally["peers"]:
                with suppress(TimeoutError):
                    async with asyncio.timeout(started + pacing.SETTLED_ROUND_S - time.monotonic()):
                        await self._hurry.wait()
            await asyncio.sleep(started + pacing.SEARCHING_ROUND_S - time.monotonic())

    async def _work(self, job: Callable[[], object]) -> None:
        def then_tally() -> Counter[str]:
            job()
            tally = self.host.totals()
            tally.update(peers=len(self.host.rows()), settled=self.host.count_settled())
            return tally

        self._tally = await self.driver.work(then_tally)
        self.driver.inbox.peers = self._tally["peers"]

    async def _check_settings(self) -> bool:
        """Returns whether the network has a host to check them against."""
        call, ours = self.driver.caller.call, self.host.settings.record()
        if keeper := await call(JOIN_CHANNEL, questions.Status(), HostStatus, RIVAL_WAIT_S):
            for name, remedy in SHARED_SETTINGS.items():
                if (theirs := keeper.settings.get(name)) != ours[name]:
                    raise InputError(
                        f"this network's {name} is {theirs!r}, but this node's is"
                        f" {str(ours[name])!r}: {remedy}, or choose another --network"
                    )
        return keeper is not None

    async def _say_goodbye(self) -> None:
        peers = await self.driver.work(self.host.peers)
        for at in range(0, len(peers), GOODBYES_AT_ONCE):
            leaving = peers[at : at + GOODBYES_AT_ONCE]
            await self.driver.work(partial(self.host.remove, leaving, say_goodbye=True))
            await self.driver.connection.flush()
        await self._identity.echo()  # Closing with mail unread can lose what was just sent.
        log.info("%s has left", self.host.name)

    async def _answer_status(self, _: questions.Status, sender: str) -> HostStatus:
        return self.status()

    async def _answer_busy(self, _: questions.Busy, sender: str) -> bool:
        return self.driver.is_busy_for(sender)

    async def _answer_forget(self, question: questions.Forget, sender: str) -> None:
        await self.forget([address_of(sender, peer) for peer in question.peers])


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
