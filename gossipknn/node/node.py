"""A node: one host on a network, from its first round to its goodbye."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from typing import NoReturn

from gossipknn.core.addresses import EVERYONE, address_of, host_in
from gossipknn.core.host.homecoming import KeptLists
from gossipknn.core.host.host import Host
from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.catalog import Catalog
from gossipknn.errors import InputError, UnknownPeer
from gossipknn.node.absence import KEEP_S, RENEW_S, Roll, SharedProfile, is_note_kept, packed
from gossipknn.node.driver import Driver
from gossipknn.node.heartbeats import Heartbeats
from gossipknn.node.joining import RIVAL_WAIT_S, Identity, Mismatches, check_settings
from gossipknn.node.lag import Lag
from gossipknn.node.operators import serve_operators
from gossipknn.node.pacing import RESTLESS, Pace, Rounds
from gossipknn.node.queries import serve_queries
from gossipknn.node.titles import Library
from gossipknn.node.warming import warm_up
from gossipknn.transport import questions
from gossipknn.transport.access import Access
from gossipknn.transport.questions import MAX_NAMES, HostStatus

log = logging.getLogger(__name__)

VERSION = version("gossipknn")
GOODBYE_WAIT_S = 10.0
GOODBYES_AT_ONCE = 1_000  # Peers. Each has about a hundred to send.


class Node:
    """`put` its ratings, then `run` it. With `patient`, it waits for a broker that is not up.

    On joining, it gives the hosts that were there before `rival_wait_s` to speak.
    """

    def __init__(
        self,
        name: str,
        access: Access,
        settings: Settings,
        catalog: Catalog | None = None,
        *,
        seed: int = 0,
        patient: bool = False,
        rival_wait_s: float = RIVAL_WAIT_S,
        pace: Pace = RESTLESS,
    ) -> None:
        if access.name not in (None, name):
            raise InputError(f"this login is for the host {access.name!r}, not for {name!r}")
        self.host, self.pace = Host(name, settings, seed), pace
        self.driver = Driver(self.host, access, patient)
        self.library = Library(self.driver, catalog)
        self.heartbeats = Heartbeats(self.driver, pace.rhythm, self._hear_of, self._stop_waiting)
        self.before_first_round: list[Callable[[], Awaitable[object]]] = []
        self.after_round: list[Callable[[], Awaitable[object]]] = [Mismatches(self.driver).report]
        self.before_leaving: list[Callable[[], Awaitable[object]]] = []
        self.has_joined = asyncio.Event()
        self.is_restarting = False
        self._identity = Identity(self.driver)
        self._rival_wait_s = rival_wait_s
        self._lag = Lag(self.driver)
        self._rounds = Rounds(self.driver, self._identity, self._lag, pace, self._review)
        self._started = time.monotonic()
        self._tally: Counter[str] = Counter()
        self._stopping, self._says_goodbye = asyncio.Event(), True
        self._note_due_at = 0.0  # By the wall clock, which goes on while a laptop sleeps.
        self._gone: asyncio.Queue[set[str]] = asyncio.Queue()  # Hosts: revoked, or not back.
        self.driver.connection.keep_alive_s = pace.keep_alive_s
        self.driver.connection.on_roster.append(self._gone.put_nowait)
        serve = partial(self.driver.answerer.serve, public=True)
        serve(questions.Status, self._answer_status)
        serve(questions.Busy, self._answer_busy)
        serve(questions.Forget, self._answer_forget)
        serve_queries(self.driver, self.library, self.neighborhood, self.advisers)
        serve_operators(self.driver)

    @property
    def is_resting(self) -> bool:
        """Whether its rounds have stopped because nothing changes."""
        return self._rounds.is_resting

    async def put(self, ratings: Ratings) -> None:
        """Let these users' peers join, or change their profiles."""
        await self._work(partial(self.host.put, ratings))
        self._announce_change()

    async def erase(self, peers: Sequence[str]) -> None:
        """Remove these peers, and have every host erase their profiles: the absent on return."""
        await self._work(partial(self.host.remove, peers, say_goodbye=False))
        await self.forget([address_of(self.host.name, peer) for peer in peers])
        for at in range(0, len(peers), MAX_NAMES):
            self.driver.caller.tell(EVERYONE, questions.Forget(list(peers[at : at + MAX_NAMES])))
        self._note_due_at = 0
        self._announce_change()
        await self.driver.connection.flush()

    async def come_home(self, lists: KeptLists, is_awaited: bool) -> None:
        """Take up the lists of an earlier life, and erase those of its peers that are not here."""
        await self.driver.work(partial(self.host.come_home, lists, is_awaited))
        if removed := set(lists.peers).difference(await self.driver.work(self.host.peers)):
            await self.erase(sorted(removed))

    async def forget(self, addresses: list[str]) -> None:
        """Erase all that is known here of these peers."""
        await self._work(partial(self.host.forget, addresses))
        for host in set(map(host_in, addresses)):
            self._hear_of(host)

    async def forget_if(self, is_gone: Callable[[str], bool]) -> None:
        """`is_gone` gets each address that is known here."""
        if gone := list(filter(is_gone, await self._known_addresses())):
            await self.forget(gone)

    async def neighborhood(self, peer: str) -> Neighborhood:
        """What a peer holds. It does not wait for a round."""
        if (found := self.host.neighborhood(peer)) is None:
            raise UnknownPeer(f"{self.host.name} has no peer named {peer!r}")
        await self.library.fetch_for(found)
        return found

    async def advisers(self, peer: str) -> Neighborhood:
        """What a peer recommends from. A person's node adds those whom it has archived."""
        return await self.neighborhood(peer)

    def status(self) -> HostStatus:
        counts = dict(self._tally) | self.driver.connection.counts
        return HostStatus(
            host=self.host.name,
            version=VERSION,
            settings=self.host.settings.record(),
            peers=counts.pop("peers", 0),
            settled=counts.pop("settled", 0),
            round=self.driver.round,
            uptime_s=time.monotonic() - self._started,
            counts=counts | {"resting": int(self.is_resting)},
            dropped=dict(self.driver.drops()),
            behind_s=round(self._lag.behind_s, 1),
            slow_hosts=tuple(sorted(self._lag.slow_hosts())[:MAX_NAMES]),
        )

    def stop(self, *, say_goodbye: bool = True) -> None:
        self._says_goodbye = say_goodbye
        self._stopping.set()

    def stop_to_restart(self) -> None:
        """In place of a goodbye, ask the others to keep its peers for a while."""
        self.is_restarting |= not self._stopping.is_set()
        self._stopping.set()

    async def run(self, rounds: int | None = None) -> None:
        """Gossip until `stop`. After `rounds`, it only answers."""
        try:
            log.info("loading the kernels, which the first run ever must compile")
            await self._work(partial(warm_up, self.host.settings))  # Or others would wait.
            async with self.driver.connection, asyncio.TaskGroup() as tasks:
                gossiping = tasks.create_task(self._gossip(rounds))
                erasing = tasks.create_task(self._erase_the_gone())
                await self._stopping.wait()
                gossiping.cancel()
                erasing.cancel()
                await asyncio.wait([gossiping])
                if self._says_goodbye and self.has_joined.is_set():
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._leave(), GOODBYE_WAIT_S)
        except ExceptionGroup as group:
            raise _first_of(group) from None
        finally:
            self.driver.close()

    async def _gossip(self, rounds: int | None) -> None:
        await self.driver.connection.is_up.wait()
        async with asyncio.TaskGroup() as tasks:
            has_company = tasks.create_task(check_settings(self.driver, self._rival_wait_s))
            await self._identity.claim(self._rival_wait_s)
        if not has_company.result():
            await self.driver.work(self.host.keep_all_shards)
        log.info("%s has joined", self.host.name)
        self.has_joined.set()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._identity.watch())
            tasks.create_task(self.driver.answer_mail())
            tasks.create_task(self._lag.watch())
            tasks.create_task(self.heartbeats.run(self.pace.poll_s))
            tasks.create_task(self._keep_note_fresh())
            for hook in self.before_first_round:
                await hook()
            await self._rounds.run(self.heartbeats, rounds)

    async def _review(self) -> float:
        await self._work(partial(self.host.wait_for, self.heartbeats.restarting()))
        for hook in self.after_round:
            await hook()
        return self._tally["settled"] / self._tally["peers"] if self._tally["peers"] else 1

    async def _work(self, job: Callable[[], object]) -> None:
        def then_tally() -> Counter[str]:
            job()
            tally = self.host.totals()
            tally.update(peers=len(self.host.rows()), settled=self.host.count_settled())
            return tally

        self._tally = await self.driver.work(then_tally)
        self.driver.inbox.peers = self._tally["peers"]

    def _announce_change(self) -> None:
        self.heartbeats.renew()
        self._rounds.hurry()

    def _hear_of(self, host: str) -> None:
        """It has come, changed or gone."""
        self.library.forget(host)
        self._rounds.wake()

    def _stop_waiting(self, host: str) -> None:
        log.warning("%s has not come back from its restart, so its peers are erased here", host)
        self._gone.put_nowait({host})

    async def _known_addresses(self) -> set[str]:
        return set(await self.driver.work(partial(self.host.held_addresses, with_sample=True)))

    async def _erase_the_gone(self) -> NoReturn:
        while True:
            await self._forget_hosts(await self._gone.get())

    async def _forget_hosts(self, hosts: set[str]) -> None:
        await self.forget_if(lambda address: host_in(address) in hosts)

    async def _keep_note_fresh(self) -> NoReturn:
        while True:
            await self._leave_note_if_due()
            await asyncio.sleep(self.pace.poll_s)

    async def _leave_note_if_due(self) -> None:
        if self.pace.rhythm and time.time() >= self._note_due_at:
            body = await self._note()
            self._note_due_at = time.time() + RENEW_S
            try:
                self.driver.connection.notes.leave(packed(body), KEEP_S)
            except InputError as error:
                log.warning("absent members will not learn of changes here: %s", error)

    async def _note(self) -> Roll | SharedProfile:
        return await self.driver.work(lambda: Roll.of(self.host.peers()))

    async def _leave(self) -> None:
        if self.is_restarting:  # First, as it answers nothing from now on.
            self.heartbeats.say_back_soon()
        for hook in self.before_leaving:
            await hook()
        await self._leave_note_if_due()
        await (self.driver.work(self.host.step_out) if self.is_restarting else self._say_goodbye())
        if self.pace.rhythm and self.driver.connection.is_up.is_set():
            await is_note_kept(self.driver.connection)
        await self.driver.connection.flush()
        await self._identity.echo()  # Closing with mail unread can lose what was just sent.
        log.info("%s has left%s", self.host.name, ", to be back soon" * self.is_restarting)

    async def _say_goodbye(self) -> None:
        peers = await self.driver.work(self.host.peers)
        for at in range(0, len(peers), GOODBYES_AT_ONCE):
            leaving = peers[at : at + GOODBYES_AT_ONCE]
            await self.driver.work(partial(self.host.remove, leaving, say_goodbye=True))
            await self.driver.connection.flush()
        self.heartbeats.say_goodbye()

    async def _answer_status(self, _: questions.Status, sender: str) -> HostStatus:
        return self.status()

    async def _answer_busy(self, _: questions.Busy, sender: str) -> bool:
        return self.driver.is_busy_for(sender)

    async def _answer_forget(self, question: questions.Forget, sender: str) -> None:
        await self.forget([address_of(sender, peer) for peer in question.peers])


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
