"""The embedded broker's work: MQTT 3.1.1, delivered at QoS 0.

amqtt, the one broker in Python, is not used. It sends wills and retained messages past the access
list, lets a client that has not logged in end another's session, bounds neither a packet nor a
queue, and accepts packets that the standard forbids.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache
from paho.mqtt.matcher import MQTTMatcher

from gossipknn.broker import packets
from gossipknn.broker.packets import Fields, Hello, Opcode, Publication, Verdict, encoded
from gossipknn.broker.permissions import Logins, permissions_of
from gossipknn.broker.store import NO_LOGIN, Store
from gossipknn.transport.line import HOSTED_PAYLOAD_BYTES
from gossipknn.transport.parts import retained_parts
from gossipknn.transport.topics import Topics

LOGIN_WAIT_S = 10.0
LONGEST_KEEP_ALIVE_S = 300
MAX_LOGIN_BYTES = 4_096
MAX_PACKET_BYTES = 2**20  # The largest envelope fits, with its topic and its seal.
MAX_CONNECTIONS_PER_LOGIN = 64
MAX_FILTERS, MAX_TOPIC_LENGTH = 64, 256  # A host needs 10 filters of up to 206 characters.
MAX_UNREAD_BYTES = 64_000_000  # For one client. Past it, messages for that client are dropped.
MAX_SESSIONS = 1_000  # Of clients that are away, and asked for their filters to be kept.

_LAST_ROSTER_GIVEN = "$gossipknn/roster"  # No login may read it.
_Tree: Any = MQTTMatcher  # Topic filters, each with a value, found by walking a topic's levels.


@dataclass(eq=False)
class _Client:
    transport: asyncio.WriteTransport
    login: str = NO_LOGIN
    password: bytes | None = None
    id: str = ""
    will: Publication | None = None
    may_send: Any = None  # Trees of filters. None allows all.
    may_read: Any = None
    filters: set[str] = field(default_factory=set)

    def write(self, packet: bytes) -> None:
        transport = self.transport
        if not transport.is_closing() and transport.get_write_buffer_size() < MAX_UNREAD_BYTES:
            transport.write(packet)


class Relay:
    """Until it is given logins to `follow`, anyone may connect, send and read."""

    def __init__(self, store: Store) -> None:
        self.clients: set[_Client] = set()
        self.readers = _Tree()  # Of each filter, as a set.
        self._store = store
        self._logins: Logins | None = None
        # Both by login and client id, so that no login can end or take over another's session.
        self._connected: dict[tuple[str, str], _Client] = {}
        self._sessions: LRUCache[tuple[str, str], set[str]] = LRUCache(MAX_SESSIONS)

    def follow(self, logins: Logins) -> None:
        """Go by these from now on, and cut off those whom they do not admit."""
        self._logins = logins
        if logins.roster:
            self._store.keep_only(logins.digests)
            self._retain_roster(logins)
        for client in self.clients:
            if client.login and not logins.admits(client.login, client.password):
                client.will = None
                client.transport.close()  # After the roster, which tells them why.

    async def close(self) -> None:
        while self.clients:
            for client in self.clients:
                client.transport.abort()
            await asyncio.sleep(0)

    async def serve(self, stream: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.clients.add(client := _Client(writer.transport))
        try:
            with suppress(OSError, EOFError, ValueError):
                hello = packets.hello_in(*await _read(stream, MAX_LOGIN_BYTES, LOGIN_WAIT_S))
                if (verdict := self._verdict_on(hello)) != Verdict.ACCEPTED:
                    client.write(encoded(Opcode.CONNACK, bytes([0, verdict])))
                    return
                assert hello
                self._admit(client, hello)
                wait_s = 1.5 * min(hello.keep_alive_s or 0xFFFF, LONGEST_KEEP_ALIVE_S)
                while self._obey(client, *await _read(stream, MAX_PACKET_BYTES, wait_s)):
                    pass
        finally:
            self.clients.remove(client)
            self._see_off(client)

    def _verdict_on(self, hello: Hello | None) -> Verdict:
        if hello is None:
            return Verdict.OTHER_VERSION
        if not (hello.client_id or hello.is_clean):
            return Verdict.ID_REJECTED
        if self._logins is None:
            return Verdict.ACCEPTED
        if not self._logins.admits(hello.username, hello.password):
            return Verdict.NOT_AUTHORIZED
        same_login = sum(other.login == hello.username for other in self.clients)
        return Verdict.ACCEPTED if same_login < MAX_CONNECTIONS_PER_LOGIN else Verdict.UNAVAILABLE

    def _admit(self, client: _Client, hello: Hello) -> None:
        client.id, client.will = hello.client_id, hello.will
        if self._logins:
            client.login, client.password = str(hello.username), hello.password
            rule = permissions_of(self._logins.network, client.login)
            client.may_send, client.may_read = _tree_of(rule.send), _tree_of(rule.read)
        key = client.login, client.id
        if earlier := self._connected.get(key):
            self._see_off(earlier)
        if client.id:
            self._connected[key] = client
        filters = self._sessions.pop(key, None)
        is_resumed = filters is not None and not hello.is_clean
        for one in filters if filters and is_resumed else ():
            self._subscribe(client, one)
        if not hello.is_clean:
            self._sessions[key] = set()
        client.write(encoded(Opcode.CONNACK, bytes([is_resumed, Verdict.ACCEPTED])))

    def _see_off(self, client: _Client) -> None:
        client.transport.abort()  # `close` would wait for one who has stopped reading.
        if self._connected.get(key := (client.login, client.id)) is client:
            del self._connected[key]
            if key in self._sessions:
                self._sessions[key] = set(client.filters)
        self._unsubscribe(client, list(client.filters))
        will, client.will = client.will, None
        if will and _allows(client.may_send, will.topic):
            self._publish(will, client.login)

    def _obey(self, client: _Client, first: int, fields: Fields) -> bool:
        """Returns whether the connection goes on."""
        if client.transport.is_closing():  # What a revoked member had sent ahead goes no further.
            return False
        if first & 0xF0 == Opcode.PUBLISH:
            publication, packet_id = packets.publication_in(first, fields)
            if _allows(client.may_send, publication.topic):
                self._publish(publication, client.login)
            if packet_id:
                client.write(encoded(Opcode.PUBACK, packet_id))
        elif first == Opcode.SUBSCRIBE:
            self._grant(client, *packets.filters_in(first, fields))
        elif first == Opcode.UNSUBSCRIBE:
            filters, packet_id = packets.filters_in(first, fields)
            self._unsubscribe(client, filters)
            client.write(encoded(Opcode.UNSUBACK, packet_id))
        elif first == Opcode.PINGREQ and not fields:
            client.write(encoded(Opcode.PINGRESP))
        else:
            if first == Opcode.DISCONNECT:
                client.will = None
            return False
        return True

    def _publish(self, publication: Publication, login: str) -> None:
        topic, payload, retain = publication
        if retain:
            self._store.put(topic, payload, login)
        packet = Publication(topic, payload).encoded()
        for client in set().union(*self.readers.iter_match(topic)):
            client.write(packet)

    def _retain_roster(self, logins: Logins) -> None:
        # Once only: members may since have brought a newer one than this machine was given.
        if dict(self._store.matching(_LAST_ROSTER_GIVEN)).get(_LAST_ROSTER_GIVEN) == logins.roster:
            return
        topic = Topics(logins.network).roster
        before = dict(self._store.matching(f"{topic}/+"))
        for one in retained_parts(topic, logins.roster, HOSTED_PAYLOAD_BYTES, before).items():
            self._publish(Publication(*one, retain=True), NO_LOGIN)
        self._store.put(_LAST_ROSTER_GIVEN, logins.roster)

    def _grant(self, client: _Client, filters: list[str], packet_id: bytes) -> None:
        codes = [0 if self._subscribe(client, one) else packets.REFUSED for one in filters]
        client.write(encoded(Opcode.SUBACK, packet_id + bytes(codes)))
        for one in client.filters.intersection(filters):
            for topic, payload in self._store.matching(one):
                client.write(Publication(topic, payload, retain=True).encoded())

    def _subscribe(self, client: _Client, wanted: str) -> bool:
        # A `+` in a filter is allowed only by a `+` in the rule, but a `#` spans more levels.
        is_too_wide = client.may_read is not None and "#" in wanted
        is_full = len(client.filters) >= MAX_FILTERS and wanted not in client.filters
        if is_too_wide or is_full or not _allows(client.may_read, wanted):
            return False
        client.filters.add(wanted)
        try:
            self.readers[wanted].add(client)
        except KeyError:
            self.readers[wanted] = {client}
        return True

    def _unsubscribe(self, client: _Client, unwanted: list[str]) -> None:
        for one in client.filters.intersection(unwanted):
            client.filters.remove(one)
            self.readers[one].remove(client)
            if not self.readers[one]:
                del self.readers[one]


async def _read(stream: asyncio.StreamReader, most_bytes: int, wait_s: float) -> tuple[int, Fields]:
    async with asyncio.timeout(wait_s):
        return await packets.read_packet(stream, most_bytes)


def _tree_of(filters: list[str]) -> Any:
    tree = _Tree()
    for one in filters:
        tree[one] = True
    return tree


def _allows(tree: Any, topic: str) -> bool:
    return len(topic) <= MAX_TOPIC_LENGTH and (tree is None or any(tree.iter_match(topic)))
