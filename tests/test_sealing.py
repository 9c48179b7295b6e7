"""What a broker cannot read, forge or play again, however it behaves."""

import base64
import json
import random
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest
import secure_brokers
import zstandard
from conftest import BrokerProgram, eventually, running_node, system_program
from secure_brokers import Listener, access_of, new_network
from tap import tapped

from gossipknn.broker.server import free_port
from gossipknn.core.ratings import Ratings
from gossipknn.data.catalog import Film
from gossipknn.errors import NetworkError
from gossipknn.transport import freshness
from gossipknn.transport.access import Access
from gossipknn.transport.client import Client
from gossipknn.transport.connection import Connection
from gossipknn.transport.sealing import BadPacket, Sealer

NET = "gossipknn/main"
MEMBERS = ("ann", "bob", "eve")
CATALOG = {f"item-{word}": Film(f"Title of {word}") for word in ("heat", "jaws", "alien")}
PRIVATE = [b"item-", b"Title of", b"user-", b"similarity", b"four and a half"]


@pytest.fixture(scope="module", params=["embedded", "nats", "mosquitto with no logins"])
def club(request, tmp_path_factory):
    """A network's folder, and that of its running broker."""
    path, port = tmp_path_factory.mktemp("club"), free_port()
    if request.param == "mosquitto with no logins":
        folder = new_network(path, MEMBERS, [port], ["boss"], scheme="mqtt")
        (disk := path / "mosquitto").mkdir()
        (disk / "conf").write_text(
            f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nuser root\n"
            f"persistence true\npersistence_location {disk}/\n"
            "autosave_interval 1\nautosave_on_changes true\n"
        )
        broker = BrokerProgram([system_program("mosquitto"), "-c", disk / "conf"], port)
    else:
        folder = new_network(path, MEMBERS, [port], ["boss"])
        broker = getattr(secure_brokers, request.param)(folder, port)
        disk = folder.for_broker.path if request.param == "embedded" else path / f"store-{port}"
    with broker:
        yield folder, disk


@pytest.fixture
async def tap(club):
    """With each member's way through it."""
    async with tapped(access_of(club[0], "ann")) as tap:
        tap.ann, tap.bob, tap.eve, tap.boss = (
            tap.route(access_of(club[0], name)) for name in (*MEMBERS, "boss")
        )
        yield tap


@pytest.fixture
async def own(mosquitto, tmp_path):
    """The same for a network that a test may change, on a broker that checks nothing."""
    folder = new_network(tmp_path / "club", MEMBERS, [mosquitto.port], scheme="mqtt")
    async with tapped(access_of(folder, "ann")) as tap:
        tap.ann, tap.bob, tap.eve = (tap.route(access_of(folder, name)) for name in MEMBERS)
        tap.folder = folder
        yield tap


def readable_in(blobs):
    """What is private and can be found, as it stands or in any compressed frame."""
    texts = list(blobs)
    for blob in blobs:
        for frame in blob.split(zstandard.FRAME_HEADER)[1:]:
            with suppress(zstandard.ZstdError):
                unpacker = zstandard.ZstdDecompressor().decompressobj()
                texts.append(unpacker.decompress(zstandard.FRAME_HEADER + frame))
    return {word for word in PRIVATE if any(word in text for text in texts)}


async def be_busy(ann, bob, boss):
    """Gossip, meeting points, questions to one and to all, answers, titles and a note."""
    stars = {"item-heat": 4.5, "item-jaws": 3.5}
    anns = Ratings.from_profiles({"user-ann": stars})
    bobs = Ratings.from_profiles({f"user-{n}": stars | {"item-alien": 5} for n in range(5)})
    async with (
        running_node("ann", ann, anns, CATALOG) as node,
        running_node("bob", bob, bobs, CATALOG),
        Client(boss) as client,
    ):
        films = await eventually(lambda: client.recommend("user-ann"))
        assert films[0].title == "Title of alien"
        assert await client.neighbors("user-ann")
        node.driver.connection.notes.leave(b"I gave it four and a half", 60)
        await node.driver.connection.notes.confirmed()


def last_on(tap, topic):
    return next(one.payload for one in reversed(tap.published) if one.topic == f"{NET}/{topic}")


def with_roster_revoking(folder, name):
    register = folder.read()
    register.revoke([name])
    folder.write(register)


async def test_a_brokers_traffic_and_disk_give_nothing_away(club, tap):
    folder, disk = club
    await be_busy(tap.ann, tap.bob, tap.boss)

    def files():
        return [path.read_bytes() for path in disk.rglob("*") if path.is_file()]

    note = last_on(tap, "all/ann/note/0")
    await eventually(lambda: any(note in one or base64.b64encode(note) in one for one in files()))
    traffic = [part for one in tap.published for part in (one.topic.encode(), one.payload)]
    assert readable_in(traffic + files()) == set()
    assert f"{NET}/all/ann/meet" in (topics := {one.topic for one in tap.published})
    assert not any("meet-" in topic for topic in topics)  # Which would tell of an item's hash.
    register = folder.read()
    keys = register.authority, register.cover, *register.group_keys
    for key in (*keys, *register.member_secrets.values()):
        assert not any(key in one or base64.b64encode(key) in one for one in traffic + files())
    assert b"eve" not in [
        level for one in tap.published for level in one.topic.encode().split(b"/")
    ]


async def test_the_same_search_finds_everything_on_an_open_network(mosquitto):
    async with tapped(Access((mosquitto.url,))) as tap:
        await be_busy(tap.url, tap.url, tap.url)
    assert readable_in([one.payload for one in tap.published]) == set(PRIVATE)
    assert b"item-" in readable_in([one.payload for one in tap.published if one.payload[0] < 9])


async def test_bad_packets_are_counted_and_dropped(tap, tmp_path):
    strangers = new_network(tmp_path, ["ann", "zed"], [1])

    def sealed_by(access, sender, to):
        topic = f"{NET}/{to}/{sender}"
        sealer, member = Sealer(access.name, access.keys), None if to == "all" else to
        if member not in (None, *sealer.roster.members):
            member = "ann"
        return topic, sealer.seal(topic, member, b"forged", random.randbytes(12), 1)

    async with Listener(tap.ann) as ann, Listener(tap.bob) as bob:
        await ann.tell(bob, b"to bob")
        await ann.tell(bob, b"to all", "all")
        await ann.tell(ann, b"to herself")
        direct, shared = last_on(tap, "bob/ann"), last_on(tap, "all/ann")
        bad = {
            "replayed": [(f"{NET}/bob/ann", direct), (f"{NET}/all/ann", shared)],
            "altered or misdirected": [
                (f"{NET}/bob/ann", direct[:-1] + bytes([direct[-1] ^ 1])),
                (f"{NET}/bob/ann", direct[:-1]),
                (f"{NET}/bob/ann", last_on(tap, "ann/ann")),
                (f"{NET}/bob/eve", direct),
                (f"{NET}/bob/ann/talk", direct),
                (f"{NET}/all/ann/meet-3", shared),
                (f"{NET}/all/ann/note/0", shared),
                sealed_by(tap.eve, "ann", "bob"),
                sealed_by(tap.eve, "ann", "all"),
                sealed_by(access_of(strangers, "ann"), "ann", "all"),
            ],
            "not a member": [sealed_by(access_of(strangers, "zed"), "zed", "bob")],
            "not sealed": [(f"{NET}/bob/ann", b'{"ask":"status"}'), (f"{NET}/all/ann", b"")],
            "false roster": [(f"{NET}/all/all/roster/0", strangers.read().roster)],
        }
        for packets in bad.values():
            for packet in packets:
                tap.inject(*packet)
        await ann.tell(bob, b"still there")
    assert bob.dropped == {reason: len(packets) for reason, packets in bad.items()}
    assert [payload for _, payload in bob.heard] == [b"to bob", b"to all", b"still there"]


@pytest.mark.parametrize("change", ["reconnect", "receiver restarts", "both restart"])
async def test_nothing_can_be_played_again_later(tap, change, monkeypatch):
    async def replay_to(listener):
        for to in "bob", "all":
            tap.inject(f"{NET}/{to}/ann", recorded[to])
        await eventually(lambda: listener.dropped.total() == 2)
        assert not listener.heard

    async with Listener(tap.ann) as ann:
        async with Listener(tap.bob) as bob:
            for to in "bob", "all":
                await ann.tell(bob, f"old profile for {to}".encode(), to)
            recorded = {to: last_on(tap, f"{to}/ann") for to in ("bob", "all")}
            # However slow this machine is, no proof is then taken for later than it was.
            monkeypatch.setattr(freshness, "SLOWEST_PROOF_NS", 0)
            bob.heard.clear()
            if change == "reconnect":
                bob.connection.reconnect()
                await eventually(lambda: bob.connection.counts["connections"] == 2)
                await replay_to(bob)
        if change == "receiver restarts":
            async with Listener(tap.bob) as bob:
                await replay_to(bob)
    if change == "both restart":
        monkeypatch.setattr(freshness, "PROOF_WAIT_S", 0.2)
        async with Listener(tap.ann), Listener(tap.bob) as bob:
            await replay_to(bob)


async def test_an_answer_of_another_conversation_is_not_taken(own):
    async with Listener(own.ann) as ann:
        ann.connection.send("bob", b"old answer", "earlier")
        await ann.connection.flush()
        await ann.connection.caught_up()
    async with Listener(own.bob) as bob:
        [caller] = [one for one in own.callers if f"{NET}/bob/+" in one.filters]
        caller.filters.add("#")  # A broker need not keep to what was asked of it.
        for topic in "bob/ann/earlier", "bob/ann/earlier/x":
            own.inject(f"{NET}/{topic}", last_on(own, "bob/ann/earlier"))
        await bob.connection.caught_up()
    assert (bob.heard, bob.dropped) == ([], {"altered or misdirected": 2})


async def test_a_packet_that_the_broker_held_back_for_long_is_dropped(own, monkeypatch):
    async with Listener(own.ann) as ann, Listener(own.bob) as bob:
        await ann.tell(bob, b"first")
        own.passes = lambda one: one.topic != f"{NET}/bob/ann"
        first = last_on(own, "bob/ann")
        ann.connection.send("bob", b"held back")
        await eventually(lambda: last_on(own, "bob/ann") != first)
        now = time.monotonic_ns
        monkeypatch.setattr(time, "monotonic_ns", lambda: now() + 2 * freshness.LONGEST_DELAY_NS)
        own.inject(f"{NET}/bob/ann", last_on(own, "bob/ann"))
        await eventually(lambda: bob.dropped == {"stale": 1})
    assert bob.heard == [("ann", b"first")]


async def test_a_sender_whose_stopwatch_stood_still_is_heard_again(own):
    async with Listener(own.ann) as ann, Listener(own.bob) as bob:
        await ann.tell(bob, b"first")
        for known in bob.connection._gate._freshness._known.values():
            known.began_ns -= 2 * freshness.LONGEST_DELAY_NS
        await ann.tell(bob, b"after a sleep")
    assert not bob.dropped


@pytest.mark.parametrize("recipient", ["bob", None])
def test_no_bit_of_a_packet_can_change_unnoticed(tmp_path, recipient):
    folder = new_network(tmp_path, MEMBERS, [1])
    ann, bob, eve = (Sealer(name, access_of(folder, name).keys) for name in MEMBERS)
    packet = ann.seal("topic", recipient, b"five stars", bytes(12), 7)
    assert bob.open("topic", "ann", recipient, packet)[1] == b"five stars"
    number = int.from_bytes(packet)
    flipped = [(number ^ 1 << bit).to_bytes(len(packet)) for bit in range(8 * len(packet))]
    for damaged in flipped + [packet[:size] for size in range(len(packet))]:
        with pytest.raises(BadPacket):
            bob.open("topic", "ann", recipient, damaged)
    if recipient:
        with pytest.raises(BadPacket):
            eve.open("topic", "ann", "eve", packet)


async def test_the_revoked_read_nothing_new_though_the_broker_still_serves_them(own):
    eves_keys = Sealer("eve", own.eve.keys)  # As one who ignores the new roster has them.
    async with Listener(own.ann) as ann, Listener(own.bob) as bob, Listener(own.eve) as eve:
        await ann.leave(b"ann's films")
        await eve.leave(b"eve's films")
        with_roster_revoking(own.folder, "eve")
        await own.folder.announce()
        await eventually(lambda: ann.gone == bob.gone == eve.gone == ["eve"])
        await eventually(lambda: "no longer a member" in eve.connection.problem)
        assert (eve.connection.is_revoked, bob.connection.members) == (True, {"ann", "bob"})
        await ann.connection.notes.confirmed()
        ann.connection.send("eve", b"never sent")
        await ann.tell(bob, b"news", "all")
        for topic, part in ("all/ann", ""), ("all/ann/note", "/0"):
            with pytest.raises(BadPacket, match="newer key"):
                eves_keys.open(f"{NET}/{topic}", "ann", None, last_on(own, topic + part))
        assert f"{NET}/eve/ann" not in [one.topic for one in own.published]
    async with Listener(own.bob) as bob:
        assert bob.notes == [("ann", b"ann's films")]
    with pytest.raises(NetworkError, match="no longer a member"):
        await Listener(own.eve).__aenter__()


async def test_a_roster_never_goes_back_and_members_restore_it(own, mosquitto):
    with_roster_revoking(own.folder, "eve")
    await own.folder.announce()
    async with Listener(own.ann):
        pass
    mosquitto.kill()
    mosquitto.start()
    async with Listener(own.eve):  # She leaves the old roster with a broker that has lost the new.
        pass
    assert Connection(own.ann, "ann", print).members == {"ann", "bob"}
    async with Listener(own.ann) as ann:
        assert (ann.connection.members, ann.dropped) == ({"ann", "bob"}, {"old roster": 1})
    async with Listener(own.bob) as bob:
        assert bob.gone == ["eve"]


async def test_a_roster_that_the_broker_withholds_comes_from_another_member(own):
    with_roster_revoking(own.folder, "eve")
    own.passes = lambda one: "/roster/" not in one.topic
    async with Listener(own.route(access_of(own.folder, "ann"))) as ann, Listener(own.bob) as bob:
        assert bob.connection.members == set(MEMBERS)
        await bob.tell(ann, b"hello")
        await eventually(lambda: bob.gone == ["eve"])


async def test_a_newcomer_is_known_at_once_and_reads_notes_of_earlier_epochs(own):
    async with Listener(own.ann) as ann:
        await ann.leave(b"left before")
    with_roster_revoking(own.folder, "eve")
    register = own.folder.read()
    register.invite(["eve"], as_operators=True)
    own.folder.write(register)
    async with Listener(own.bob) as bob:
        assert not bob.connection.lets_ask("eve")
        async with Listener(access_of(own.folder, "eve")) as new_eve:
            await new_eve.tell(bob, b"hello")
        assert (bob.gone, bob.connection.lets_ask("eve")) == (["eve"], True)
    assert new_eve.notes == [("ann", b"left before")]
    with pytest.raises(NetworkError, match="no longer a member"):
        await Listener(own.eve).__aenter__()


async def test_an_old_note_is_not_believed_after_a_restart(tap):
    async with Listener(tap.eve) as eve:
        await eve.leave(b"old films")
        old = last_on(tap, "all/eve/note/0")
        await eve.leave(b"")
    async with Listener(tap.bob) as bob:
        assert ("eve", b"") in bob.notes
    again = Listener(tap.bob)
    again.connection.notes.serials.update(json.loads(json.dumps(bob.connection.notes.serials)))
    async with again:
        tap.inject(f"{NET}/all/eve/note/0", old, retain=True)
        await eventually(lambda: again.dropped == Counter(replayed=1))
    assert not again.notes


def test_keys_stay_out_of_reprs(tmp_path):
    folder = new_network(tmp_path, MEMBERS, [1])
    access = replace(access_of(folder, "ann"), client_certificate="PRIVATE KEY")
    shown = f"{access!r} {access.keys!r} {folder.read()!r}"
    for secret in repr(access.keys.secret), repr(access.keys.cover), access.password, "PRIVATE KEY":
        assert secret not in shown
