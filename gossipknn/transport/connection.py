"""One connection to a broker, which comes back by itself."""

import asyncio
import logging
import random
import secrets
import socket
import ssl
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, NamedTuple, Self

import aiomqtt

from gossipknn.core.addresses import packet_size, topic_of
from gossipknn.errors import NetworkError
from gossipknn.transport.access import Access, Endpoint

log = logging.getLogger(__name__)
_library_log = logging.getLogger(f"{__name__}.mqtt")
_library_log.disabled = True  # It would log each failure again, in its own words.

CONNECT_TIMEOUT_S = 3.5  # Not 4, when NATS hangs up: aiomqtt raises if the two coincide.
# A broker that has gone without a word is noticed within two of these.
KEEP_ALIVE_S = 15
# Each wait is a random part of a limit that doubles, so that hosts do not all return at once.
FIRST_BACKOFF_S, LONGEST_BACKOFF_S = 0.2, 5.0
MAX_UNSENT_BYTES = 256_000_000  # Several rounds of a host with 100,000 peers.

_REFUSED = "it refused the login"


class Packet(NamedTuple):
    sender: str
    recipient: str
    payload: bytes
    conversation: str = ""  # Only an answer has one.


class Connection:
    """Sends as `name`, and hands `on_packet` all that arrives. Nothing is sent twice.

    Entering it raises NetworkError if no broker will have it, unless it is `patient`.
    """

    def __init__(
        self, access: Access, name: str, on_packet: Callable[[Packet], None], patient: bool = False
    ) -> None:
        self.access, self.name = access, name
        self.is_up = asyncio.Event()
        self.problem = "not yet connected"  # Why it is down, or was last.
        self.counts: Counter[str] = Counter()
        self._on_packet, self._patient = on_packet, patient
        self._client: aiomqtt.Client | None = None
        self._filters: set[str] = set()
        self._unsent: deque[Packet] = deque()
        self._unsent_bytes = 0
        self._has_unsent, self._all_sent = asyncio.Event(), asyncio.Event()
        self._all_sent.set()

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._stay_connected())
        if not self._patient:
            up = asyncio.create_task(self.is_up.wait())
            try:
                await asyncio.wait([self._task, up], return_when=asyncio.FIRST_COMPLETED)
            finally:
                up.cancel()
                if not self.is_up.is_set():
                    await self.__aexit__()
        return self

    async def __aexit__(self, *_: object) -> None:
        while not self._task.done():  # The library's own timeouts can swallow a cancellation.
            self._task.cancel()
            await asyncio.wait([self._task], timeout=CONNECT_TIMEOUT_S)
        if not self._task.cancelled():
            self._task.result()

    async def listen(self, recipients: Iterable[str], conversation: str) -> None:
        """From now on, receive just what is sent to these, and the answers in a conversation."""
        network = self.access.network
        filters = {topic_of(network, recipient, "+") for recipient in recipients}
        filters.add(topic_of(network, self.name, "+", conversation))
        before, self._filters = self._filters, filters
        if client := self._client:
            with suppress(aiomqtt.MqttError):  # The next connection subscribes afresh.
                await _subscribe(client, filters - before)
                if before - filters:
                    await client.unsubscribe(sorted(before - filters))

    def send(
        self, recipient: str, payload: bytes, conversation: str = "", *, urgent: bool = False
    ) -> None:
        packet = Packet(self.name, recipient, payload, conversation)
        (self._unsent.appendleft if urgent else self._unsent.append)(packet)
        self._unsent_bytes += len(payload)
        self._all_sent.clear()
        self._has_unsent.set()
        self._shed_down_to(MAX_UNSENT_BYTES if self._client else 0)

    def has_unsent_for(self, recipient: str) -> bool:
        return any(packet.recipient == recipient for packet in self._unsent)

    async def flush(self) -> None:
        await self._all_sent.wait()

    async def _stay_connected(self) -> None:
        endpoints, backoff = self.access.endpoints, FIRST_BACKOFF_S
        while True:
            # In random order, so that hosts spread over a cluster.
            for endpoint in random.sample(endpoints, len(endpoints)):
                try:
                    async with self._session(endpoint) as client:
                        backoff = FIRST_BACKOFF_S
                        await self._carry(client)
                except* (aiomqtt.MqttError, OSError) as errors:
                    self._note_problem(endpoint, errors.exceptions[0])
            if not self._patient and not self.counts["connections"]:
                raise NetworkError(self.problem)
            await asyncio.sleep(random.uniform(0, backoff))
            backoff = min(2 * backoff, LONGEST_BACKOFF_S)

    @asynccontextmanager
    async def _session(self, endpoint: Endpoint) -> AsyncIterator[aiomqtt.Client]:
        client = _new_client(self.access, endpoint, self._receive)
        async with AsyncExitStack() as stack:
            # aiomqtt leaves the socket open if the broker is too slow to accept it.
            stack.callback(client._client.disconnect)
            await stack.enter_async_context(client)
            self._client = client
            try:
                await _subscribe(client, self._filters)
                if self.counts["connections"]:
                    log.info("%s is connected again, to %s", self.name, endpoint)
                self.counts["connections"] += 1
                self.problem = ""
                self.is_up.set()
                yield client
            finally:
                self._client = None
                self.is_up.clear()
                self._shed_down_to(0)

    async def _carry(self, client: aiomqtt.Client) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._publish_unsent(client))
            await anext(client.messages)  # Yields nothing, but raises when the line drops.

    async def _publish_unsent(self, client: aiomqtt.Client) -> None:
        while True:
            await self._has_unsent.wait()
            while self._unsent:
                packet = self._take_oldest()
                topic = topic_of(
                    self.access.network, packet.recipient, self.name, packet.conversation
                )
                # A slow line stretches the round. A dead one is for the keep-alive to notice.
                await client.publish(topic, packet.payload, timeout=float("inf"))
                self.counts["packets_sent"] += 1
                self.counts["bytes_sent"] += packet_size(topic, packet.payload)
            self._has_unsent.clear()
            self._all_sent.set()

    def _receive(self, message: aiomqtt.Message) -> None:
        _, _, recipient, sender, *rest = message.topic.value.split("/")
        self.counts["packets_received"] += 1
        self.counts["bytes_received"] += packet_size(message.topic.value, message.payload)
        if not message.retain:  # A retained message would be a voice from the past.
            self._on_packet(Packet(sender, recipient, message.payload, *rest))

    def _take_oldest(self) -> Packet:
        self._unsent_bytes -= len(self._unsent[0].payload)
        return self._unsent.popleft()

    def _shed_down_to(self, most_bytes: int) -> None:
        while self._unsent_bytes > most_bytes:
            self._take_oldest()
            self.counts["unsent"] += 1
        if not most_bytes:
            self._all_sent.set()

    def _note_problem(self, endpoint: Endpoint, error: BaseException) -> None:
        cause = _explained(error)
        if not self.problem:
            log.warning("%s lost the broker at %s, and will keep trying", self.name, endpoint)
        elif cause == _REFUSED and self.counts["connections"] and _REFUSED not in self.problem:
            log.error("the broker now refuses %s's login: ask for a new invitation", self.name)
        self.problem = f"cannot use the broker at {endpoint}: {cause}"


def _new_client(
    access: Access, endpoint: Endpoint, receive: Callable[[aiomqtt.Message], None]
) -> aiomqtt.Client:
    class Direct(asyncio.Queue[Any]):
        """Keeps nothing: what may wait, and what is shed, is for the receiver to decide."""

        def put_nowait(self, message: aiomqtt.Message) -> None:
            receive(message)

    tls = ssl.create_default_context(cadata=access.certificate) if endpoint.uses_tls else None
    return aiomqtt.Client(
        endpoint.hostname,
        endpoint.port,
        username=endpoint.username or access.username,
        password=endpoint.password or access.password,
        # Whoever connects with a client's id throws that client out, so it is a secret.
        identifier=secrets.token_hex(11),
        clean_session=True,
        keepalive=KEEP_ALIVE_S,
        timeout=CONNECT_TIMEOUT_S,
        transport="websockets" if endpoint.uses_websockets else "tcp",
        websocket_path=(endpoint.path or "/mqtt") if endpoint.uses_websockets else None,
        tls_context=tls,
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        queue_type=Direct,
        logger=_library_log,
    )


async def _subscribe(client: aiomqtt.Client, filters: set[str]) -> None:
    if filters:
        # Longer than a connection may take, as a busy broker answers in its turn.
        codes = await client.subscribe([(text, 0) for text in sorted(filters)], timeout=30)
        if any(getattr(code, "is_failure", False) for code in codes):
            raise aiomqtt.MqttError("it does not let this login read this network's topics")


def _explained(error: BaseException) -> str:
    text = str(error)
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return f"its certificate is not trusted ({text})"
    if "Not authorized" in text or "Bad user name" in text:
        return _REFUSED
    if "refused" in text:
        return "nothing listens there. Start one with `gossipknn broker`, or check the URL"
    return text
