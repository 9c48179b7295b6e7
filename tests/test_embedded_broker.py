"""The embedded broker stays small and correct, whatever its clients do."""

import asyncio
import random
from contextlib import asynccontextmanager

import pytest
from conftest import eventually

from gossipknn.broker import relay as relaying
from gossipknn.broker.relay import Relay
from gossipknn.broker.roster import Roster
from gossipknn.core.limits import MAX_ENVELOPE_BYTES
from gossipknn.transport.client import Client

ACCEPTED, PING, PONG = b"\x20\x02\x00\x00", b"\xc0\x00", b"\xd0\x00"


def text(value):
    return len(value).to_bytes(2) + value.encode()


def header(kind, length):
    digits = [length >> shift & 127 for shift in range(0, max(length.bit_length(), 1), 7)]
    return bytes([kind, *(digit | 128 for digit in digits[:-1]), digits[-1]])


def packet(kind, body):
    return header(kind, len(body)) + body


def hello(keep_alive=60, login=()):
    flags = bytes([4, 0xC2 if login else 0x02])
    fields = b"".join(map(text, ("id", *login)))
    return packet(0x10, text("MQTT") + flags + keep_alive.to_bytes(2) + fields)


def subscribe(*filters):
    return packet(0x82, b"\0\1" + b"".join(text(one) + b"\0" for one in filters))


def publish(topic, payload):
    return packet(0x30, text(topic) + payload)


class Served:
    def __init__(self, relay, port):
        self.relay, self.port, self.writers = relay, port, []

    async def connect(self, sent, expected=b""):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.writers.append(writer)
        writer.write(sent)
        assert await reader.readexactly(len(expected)) == expected
        return reader, writer

    async def reader_of(self, *filters):
        granted = packet(0x90, b"\0\1" + bytes(len(filters)))
        return await self.connect(hello() + subscribe(*filters), ACCEPTED + granted)


@asynccontextmanager
async def served(roster=None):
    relay, faults = Relay(roster), []
    asyncio.get_running_loop().set_exception_handler(lambda _, fault: faults.append(fault))
    async with await asyncio.start_server(relay.serve, "127.0.0.1", 0) as server:
        broker = Served(relay, server.sockets[0].getsockname()[1])
        async with asyncio.timeout(120):
            yield broker
        await relay.close()
        for writer in broker.writers:
            writer.close()
    assert not faults


async def is_hung_up_on(reader):
    try:
        return await reader.read() == b""
    except ConnectionError:
        return True


async def test_a_message_arrives_once_however_many_filters_match():
    async with served() as broker:
        reader, writer = await broker.reader_of("a/+", "a/#", "a/b")
        largest = publish("a/b", bytes(MAX_ENVELOPE_BYTES))
        writer.write(publish("b/a", b"other") + largest + PING)
        assert await reader.readexactly(len(largest + PONG)) == largest + PONG


async def test_short_lived_clients_leave_nothing_behind():
    async with served() as broker:
        for _ in range(20):
            async with Client(f"127.0.0.1:{broker.port}"):
                assert broker.relay.clients
            _, writer = await broker.reader_of("a/b")
            writer.transport.abort()
        await eventually(lambda: not broker.relay.clients)
        assert not broker.relay.readers._root._children


async def test_a_silent_client_is_dropped(monkeypatch):
    monkeypatch.setattr(relaying, "LOGIN_WAIT_S", 0.2)
    monkeypatch.setattr(relaying, "LONGEST_KEEP_ALIVE_S", 0.1)
    async with served() as broker:
        for sent, expected in (b"", b""), (hello(), ACCEPTED), (hello(keep_alive=0), ACCEPTED):
            reader, _ = await broker.connect(sent, expected)
            assert await is_hung_up_on(reader)


async def test_a_client_that_stops_reading_costs_bounded_memory_and_stalls_no_one(monkeypatch):
    monkeypatch.setattr(relaying, "MAX_UNREAD_BYTES", 1_000_000)
    message = publish("a", bytes(100_000))
    async with served() as broker:
        await broker.reader_of("a")
        reader, writer = await broker.reader_of("a")
        for _ in range(400):
            writer.write(message)
            assert await reader.readexactly(len(message)) == message
        unread = sum(client.transport.get_write_buffer_size() for client in broker.relay.clients)
        assert 0 < unread <= 1_000_000 + len(message)


async def test_an_oversized_packet_is_refused_before_it_is_read():
    async with served() as broker:
        for sent, expected in (header(0x10, 5_000), b""), (hello() + header(0x30, 2**21), ACCEPTED):
            reader, _ = await broker.connect(sent, expected)
            assert await is_hung_up_on(reader)


async def test_filters_and_connections_are_limited():
    roster = Roster(urls=[], passwords={"ann": "a", "bob": "b"})
    most = relaying.MAX_FILTERS
    filters = [f"gossipknn/main/ann/host{number}" for number in range(most + 1)]
    async with served(roster) as broker:
        granted = packet(0x90, b"\0\1" + bytes(most) + b"\x80")
        await broker.connect(hello(login=("ann", "a")) + subscribe(*filters), ACCEPTED + granted)
        for _ in range(relaying.MAX_CONNECTIONS_PER_LOGIN - 1):
            await broker.connect(hello(login=("ann", "a")), ACCEPTED)
        await broker.connect(hello(login=("ann", "a")), b"\x20\x02\x00\x03")
        await broker.connect(hello(login=("bob", "b")), ACCEPTED)


@pytest.mark.parametrize("seed", range(3))
async def test_damaged_packets_harm_only_their_own_connection(seed):
    dice = random.Random(seed)
    sound = hello() + subscribe("a/+", "#") + publish("a/b", b"x") + packet(0xA2, b"\0\1\0\1#")
    async with served() as broker:
        reader, writer = await broker.reader_of("quiet")
        for _ in range(150):
            damaged = bytearray(sound)
            for _ in range(dice.randint(1, 3)):
                damaged[dice.randrange(len(sound))] = dice.choice([0, 1, dice.randrange(256)])
            _, other = await broker.connect(bytes(damaged))
            other.write_eof()
        await eventually(lambda: len(broker.relay.clients) == 1)
        writer.write(PING)
        assert await reader.readexactly(2) == PONG
