"""The embedded broker's work: MQTT 3.1.1 at QoS 0, with nothing kept once a client has gone.

amqtt reads and writes the packets. Its own `Broker` is not used, as that sends wills and retained
messages past the access list, lets a client that has not logged in end another's session, bounds
neither a packet nor a queue, never drops a silent client, and tries every filter on every message.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from amqtt.adapters import BufferReader, StreamReaderAdapter
from amqtt.codecs_amqtt import read_or_raise
from amqtt.errors import AMQTTError, MQTTError, NoDataError
from amqtt.mqtt import packet_class
from amqtt.mqtt.connack import (
    CONNECTION_ACCEPTED,
    NOT_AUTHORIZED,
    SERVER_UNAVAILABLE,
    UNACCEPTABLE_PROTOCOL_VERSION,
    ConnackPacket,
)
from amqtt.mqtt.packet import CONNECT, PINGREQ, PUBLISH, SUBSCRIBE, UNSUBSCRIBE, MQTTFixedHeader
from amqtt.mqtt.pingresp import PingRespPacket
from amqtt.mqtt.puback import PubackPacket
from amqtt.mqtt.publish import PublishPacket
from amqtt.mqtt.suback import SubackPacket
from amqtt.mqtt.unsuback import UnsubackPacket
from paho.mqtt.matcher import MQTTMatcher

from gossipknn.broker.permissions import permissions_of
from gossipknn.broker.roster import Roster

LOGIN_WAIT_S = 10.0
LONGEST_KEEP_ALIVE_S = 300
MAX_LOGIN_BYTES = 4_096
MAX_PACKET_BYTES = 2**20  # The largest envelope fits, with its topic.
MAX_CONNECTIONS_PER_LOGIN = 64
MAX_FILTERS, MAX_TOPIC_LENGTH = 64, 256  # A host needs 19 filters of up to 206 characters.
MAX_UNREAD_BYTES = 64_000_000  # For one client. Past it, messages for that client are dropped.

_MQTT_3_1_1, _REFUSED = 4, 0x80
_Tree: Any = MQTTMatcher  # Topic filters, each with a value, found by walking a topic's levels.


@dataclass(eq=False)
class _Client:
    transport: asyncio.WriteTransport
    login: str | None = None
    password: str | None = None
    may_send: Any = None  # Trees of filters. None allows all.
    may_read: Any = None
    filters: set[str] = field(default_factory=set)

    def write(self, packet: bytes) -> None:
        transport = self.transport
        if not transport.is_closing() and transport.get_write_buffer_size() < MAX_UNREAD_BYTES:
            transport.write(packet)


class Relay:
    """With no roster, anyone may connect, send and read."""

    def __init__(self, roster: Roster | None = None) -> None:
        self.clients: set[_Client] = set()
        self.readers = _Tree()  # Of each filter, as a set.
        self._roster = roster

    def follow(self, roster: Roster) -> None:
        """Go by this roster from now on, and cut off those whom it does not admit."""
        self._roster = roster
        for client in self.clients:
            if client.login and not roster.admits(client.login, client.password):
                client.transport.abort()

    async def close(self) -> None:
        while self.clients:
            for client in self.clients:
                client.transport.abort()
            await asyncio.sleep(0)

    async def serve(self, stream: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client, reader = _Client(writer.transport), StreamReaderAdapter(stream)
        self.clients.add(client)
        try:
            with suppress(OSError, ValueError, AMQTTError, MQTTError, NoDataError):
                hello = await _read(reader, MAX_LOGIN_BYTES, LOGIN_WAIT_S)
                if self._log_in(client, hello):
                    keep_alive_s = min(hello.keep_alive or 0xFFFF, LONGEST_KEEP_ALIVE_S)
                    while self._obey(
                        client, await _read(reader, MAX_PACKET_BYTES, 1.5 * keep_alive_s)
                    ):
                        pass
        finally:
            self.clients.remove(client)
            self._unsubscribe(client, list(client.filters))
            client.transport.abort()  # `close` would wait for one who has stopped reading.

    def _log_in(self, client: _Client, hello: Any) -> bool:
        if hello.fixed_header.packet_type != CONNECT:
            return False
        verdict = CONNECTION_ACCEPTED
        if hello.proto_level != _MQTT_3_1_1:
            verdict = UNACCEPTABLE_PROTOCOL_VERSION
        elif roster := self._roster:
            same_login = sum(other.login == hello.username for other in self.clients)
            if not roster.admits(hello.username, hello.password):
                verdict = NOT_AUTHORIZED
            elif same_login >= MAX_CONNECTIONS_PER_LOGIN:
                verdict = SERVER_UNAVAILABLE
            else:
                client.login, client.password = hello.username, hello.password
                rule = permissions_of(roster.network, hello.username)
                client.may_send, client.may_read = _tree_of(rule.send), _tree_of(rule.read)
        client.write(ConnackPacket.build(0, verdict).to_bytes())
        return bool(verdict == CONNECTION_ACCEPTED)

    def _obey(self, client: _Client, packet: Any) -> bool:
        """Returns whether the connection goes on."""
        kind = packet.fixed_header.packet_type
        if client.transport.is_closing():  # What a revoked member had sent ahead goes no further.
            return False
        if kind == PUBLISH and packet.qos < 2:
            self._publish(client, packet.topic_name, packet.data)
            reply = PubackPacket.build(packet.packet_id) if packet.qos else None
        elif kind == SUBSCRIBE:
            codes = [self._subscribe(client, wanted) for wanted, _ in packet.payload.topics]
            reply = SubackPacket.build(packet.variable_header.packet_id, codes)
        elif kind == UNSUBSCRIBE:
            self._unsubscribe(client, packet.payload.topics)
            reply = UnsubackPacket.build(packet.variable_header.packet_id)
        elif kind == PINGREQ:
            reply = PingRespPacket.build()
        else:
            return False
        if reply:
            client.write(reply.to_bytes())
        return True

    def _publish(self, sender: _Client, topic: str, payload: bytes) -> None:
        if "+" not in topic and "#" not in topic and _allows(sender.may_send, topic):
            packet = PublishPacket.build(topic, payload, None, False, 0, False).to_bytes()
            for client in set().union(*self.readers.iter_match(topic)):
                client.write(packet)

    def _subscribe(self, client: _Client, wanted: str) -> int:
        # A `+` in a filter is allowed only by a `+` in the rule, but a `#` spans more levels.
        is_too_wide = client.may_read is not None and "#" in wanted
        is_full = len(client.filters) >= MAX_FILTERS
        if is_too_wide or is_full or not _allows(client.may_read, wanted):
            return _REFUSED
        client.filters.add(wanted)
        try:
            self.readers[wanted].add(client)
        except KeyError:
            self.readers[wanted] = {client}
        return 0

    def _unsubscribe(self, client: _Client, unwanted: list[str]) -> None:
        for one in client.filters.intersection(unwanted):
            client.filters.remove(one)
            self.readers[one].remove(client)
            if not self.readers[one]:
                del self.readers[one]


async def _read(reader: Any, most_bytes: int, wait_s: float) -> Any:
    async with asyncio.timeout(wait_s):
        header = await MQTTFixedHeader.from_stream(reader)
        if header is None or header.remaining_length > most_bytes:
            raise MQTTError
        body = await read_or_raise(reader, header.remaining_length)
    return await packet_class(header).from_stream(BufferReader(body), header)


def _tree_of(filters: list[str]) -> Any:
    tree = _Tree()
    for one in filters:
        tree[one] = True
    return tree


def _allows(tree: Any, topic: str) -> bool:
    return len(topic) <= MAX_TOPIC_LENGTH and (tree is None or any(tree.iter_match(topic)))
