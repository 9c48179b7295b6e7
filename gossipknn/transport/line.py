"""One MQTT session, from CONNECT until it drops, kept within what the broker allows."""

import asyncio
import logging
import math
import secrets
import socket
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping, Set
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

import aiomqtt

from gossipknn.core.addresses import packet_size
from gossipknn.core.limits import MAX_ENVELOPE_BYTES
from gossipknn.transport.access import Access, Endpoint
from gossipknn.transport.topics import Topics
from gossipknn.transport.window import LEAST_BYTES, PARTS, TOKEN_BYTES, Window

log = logging.getLogger(__name__)
_library_log = logging.getLogger(f"{__name__}.mqtt")
_library_log.disabled = True  # It would log each failure again, in its own words.

CONNECT_TIMEOUT_S = 3.5  # Not 4, when NATS hangs up: aiomqtt raises if the two coincide.
ANSWER_TIMEOUT_S = 30  # Longer than a connection may take, as a busy broker answers in its turn.
MAX_SUBSCRIPTIONS = 10  # EMQX Serverless.
MAX_FILTERS_AT_ONCE = 8  # AWS IoT Core.
HOSTED_PAYLOAD_BYTES = 120_000  # AWS IoT Core allows 128 kB.
SURE_PAYLOAD_BYTES = 2_000  # Any more is tried on the broker first.
HEADROOM_BYTES = 400  # For a seal, and for the topic, which some brokers count.
PACE_WINDOW_S = 1.2  # Not 1, as packets bunch up on their way.
ORDINARY_SHARE = 0.7
OVERTAKING_S = 0.3  # How long after a later message an earlier one may still arrive.

_ECHO = b"~"


class Refusal(aiomqtt.MqttError):
    """What a broker's settings forbid, so that trying again is unlikely to help."""


@dataclass
class Ceiling:
    """The largest payload worth trying. It outlasts a line, as a larger one may end the line."""

    size: int

    @classmethod
    def of(cls, access: Access) -> "Ceiling":
        return cls(HOSTED_PAYLOAD_BYTES if access.publishes_per_s else MAX_ENVELOPE_BYTES)


class Line:
    """`receive` gets each message's topic and payload, and whether the broker had retained it.

    `on_room` is called when the link to the broker has room for more.
    """

    def __init__(
        self,
        access: Access,
        name: str,
        receive: Callable[[str, bytes, bool], None],
        on_room: Callable[[], None],
        counts: Counter[str],
        ceiling: Ceiling,
    ) -> None:
        # Also a conversation, for what is meant for this line alone.
        self.id = secrets.token_hex(12)
        self.began_ns = time.monotonic_ns()
        # AWS IoT Core sends a retained message only to a filter that has no wildcard.
        self.needs_exact_topics = False
        # Where publishes are rationed, small parts and their marks would use them up.
        self.least_window = PARTS * HOSTED_PAYLOAD_BYTES if access.publishes_per_s else LEAST_BYTES
        self.window = Window(self.least_window, ANSWER_TIMEOUT_S, on_room)
        self._access, self._receive, self._counts = access, receive, counts
        topics = Topics(access.network)
        self._echo_topic = topics.of(name, name, self.id)
        self._ceiling, self._largest_passed = ceiling, SURE_PAYLOAD_BYTES
        self._wanted: dict[str, Set[str]] = {"line": {topics.of("+", name, self.id)}}
        self._filters: set[str] = set()
        self._subscribing, self._pacing = asyncio.Lock(), asyncio.Lock()
        self._published_at: deque[float] = deque(maxlen=access.publishes_per_s or 0)
        self._echoes: dict[bytes, asyncio.Event] = {}
        self._found: dict[str, bytes] | None = None
        self._retaining = 0

    @asynccontextmanager
    async def connected(self, endpoint: Endpoint, keep_alive_s: int) -> AsyncIterator[None]:
        """The block is cancelled, and an error raised, when the line drops or its work fails."""
        self._client = _new_client(self._access, endpoint, keep_alive_s, self._hear)
        async with AsyncExitStack() as stack:
            # aiomqtt leaves the socket open if the broker is too slow to accept it, and its own
            # callback fails if that wait was cancelled.
            stack.callback(self._client._client.disconnect)
            stack.callback(setattr, self._client._client, "on_disconnect", None)
            await stack.enter_async_context(self._client)
            self._tasks = await stack.enter_async_context(asyncio.TaskGroup())
            self.start(self._raise_when_lost())
            yield

    def start(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[object] | None:
        """Do it for as long as the line lasts."""
        try:
            return self._tasks.create_task(work)
        except RuntimeError:  # It is dropping.
            work.close()
            return None

    def hang_up(self, why: str) -> None:
        async def fail() -> None:
            raise aiomqtt.MqttError(why)

        self.start(fail())

    async def finish(self, work: Coroutine[Any, Any, object]) -> bool:
        """For tasks that outlive the line. Returns whether the work was done before it dropped."""
        if task := self.start(work):
            await asyncio.wait([task])
        return task is not None and not task.cancelled() and not task.exception()

    def want(self, purpose: str, filters: Set[str]) -> None:
        """These in place of any with the same purpose, from the next `subscribe` or `look` on."""
        self._wanted[purpose] = filters

    async def subscribe(self, purpose: str, filters: Set[str]) -> None:
        self.want(purpose, filters)
        async with self._subscribing:
            await self._update()

    async def look(self, filters: Iterable[str]) -> dict[str, bytes]:
        """What the broker retains under these, by topic. `receive` gets it too."""
        waiting, found = sorted(filters), dict[str, bytes]()
        while waiting:
            async with self._subscribing:
                room = max(MAX_SUBSCRIPTIONS - sum(map(len, self._wanted.values())), 1)
                batch, waiting, self._found = set(waiting[:room]), waiting[room:], found
                await self._update(afresh=batch)
                await self.echo()
                self._found = None
                await self._update()
        return found

    def wait_s(self, is_ordinary: bool = False) -> float:
        """Until a publish is allowed. An ordinary one leaves room for the urgent."""
        if is_ordinary and (wait_s := self.window.wait_s()):
            return wait_s
        most = math.ceil((self._published_at.maxlen or 0) * (ORDINARY_SHARE if is_ordinary else 1))
        if not most or len(self._published_at) < most:
            return 0
        return self._published_at[-most] + PACE_WINDOW_S - time.monotonic()

    async def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        await self._publish(topic, payload, retain)
        if token := self.window.add(packet_size(topic, payload)):
            await self._publish(self._echo_topic, _ECHO + token)

    async def retain(self, payloads: Mapping[str, bytes]) -> None:
        """By topic. An empty one clears its topic."""
        self._retaining += 1
        for topic, payload in payloads.items():
            await self.publish(topic, payload, retain=True)
        await self.echo()
        self._retaining -= 1

    async def echo(self) -> None:
        """Returns when a message to ourselves is back, and so all that was ahead of it."""
        arrived = await self._send_echo(0)
        if not await is_set_within(arrived, ANSWER_TIMEOUT_S):
            raise Refusal("it does not pass on our messages to ourselves")

    async def room_for(self, wanted: int) -> int:
        """How many bytes to put in one message. Some brokers drop more without a word."""
        ceiling = self._ceiling
        while self._largest_passed < min(wanted, ceiling.size):
            before, tried = ceiling.size, min(4 * wanted, ceiling.size)
            ceiling.size = max(tried // 2, SURE_PAYLOAD_BYTES)  # Now, as others hang up instead.
            arrived = await self._send_echo(tried + HEADROOM_BYTES)
            await self.echo()
            if await is_set_within(arrived, OVERTAKING_S):
                ceiling.size, self._largest_passed = before, max(tried, self._largest_passed)
            else:
                log.info("the broker drops messages of %d bytes, so ours will be split", tried)
        return self._largest_passed

    async def _send_echo(self, size: int) -> asyncio.Event:
        token = secrets.token_bytes(TOKEN_BYTES)
        arrived = self._echoes[token] = asyncio.Event()
        await self._publish(self._echo_topic, (_ECHO + token).ljust(size, b"\0"))
        return arrived

    async def _publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        if self._published_at.maxlen:
            async with self._pacing:
                await asyncio.sleep(self.wait_s())
                self._published_at.append(time.monotonic())
        # A slow line stretches the round. A dead one is for the keep-alive to notice.
        await self._client.publish(topic, payload, retain=retain, timeout=float("inf"))
        self._counts["packets_sent"] += 1
        self._counts["bytes_sent"] += packet_size(topic, payload)

    async def _update(self, afresh: Set[str] = frozenset()) -> None:
        """To subscribe afresh is to be sent what is retained, again."""
        before, self._filters = self._filters, set(afresh).union(*self._wanted.values())
        dropping = self._drop(before - self._filters)
        # Together, so that there is neither a gap nor an overlap to speak of.
        await asyncio.gather(dropping, self._add(self._filters - before | afresh))

    async def _add(self, filters: Set[str]) -> None:
        for batch in _batches_of(filters):
            wanted = [(one, 0) for one in batch]
            codes = await self._client.subscribe(wanted, timeout=ANSWER_TIMEOUT_S)
            for one, code in zip(batch, codes, strict=False):
                if getattr(code, "is_failure", False):
                    raise Refusal(f"it refuses this login a subscription to {one}")

    async def _drop(self, filters: Set[str]) -> None:
        for batch in _batches_of(filters):
            await self._client.unsubscribe(batch, timeout=ANSWER_TIMEOUT_S)

    async def _raise_when_lost(self) -> None:
        try:
            await anext(self._client.messages)  # It yields nothing.
        except aiomqtt.MqttError:
            if self._retaining:
                raise Refusal("it hung up when asked to retain a message") from None
            raise

    def _hear(self, message: aiomqtt.Message) -> None:
        topic, payload = message.topic.value, message.payload
        self._counts["packets_received"] += 1
        self._counts["bytes_received"] += packet_size(topic, payload)
        if topic == self._echo_topic and payload.startswith(_ECHO):
            self.window.confirm(token := payload[len(_ECHO) :][:TOKEN_BYTES])
            if arrived := self._echoes.pop(token, None):
                arrived.set()
            return
        if message.retain and self._found is not None:
            self._found[topic] = payload
        self._receive(topic, payload, message.retain)


async def is_set_within(event: asyncio.Event, wait_s: float | None) -> bool:
    try:
        async with asyncio.timeout(wait_s):
            return await event.wait()
    except TimeoutError:
        return event.is_set()


def _batches_of(filters: Set[str]) -> list[list[str]]:
    ordered, size = sorted(filters), MAX_FILTERS_AT_ONCE
    return [ordered[start : start + size] for start in range(0, len(ordered), size)]


def _new_client(
    access: Access,
    endpoint: Endpoint,
    keep_alive_s: int,
    receive: Callable[[aiomqtt.Message], None],
) -> aiomqtt.Client:
    class Direct(asyncio.Queue[Any]):
        """Keeps nothing: what may wait, and what is shed, is for the receiver to decide."""

        def put_nowait(self, message: aiomqtt.Message) -> None:
            receive(message)

    return aiomqtt.Client(
        endpoint.hostname,
        endpoint.port,
        username=endpoint.username or access.username,
        password=endpoint.password or access.password,
        # Whoever connects with a client's id throws that client out, so it is a secret.
        identifier=secrets.token_hex(11),
        clean_session=True,
        keepalive=keep_alive_s,
        timeout=CONNECT_TIMEOUT_S,
        transport="websockets" if endpoint.uses_websockets else "tcp",
        websocket_path=(endpoint.path or "/mqtt") if endpoint.uses_websockets else None,
        tls_context=access.tls_context() if endpoint.uses_tls else None,
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        queue_type=Direct,
        logger=_library_log,
    )
