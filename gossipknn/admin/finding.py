"""How a gateway learns which host has a peer, and whether its profile is still the same.

It asks every time. That is cheap, since all the names that come up while one question is on its way
to a host travel together in the next.
"""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple, NoReturn

from cachetools import TTLCache

from gossipknn.core.addresses import address_of, host_in, name_in
from gossipknn.core.limits import MAX_PACKETS_PER_S
from gossipknn.errors import InputError, NetworkError, UnknownPeer
from gossipknn.transport import questions
from gossipknn.transport.calling import Answer
from gossipknn.transport.client import ANSWER_WAIT_S, Client
from gossipknn.transport.questions import MAX_NAMES, HostStatus, Question

CENSUS_EVERY_S = 2.0
HOST_GONE_AFTER_S = 10.0
RIVAL_WAIT_S = 0.1  # For other hosts to say that they have a name too, if any is that slow.
HOME_KEPT_S, MAX_HOMES = 600.0, 1_000_000
REFUSAL_KEPT_S, MAX_HOSTS = 60.0, 100_000
# Both are below what a host takes from one sender before it drops packets.
QUESTIONS_PER_S, MAX_OPEN_QUESTIONS = 0.9 * MAX_PACKETS_PER_S, 100
BURST_S = 1.0


class AmbiguousPeer(InputError):
    """Several hosts have a peer of that name."""


class HostLink:
    """All questions to one host."""

    def __init__(self, client: Client, host: str) -> None:
        self.host, self._client = host, client
        self._open, self._free_at = asyncio.Semaphore(MAX_OPEN_QUESTIONS), 0.0
        self._waiting: list[tuple[str, asyncio.Future[int | None]]] = []
        self._checking: asyncio.Task[None] | None = None

    async def ask(self, question: Question, kind: type[Answer]) -> Answer:
        async with self._open:
            now = time.monotonic()
            self._free_at = max(self._free_at, now - BURST_S) + 1 / QUESTIONS_PER_S
            if self._free_at > now:
                await asyncio.sleep(self._free_at - now)
            answer = await self._client.caller.call(self.host, question, kind, ANSWER_WAIT_S)
        if answer is None:
            raise NetworkError(f"{self.host} does not answer")
        return answer

    def version_of(self, peer: str) -> asyncio.Future[int | None]:
        """None if the host has no such peer. It is never from a question sent before this call."""
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((peer, future))
        if not self._checking or self._checking.done():
            self._checking = asyncio.create_task(self._check())
        return future

    async def _check(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:MAX_NAMES], self._waiting[MAX_NAMES:]
            try:
                found = await self.ask(
                    questions.Versions([peer for peer, _ in batch]), dict[str, int]
                )
            except (InputError, NetworkError) as error:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(NetworkError(error))
            else:
                for peer, future in batch:
                    if not future.done():
                        future.set_result(found.get(peer))


class Place(NamedTuple):
    line: HostLink
    name: str
    version: int


class Finder:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.hosts = TTLCache[str, HostStatus](MAX_HOSTS, HOST_GONE_AFTER_S)  # That will answer.
        self._refusers = TTLCache[str, bool](MAX_HOSTS, REFUSAL_KEPT_S)
        self._homes = TTLCache[str, str](MAX_HOMES, HOME_KEPT_S)
        self._lines: dict[str, HostLink] = {}

    @property
    def problem(self) -> str:
        """Why no peer can be found now. Empty if all is well."""
        if self.client.connection.problem or self.hosts:
            return self.client.connection.problem
        return "no host lets this login ask" if self._refusers else "no host answers"

    async def take_census(self) -> None:
        with suppress(NetworkError):
            await asyncio.gather(*map(self._admit, await self.client.hosts()))
        self._lines = {host: self._lines[host] for host in self.hosts}

    async def keep_census(self) -> NoReturn:
        while True:
            await asyncio.sleep(CENSUS_EVERY_S)
            await self.take_census()

    async def find(self, peer: str) -> Place:
        """`peer` is a name, or HOST/NAME."""
        if problem := self.problem:
            raise NetworkError(problem)
        home, name = self._homes.get(peer), peer
        if host_in(peer) in self._lines and name_in(peer):
            home, name = host_in(peer), name_in(peer)
        if (line := self._lines.get(home or "")) and (version := await line.version_of(name)):
            return Place(line, name, version)
        places = await self._search(peer)
        # The same profile on two hosts is one user, on the way from one shard to another.
        if len({place.version for place in places}) > 1:
            choices = " or ".join(sorted(address_of(place.line.host, peer) for place in places))
            raise AmbiguousPeer(f"several hosts have a peer named {peer!r}: ask for {choices}")
        if places:
            self._homes[peer] = places[0].line.host
            return places[0]
        if home and not line:
            raise NetworkError(f"{home}, the host of {peer!r}, does not answer")
        self._homes.pop(peer, None)
        raise UnknownPeer(f"no host that answers has a peer named {peer!r}")

    def hosts_now(self) -> list[str]:
        if problem := self.problem:
            raise NetworkError(problem)
        return sorted(self._lines)

    async def ask_any(self, subject: object, question: Question, kind: type[Answer]) -> Answer:
        """Hosts answer a little differently, so one subject goes to one host, page after page.

        Subjects are spread over the hosts with many peers, which have the most to go by.
        """
        peers = {
            host: status.peers for host in self.hosts_now() if (status := self.hosts.get(host))
        }
        many = max(peers.values(), default=0) / 2
        hosts = sorted(peers, key=lambda host: (peers[host] < many, hash((subject, host))))
        failure = NetworkError("no host answers")
        for line in [self._lines[host] for host in hosts[:2]]:
            try:
                return await line.ask(question, kind)
            except NetworkError as error:
                failure = error
        raise failure

    async def _search(self, peer: str) -> list[Place]:
        asked = {line.version_of(peer): line for line in self._lines.values()}
        places: list[Place] = []
        failure = None
        try:
            while asked:
                first, patience = asyncio.FIRST_COMPLETED, RIVAL_WAIT_S if places else None
                done, _ = await asyncio.wait(asked, timeout=patience, return_when=first)
                if not done:
                    break
                for future in done:
                    line = asked.pop(future)
                    if error := future.exception():
                        failure = error
                    elif version := future.result():
                        places.append(Place(line, peer, version))
        finally:
            for future in asked:
                future.cancel()
        if failure and not places:
            raise failure  # The silent host may be the one that has it.
        return places

    async def _admit(self, status: HostStatus) -> None:
        host = status.host
        if host in self._refusers:
            return
        if not (line := self._lines.get(host)):
            line = HostLink(self.client, host)
            try:
                await line.ask(questions.Versions([]), dict[str, int])
            except InputError:
                self._refusers[host] = True
                return
            except NetworkError:
                return
        self._lines[host], self.hosts[host] = line, status
