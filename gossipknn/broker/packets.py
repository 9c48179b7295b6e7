"""MQTT 3.1.1's packets, read strictly: what the standard calls a violation raises ValueError."""

import asyncio
from enum import IntEnum
from typing import NamedTuple

LEVEL = 4  # Of the protocol, in a CONNECT.
REFUSED = 0x80  # For a filter, in a SUBACK.


class Opcode(IntEnum):
    """A packet's first byte. Only a PUBLISH may have other flags in its lower half."""

    CONNECT = 0x10
    CONNACK = 0x20
    PUBLISH = 0x30
    PUBACK = 0x40
    SUBSCRIBE = 0x82
    SUBACK = 0x90
    UNSUBSCRIBE = 0xA2
    UNSUBACK = 0xB0
    PINGREQ = 0xC0
    PINGRESP = 0xD0
    DISCONNECT = 0xE0


class Verdict(IntEnum):
    ACCEPTED = 0
    OTHER_VERSION = 1
    ID_REJECTED = 2
    UNAVAILABLE = 3
    NOT_AUTHORIZED = 5


class Publication(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = False

    def encoded(self) -> bytes:
        topic = self.topic.encode()
        return encoded(Opcode.PUBLISH | self.retain, len(topic).to_bytes(2) + topic + self.payload)


class Hello(NamedTuple):
    client_id: str
    is_clean: bool  # The client wants no session kept.
    keep_alive_s: int
    will: Publication | None
    username: str | None
    password: bytes | None


class Fields:
    """A packet's body, taken from the front."""

    def __init__(self, body: bytes) -> None:
        self._body, self._at = body, 0

    def __bool__(self) -> bool:
        return self._at < len(self._body)

    def take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        _require(self._at <= len(self._body))
        return self._body[start : self._at]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def binary(self) -> bytes:
        return self.take(self.number(2))

    def text(self) -> str:
        _require("\0" not in (text := self.binary().decode()))
        return text

    def packet_id(self) -> bytes:
        _require(any(packet_id := self.take(2)))
        return packet_id

    def topic(self) -> str:
        _require(bool(topic := self.text()) and "+" not in topic and "#" not in topic)
        return topic

    def filter(self) -> str:
        """A wildcard fills a whole level, and `#` only the last."""
        *levels, last = (text := self.text()).split("/")
        for level in levels if last == "#" else (*levels, last):
            _require(level == "+" or not ("+" in level or "#" in level))
        _require(bool(text))
        return text

    def rest(self) -> bytes:
        return self.take(len(self._body) - self._at)


async def read_packet(stream: asyncio.StreamReader, most_bytes: int) -> tuple[int, Fields]:
    first, digit = await stream.readexactly(2)
    size, shift = digit & 127, 7
    while digit & 128:
        _require(shift < 28)
        (digit,) = await stream.readexactly(1)
        size, shift = size | (digit & 127) << shift, shift + 7
    _require(size <= most_bytes)
    return first, Fields(await stream.readexactly(size))


def encoded(first: int, body: bytes = b"") -> bytes:
    head, size = [first], len(body)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + body


def hello_in(first: int, fields: Fields) -> Hello | None:
    """None if it is in another version of MQTT."""
    _require(first == Opcode.CONNECT)
    protocol, level = fields.text(), fields.number(1)
    _require(protocol in ("MQTT", "MQIsdp"))
    if (protocol, level) != ("MQTT", LEVEL):
        return None
    flags, keep_alive_s, client_id = fields.number(1), fields.number(2), fields.text()
    reserved, is_clean, has_will, _, _, retain, has_password, has_username = (
        bool(flags >> bit & 1) for bit in range(8)
    )
    will_qos = flags >> 3 & 3
    _require(not reserved and (has_username or not has_password))
    _require(will_qos < 3 if has_will else not (will_qos or retain))
    will = Publication(fields.topic(), fields.binary(), retain) if has_will else None
    username = fields.text() if has_username else None
    password = fields.binary() if has_password else None
    _require(not fields)
    return Hello(client_id, is_clean, keep_alive_s, will, username, password)


def publication_in(first: int, fields: Fields) -> tuple[Publication, bytes | None]:
    """With the id to acknowledge, at QoS 1. QoS 2 is not served."""
    qos, is_repeat = first >> 1 & 3, first & 8
    _require(qos == 1 or not (qos or is_repeat))
    topic, packet_id = fields.topic(), fields.packet_id() if qos else None
    return Publication(topic, fields.rest(), bool(first & 1)), packet_id


def filters_in(first: int, fields: Fields) -> tuple[list[str], bytes]:
    """Of a SUBSCRIBE or an UNSUBSCRIBE, with the id to acknowledge."""
    packet_id, filters = fields.packet_id(), list[str]()
    while fields or not filters:
        filters.append(fields.filter())
        _require(first == Opcode.UNSUBSCRIBE or fields.number(1) < 3)
    return filters, packet_id


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError("it is not MQTT 3.1.1")
