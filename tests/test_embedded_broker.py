"""The embedded broker stays small and correct, whatever its clients do."""

import asyncio
import random
from contextlib import asynccontextmanager

import pytest
from conftest import eventually

from gossipknn.broker import relay as relaying
from gossipknn.broker import store as storing
from gossipknn.broker.permissions import Logins, digest_of
from gossipknn.broker.relay import Relay
from gossipknn.broker.store import Store
from gossipknn.core.limits import MAX_ENVELOPE_BYTES
from gossipknn.transport.client import Client

ACCEPTED, PING, PONG = b"\x20\x02\x00\x00", b"\xc0\x00", b"\xd0\x00"
LOGINS = Logins("", "main", {"ann": digest_of("a"), "bob": digest_of("b")})


def text(value):
    return len(value).to_bytes(2) + value.encode()


def header(kind, length):
    digits = [length >> shift & 127 for shift in range(0, max(length.bit_length(), 1), 7)]
    return bytes([kind, *(digit | 128 for digit in digits[:-1]), digits[-1]])


def packet(kind, body):
    return header(kind, len(body)) + body


def hello(keep_alive=60, login=(), client_id="", flags=0x02, will=()):
    fields = b"".join(map(text, (client_id, *will, *login)))
    flags = bytes([4, flags | (0xC0 if login else 0) | (0x04 if will else 0)])
    return packet(0x10, text("MQTT") + flags + keep_alive.to_bytes(2) + fields)


def subscribe(*filters):
    return packet(0x82, b"\0\1" + b"".join(text(one) + b"\0" for one in filters))


def publish(topic, payload, retain=False):
    return packet(0x30 | retain, text(topic) + payload)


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
async def served(logins=None, file=None):
    relay, faults = Relay(store := Store(file)), []
    if logins:
        relay.follow(logins)
    asyncio.get_running_loop().set_exception_handler(lambda _, fault: faults.append(fault))
    async with await asyncio.start_server(relay.serve, "127.0.0.1", 0) as server:
        broker = Served(relay, server.sockets[0].getsockname()[1])
        async with asyncio.timeout(120):
            yield broker
        await relay.close()
        for writer in broker.writers:
            writer.close()
    store.close()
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
    most = relaying.MAX_FILTERS
    filters = [f"gossipknn/main/ann/host{number}" for number in range(most + 1)]
    async with served(LOGINS) as broker:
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


VIOLATIONS = {
    "the reserved flag": hello(flags=0x03),
    "a will's QoS with no will": hello(flags=0x0A),
    "a will's retain with no will": hello(flags=0x22),
    "a will at QoS 3": hello(flags=0x1A, will=("a", "x")),
    "a will with a wildcard": hello(will=("a/#", "x")),
    "a password with no name": packet(0x10, text("MQTT") + b"\4\x42\0\0" + text("") + text("x")),
    "a name that is missing": hello(flags=0x82),
    "bytes left over": packet(0x10, hello()[2:] + b"x"),
    "another protocol": hello().replace(b"MQTT", b"HTTP"),
    "flags on the CONNECT": b"\x11" + hello()[1:],
    "no CONNECT": PING,
}
LATER_VIOLATIONS = {
    **{f"the filter {one!r}": subscribe(one) for one in ("", "a+", "a/#/b", "a#", "+a/b", "a\0")},
    **{f"the topic {one!r}": publish(one, b"x") for one in ("", "a/+", "#", "a\0")},
    "a topic that is not UTF-8": packet(0x30, b"\0\1\xff"),
    "a second CONNECT": hello(),
    "no filter": subscribe(),
    "QoS 3": packet(0x82, b"\0\1" + text("a") + b"\3"),
    "flags on the SUBSCRIBE": b"\x80" + subscribe("a")[1:],
    "the packet id 0": packet(0x82, b"\0\0" + text("a") + b"\0"),
}


@pytest.mark.parametrize("name", [*VIOLATIONS, *LATER_VIOLATIONS])
async def test_what_the_standard_forbids_ends_the_connection(name):
    async with served() as broker:
        if name in VIOLATIONS:
            reader, _ = await broker.connect(VIOLATIONS[name] + PING)
        else:
            reader, _ = await broker.connect(hello() + LATER_VIOLATIONS[name] + PING, ACCEPTED)
        assert await is_hung_up_on(reader)


async def test_another_version_and_a_session_with_no_id_get_their_codes():
    async with served() as broker:
        await broker.connect(hello().replace(b"MQTT\4", b"MQTT\5"), b"\x20\x02\x00\x01")
        await broker.connect(hello(flags=0), b"\x20\x02\x00\x02")


async def test_an_id_in_use_ends_the_earlier_connection_but_only_of_the_same_login():
    async with served(LOGINS) as broker:
        first, writer = await broker.connect(hello(login=("ann", "a"), client_id="x"), ACCEPTED)
        await broker.connect(hello(login=("bob", "b"), client_id="x"), ACCEPTED)
        await broker.connect(hello(login=("ann", "no"), client_id="x"), b"\x20\x02\x00\x05")
        writer.write(PING)
        assert await first.readexactly(2) == PONG
        await broker.connect(hello(login=("ann", "a"), client_id="x"), ACCEPTED)
        assert await is_hung_up_on(first)


async def test_a_session_keeps_its_filters_until_a_clean_one_replaces_it():
    lasting, message = hello(client_id="x", flags=0), publish("a", b"x")
    async with served() as broker:
        await broker.connect(lasting + subscribe("a"), ACCEPTED + packet(0x90, b"\0\1\0"))
        await broker.connect(lasting + message, b"\x20\x02\x01\x00" + message)
        await broker.connect(hello(client_id="x") + message + PING, ACCEPTED + PONG)
        await broker.connect(lasting + message + PING, ACCEPTED + PONG)


async def test_a_will_is_sent_unless_the_client_says_goodbye():
    async with served() as broker:
        reader, _ = await broker.reader_of("+")
        polite, _ = await broker.connect(hello(will=("a", "x")) + b"\xe0\0", ACCEPTED)
        assert await is_hung_up_on(polite)
        _, writer = await broker.connect(hello(will=("b", "gone")), ACCEPTED)
        writer.close()
        assert await reader.readexactly(9) == publish("b", b"gone")


async def test_the_last_retained_message_outlasts_a_restart_and_no_earlier_one_does(tmp_path):
    file = tmp_path / "retained.sqlite"
    sent = [("a/b", b"first " * 999), ("a/b", b"second"), ("a/c", b"cleared"), ("a/c", b"")]
    async with served(file=file) as broker:
        retained = b"".join(publish(*one, retain=True) for one in [*sent, ("ab", b"x")])
        await broker.connect(hello() + retained + PING, ACCEPTED + PONG)
    async with served(file=file) as broker:
        for wanted in "a/+", "a/#", "a/b", "+/b", "a/b/#":
            reader, writer = await broker.reader_of(wanted)
            writer.write(PING)
            assert await reader.readuntil(PONG) == publish("a/b", b"second", retain=True) + PONG
    assert b"first" not in file.read_bytes()
    assert b"cleared" not in file.read_bytes()


def test_what_is_retained_is_limited_in_size_and_in_time(monkeypatch):
    store, large = Store(), bytes(1_000_000)
    for number in range(10):
        store.put(f"ann/{number}", large, "ann")
    store.put("bob/0", large, "bob")
    assert len([*store.matching("ann/+")]) == storing.MAX_BYTES_PER_LOGIN // len(large) - 1
    store.keep_only(["bob"])
    assert [topic for topic, _ in store.matching("#")] == ["bob/0"]
    monkeypatch.setattr(storing, "MAX_BYTES", 2_000_000)
    store.put("cat/0", large, "cat")
    assert [topic for topic, _ in store.matching("#")] == ["bob/0"]
    monkeypatch.setattr(storing, "KEEP_DAYS", -1)
    assert not [*store.matching("#")]
    store.close()


def test_a_roster_from_the_folder_does_not_replace_a_newer_one_at_a_restart():
    store, topic = Store(), "gossipknn/main/all/all/roster/0"
    logins = Logins("", "main", LOGINS.digests, b"old")
    Relay(store).follow(logins)
    assert dict(store.matching(topic)) == {topic: b"old"}
    store.put(topic, b"new", "ann")
    Relay(store).follow(logins)
    assert dict(store.matching(topic)) == {topic: b"new"}
    store.close()
