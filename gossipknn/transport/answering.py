"""Taking questions off the wire, and sending back what their handlers say."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from gossipknn.core.limits import MAX_ENVELOPE_BYTES
from gossipknn.errors import InputError
from gossipknn.transport.calling import MALFORMED, Response
from gossipknn.transport.connection import Connection
from gossipknn.transport.outbox import Packet
from gossipknn.transport.paging import size_of
from gossipknn.transport.questions import Question

log = logging.getLogger(__name__)

Asked = TypeVar("Asked", bound=Question)
MAX_OPEN_PER_SENDER, MAX_OPEN = 256, 4_096
MAX_URGENT_BYTES = 50_000  # A larger answer is paced like gossip, or it would block the small ones.


class _Header(msgspec.Struct):
    ask: Annotated[str, msgspec.Meta(max_length=64)]
    id: int = 0
    reply_to: Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_-]{0,64}\Z")] = ""


class Noted(NamedTuple):
    """An answer, and what whoever asked should be told beside it."""

    answer: Any
    notices: Sequence[str]


class _Route(NamedTuple):
    kind: type[Question]
    handle: Callable[[Any, str], Awaitable[object]]
    public: bool


class Answerer:
    def __init__(self, connection: Connection, dropped: Counter[str]) -> None:
        self._connection, self._dropped = connection, dropped
        self._routes: dict[str, _Route] = {}
        self._open: dict[asyncio.Task[None], str] = {}  # With the sender of each.

    def serve(
        self,
        kind: type[Asked],
        handle: Callable[[Asked, str], Awaitable[object]],
        *,
        public: bool = False,
    ) -> None:
        """`handle` gets a question and its sender. It returns the answer, or None for silence.

        Unless it is `public`, only those whom the host's `Access` lets ask are served.
        """
        self._routes[kind.kind()] = _Route(kind, handle, public)

    def hear(self, packet: Packet) -> None:
        try:
            header = msgspec.json.decode(packet.payload, type=_Header)
        except MALFORMED:
            self._dropped["malformed"] += 1
            return
        from_sender = [*self._open.values()].count(packet.sender)
        if len(self._open) >= MAX_OPEN or from_sender >= MAX_OPEN_PER_SENDER:
            self._dropped["too fast"] += 1
            return
        task = asyncio.create_task(self._respond(header, packet))
        self._open[task] = packet.sender
        task.add_done_callback(self._open.pop)

    async def _respond(self, header: _Header, packet: Packet) -> None:
        try:
            if (answer := await self._answer(header.ask, packet)) is None:
                return
            answer, notices = answer if isinstance(answer, Noted) else (answer, ())
            response = Response(header.id, msgspec.Raw(msgspec.json.encode(answer)), None, notices)
            if len(response.answer) + size_of(notices) > MAX_ENVELOPE_BYTES - 100:
                raise InputError("the answer would be over 1 MB: ask for less")
        except InputError as error:
            response = Response(header.id, error=str(error))
        except Exception:
            log.exception("a fault while answering %r", header.ask)
            response = Response(header.id, error="the host met a fault: see its log")
        if header.reply_to:
            payload = msgspec.json.encode(response)
            urgent = len(payload) <= MAX_URGENT_BYTES
            self._connection.send(packet.sender, payload, header.reply_to, urgent=urgent)

    async def _answer(self, ask: str, packet: Packet) -> object:
        if (route := self._routes.get(ask)) is None:
            raise InputError(f"{ask!r} is no question: ask {', '.join(sorted(self._routes))}")
        if not route.public and not self._connection.lets_ask(packet.sender):
            self._dropped["not allowed"] += 1
            raise InputError(f"{packet.sender} may not ask about {self._connection.name}'s peers")
        try:
            question = msgspec.json.decode(packet.payload, type=route.kind)
        except MALFORMED as error:
            self._dropped["malformed"] += 1
            raise InputError(f"cannot understand the question: {error}") from None
        return await route.handle(question, packet.sender)
