"""Putting a question to one host or to many, and gathering the answers."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from itertools import count
from typing import TypeVar

import msgspec

from gossipknn.core.addresses import EVERYONE, SHARD_CHANNELS
from gossipknn.errors import InputError
from gossipknn.transport.connection import Connection
from gossipknn.transport.outbox import Packet
from gossipknn.transport.questions import Question

Answer = TypeVar("Answer")
MALFORMED = (msgspec.DecodeError, RecursionError, UnicodeError)

HANDSHAKE_S = 0.5  # A first question waits for a challenge and its proof, both through the broker.

_MAX_UNREAD_ANSWERS = 100_000  # More than a network has hosts.


class Response(msgspec.Struct, omit_defaults=True):
    id: int
    answer: msgspec.Raw = msgspec.Raw(b"null")
    error: str | None = None
    notices: Sequence[str] = ()  # What whoever asked should be told beside the answer.


class Caller:
    def __init__(
        self, connection: Connection, on_notice: Callable[[str], object] = lambda _: None
    ) -> None:
        # Answers come on a topic of their own, so that all who share a login get only theirs.
        self.conversation = secrets.token_hex(6)
        self._connection, self._on_notice = connection, on_notice
        self._ids = count(1)
        self._open: dict[int, asyncio.Queue[tuple[str, Response]]] = {}

    def hear(self, packet: Packet) -> None:
        try:
            response = msgspec.json.decode(packet.payload, type=Response)
            self._open[response.id].put_nowait((packet.sender, response))
        except (*MALFORMED, KeyError, asyncio.QueueFull):
            pass  # Malformed, or too late for anyone to care.

    def tell(self, recipient: str, question: Question, *, urgent: bool = False) -> None:
        """Expect no answer. Unless it is urgent, it goes behind the gossip that is waiting."""
        self._connection.send(recipient, _encoded(question), urgent=urgent)

    async def call(
        self, recipient: str, question: Question, kind: type[Answer], wait_s: float
    ) -> Answer | None:
        """The first answer, or None if there is none in time. A refusal raises InputError."""
        async with aclosing(self.answers(recipient, question, kind, wait_s, 0)) as answers:
            async for _, answer in answers:
                return answer
        return None

    async def gather(
        self, question: Question, kind: type[Answer], wait_s: float, lull_s: float
    ) -> dict[str, Answer]:
        """Ask every host. Returns the answers by host."""
        answers = self.answers(EVERYONE, question, kind, wait_s, lull_s)
        return {host: answer async for host, answer in answers}

    async def answers(
        self, recipient: str, question: Question, kind: type[Answer], wait_s: float, lull_s: float
    ) -> AsyncGenerator[tuple[str, Answer]]:
        """Each answer with its host: the first within `wait_s`, then until a lull of `lull_s`."""
        number, now = next(self._ids), asyncio.get_running_loop().time
        responses = self._open[number] = asyncio.Queue(_MAX_UNREAD_ANSWERS)
        payload = _encoded(question, id=number, reply_to=self.conversation)
        self._connection.send(recipient, payload, urgent=True)
        is_shared = recipient == EVERYONE or recipient in SHARD_CHANNELS
        handshake_s = HANDSHAKE_S if self._connection.access.is_sealed else 0
        deadline = now() + wait_s + handshake_s + self._connection.queueing_s
        last_deadline, may_be_held = deadline + lull_s, is_shared
        try:
            while True:
                try:
                    async with asyncio.timeout_at(deadline):
                        host, response = await responses.get()
                except TimeoutError:
                    if not (may_be_held and await self._connection.finish_handshakes()):
                        return
                    deadline = now() + lull_s + handshake_s
                    last_deadline, may_be_held = max(last_deadline, deadline), False
                    continue
                if not is_shared and host != recipient:
                    continue
                if response.error is not None:
                    if is_shared:  # One host's refusal must not cost the others' answers.
                        continue
                    raise InputError(response.error)
                try:
                    answer = msgspec.json.decode(response.answer, type=kind)
                except (*MALFORMED, InputError):
                    continue
                for notice in response.notices:
                    self._on_notice(notice)
                yield host, answer
                deadline = min(now() + lull_s, last_deadline)
        finally:
            del self._open[number]


def _encoded(question: Question, **header: object) -> bytes:
    try:
        fields = msgspec.to_builtins(question)
        msgspec.convert(fields, type(question))  # A host would refuse it, so say why now.
        return msgspec.json.encode({"ask": question.kind(), **header, **fields})
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"cannot ask that: {error}") from None
