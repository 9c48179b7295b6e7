"""Asking a running network, from Python."""

import secrets
from collections.abc import AsyncIterator, Callable, Collection
from typing import Any, Self, TypedDict, Unpack

from gossipknn.core.addresses import JOIN_CHANNEL, address_of, host_in, is_host_name, name_in
from gossipknn.errors import InputError, NetworkError, UnknownPeer
from gossipknn.recommend.answers import Recommendation, several
from gossipknn.transport import questions
from gossipknn.transport.access import Access
from gossipknn.transport.calling import Answer, Caller
from gossipknn.transport.connection import Connection
from gossipknn.transport.questions import FilmPage, HostStatus, Neighbor, Question

ANSWER_WAIT_S = 3.0
PAGE_WAIT_S = 30.0
LOCATE_WAIT_S = 2.0
STATUS_LULL_S = 0.4
MAX_REMEMBERED_PEERS = 1_000_000

Texts = str | Collection[str]


class Choices(TypedDict, total=False):
    """What any request for films may say. Each is as in `recommend.answers.Wishes`."""

    offset: int
    genre: Texts | None
    min_year: int | None
    max_year: int | None
    exclude: Texts
    variety: bool
    by_title: bool


class Client:
    """Use it with `async with`. A peer is given by its name, or as `HOST/NAME`.

    After a host has claimed a name, others have `rival_wait_s` to say that they have it too.
    `on_notice` is given whatever a host says beside an answer: what it took a title for.
    """

    def __init__(
        self,
        broker: str | Access,
        *,
        rival_wait_s: float = 0.1,
        on_notice: Callable[[str], object] = lambda _: None,
    ) -> None:
        self.access = Access((broker,)) if isinstance(broker, str) else broker
        name = self.access.name or f"client-{secrets.token_hex(6)}"
        self.connection = Connection(self.access, name, lambda packet: self.caller.hear(packet))
        self.caller: Caller = Caller(self.connection, on_notice)
        self._rival_wait_s = rival_wait_s
        self._addresses: dict[str, str] = {}

    async def __aenter__(self) -> Self:
        await self.connection.listen([], self.caller.conversation)
        await self.connection.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.connection.__aexit__()

    async def recommend(
        self, peer: str, n: int = 10, **choices: Unpack[Choices]
    ) -> list[Recommendation]:
        def question(name: str) -> Question:
            return questions.Recommend(name, **_wishes(n, choices))

        return await self._ask_peer(peer, question, list[Recommendation])

    async def for_visitor(
        self, liked: Texts, n: int = 10, *, disliked: Texts = (), **choices: Unpack[Choices]
    ) -> list[Recommendation]:
        """Films for someone with no peer, from the ids or titles of a few. Nothing is stored."""
        question = questions.Visitor(several(liked), several(disliked), **_wishes(n, choices))
        return await self._ask_any_host(question, list[Recommendation])

    async def similar(
        self, film: str, n: int = 10, **choices: Unpack[Choices]
    ) -> list[Recommendation]:
        """Films like one, given by its id or its title."""
        question = questions.Similar(film, **_wishes(n, choices))
        return await self._ask_any_host(question, list[Recommendation])

    async def recommend_all(
        self, n: int = 10, **choices: Unpack[Choices]
    ) -> AsyncIterator[tuple[str, list[Recommendation]]]:
        """Each peer's name and films, host after host."""
        if not (hosts := await self.hosts()):
            raise self._no_host()
        for status in hosts:
            start: int | None = 0
            while start is not None:
                question = questions.Everybody(start, **_wishes(n, choices))
                page = await self._ask_host(status.host, question, FilmPage, PAGE_WAIT_S)
                for entry in page.films.items():
                    yield entry
                start = page.next

    async def predict(self, peer: str, film: str, *, by_title: bool = False) -> Recommendation:
        """What the peer makes of one film, given by its id or its title."""
        return await self._ask_peer(
            peer, lambda name: questions.Predict(name, film, by_title), Recommendation
        )

    async def neighbors(self, peer: str) -> list[Neighbor]:
        return await self._ask_peer(peer, questions.Neighbors, list[Neighbor])

    async def hosts(self) -> list[HostStatus]:
        """Every host that answers, by name."""
        self._require_connection()
        found = await self.caller.gather(
            questions.Status(), HostStatus, LOCATE_WAIT_S, STATUS_LULL_S
        )
        return [found[host] for host in sorted(found)]

    async def any_host(self, wait_s: float) -> HostStatus | None:
        """One host's status, without troubling them all."""
        return await self.caller.call(JOIN_CHANNEL, questions.Status(), HostStatus, wait_s)

    async def locate(self, peer: str) -> str:
        """The address, `HOST/NAME`, of a peer."""
        host, name = host_in(peer), name_in(peer)
        if name and is_host_name(host):  # It may yet be a plain name with a slash in it.
            question = questions.Locate(name)
            if await self.caller.call(host, question, bool, LOCATE_WAIT_S / 2):
                return peer
        found = await self.caller.gather(
            questions.Locate(peer), bool, LOCATE_WAIT_S, self._rival_wait_s
        )
        addresses = [address_of(host, peer) for host in sorted(found)]
        if len(addresses) > 1 and self.access.name in found:
            return address_of(str(self.access.name), peer)
        if len(addresses) > 1:
            raise InputError(f"several hosts have {peer!r}: ask for {' or '.join(addresses[:5])}")
        if not addresses:
            self._require_connection()
            raise UnknownPeer(
                f"no host of the network {self.access.network!r} has a peer named {peer!r}:"
                " `gossipknn status` shows who is there"
            )
        return addresses[0]

    async def _ask_peer(
        self, peer: str, question: Callable[[str], Question], kind: type[Answer]
    ) -> Answer:
        self._require_connection()
        remembered = self._addresses.get(peer)
        address = remembered or await self.locate(peer)
        try:
            host, asked = host_in(address), question(name_in(address))
            answer = await self.caller.call(host, asked, kind, ANSWER_WAIT_S)
            if answer is None:
                raise NetworkError(f"{host}, the host of {peer!r}, does not answer")
        except (InputError, NetworkError):
            self._addresses.pop(peer, None)
            if not remembered:
                raise
            return await self._ask_peer(peer, question, kind)  # It may have moved.
        if len(self._addresses) >= MAX_REMEMBERED_PEERS:
            self._addresses.clear()
        self._addresses[peer] = address
        return answer

    async def _ask_any_host(self, question: Question, kind: type[Answer]) -> Answer:
        self._require_connection()
        if not (status := await self.any_host(LOCATE_WAIT_S)):
            raise self._no_host()
        return await self._ask_host(status.host, question, kind, ANSWER_WAIT_S)

    async def _ask_host(
        self, host: str, question: Question, kind: type[Answer], wait_s: float
    ) -> Answer:
        if (answer := await self.caller.call(host, question, kind, wait_s)) is None:
            raise NetworkError(f"the host {host} does not answer")
        return answer

    def _no_host(self) -> NetworkError:
        return NetworkError(f"no host of the network {self.access.network!r} answers")

    def _require_connection(self) -> None:
        if not self.connection.is_up.is_set():
            raise NetworkError(self.connection.problem)


def _wishes(n: int, choices: Choices) -> dict[str, Any]:
    genres, exclude = several(choices.get("genre")), several(choices.get("exclude"))
    return {"n": n, **choices, "genre": genres, "exclude": exclude}
