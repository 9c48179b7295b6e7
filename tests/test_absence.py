"""What reaches members who are not online together: profiles, private marks and erasure."""

import asyncio
import resource
import subprocess
import time
import zlib
from contextlib import asynccontextmanager

import aiomqtt
import pytest
from club import BOBS, COMMON, held_by, running_member, running_table, saved_by, titles_for
from conftest import GOSSIPKNN, eventually
from secure_brokers import access_of, embedded, new_network, revoke

from gossipknn.broker.server import free_port
from gossipknn.core.ratings import Ratings
from gossipknn.node.absence import KEEP_S, Roll, SharedProfile, packed, unpacked
from gossipknn.personal import archivist, membership
from gossipknn.personal.archive import Archive
from gossipknn.personal.state import Archived, opened_state, state_path
from gossipknn.transport.access import Access
from simulator.benchmarks.idling import Tap


@pytest.fixture(autouse=True)
def nobody_to_wait_for(monkeypatch):
    monkeypatch.setattr("gossipknn.node.joining.KEEPER_WAIT_S", 0.05)


@asynccontextmanager
async def a_turn(name, broker, folder, ratings, private=()):
    """The member is online, and has read all the notes that the broker had."""
    async with running_member(name, broker, folder, ratings, private) as member:
        await eventually(lambda: member.is_online and member.driver.round)
        await member.driver.connection.caught_up()
        await eventually(lambda: not member.archivist.is_behind)
        yield member


async def call_in(*arguments):
    """Returns whose profiles the member has by the end of a turn."""
    async with a_turn(*arguments) as member:
        return {address: entry.profile for address, entry in member.archive.entries.items()}


def table_of(users, broker):
    profiles = {user: {"heat:1995": 5, user: 4} for user in users}
    return running_table("shop", broker, Ratings.from_profiles(profiles))


def sampled_by(node):
    return sample.users if (sample := node.host.sample()) else []


async def test_eight_who_are_each_online_alone_meet_through_a_restart(tmp_path):
    names, port = [f"m{number}" for number in range(8)], free_port()
    club = new_network(tmp_path / "club", names, [port])

    async def known_to(name):
        ratings = COMMON | {f"Film of {name} (2000)": 5}
        async with a_turn(name, access_of(club, name), tmp_path, ratings) as member:
            assert not any(other.is_online for other in member.others().values())
            return {title.split()[2] for title in await titles_for(member)}

    with embedded(club, port) as broker:
        for turn, name in enumerate(names):
            assert await known_to(name) == set(names[:turn])
        broker.kill()
        broker.start()
        for name in names:
            assert await known_to(name) == set(names) - {name}
        await membership.leave(state_path(names.pop(), tmp_path))
        for name in names:
            assert await known_to(name) == set(names) - {name}
            assert b"filmofm7" not in state_path(name, tmp_path).read_bytes()


async def test_every_node_erases_one_who_is_revoked(mosquitto, tmp_path):
    names = ["ann", "bob", "cat", "shop"]
    club = new_network(tmp_path / "club", names, [mosquitto.port], scheme="mqtt")
    access = {name: access_of(club, name) for name in names}
    async with a_turn("bob", access["bob"], tmp_path, BOBS) as bob:
        assert "bob/bob" in await call_in("cat", access["cat"], tmp_path, COMMON)
        async with (
            table_of(["kim"], access["shop"]) as shop,
            a_turn("ann", access["ann"], tmp_path, COMMON) as ann,
        ):
            await eventually(lambda: "bob/bob" in shop.host.neighborhood("kim").profiles.users)
            await eventually(lambda: "bob/bob" in sampled_by(shop))
            await asyncio.to_thread(revoke, club, "bob")
            await eventually(lambda: b"bob/bob" not in saved_by(ann))
            assert "jaws:1975" not in ann.own_catalog()
            await eventually(lambda: "bob/bob" not in shop.host.neighborhood("kim").profiles.users)
            await eventually(lambda: "bob/bob" not in sampled_by(shop))
            assert shop.status().counts["dropped"] == 0  # So it was no timeout.
        await eventually(lambda: bob.collection.state.membership.is_revoked)
        assert (bob.is_revoked, bob.others()) == (True, {})
    assert "bob/bob" not in await call_in("cat", access["cat"], tmp_path, COMMON)
    assert (await membership.leave(state_path("bob", tmp_path))).was_revoked


async def test_a_private_mark_reaches_one_who_is_never_online_with_its_maker(mosquitto, tmp_path):
    await call_in("bob", mosquitto.url, tmp_path, BOBS)
    async with a_turn("ann", mosquitto.url, tmp_path, COMMON) as ann:
        assert await titles_for(ann) == ["Jaws (1975)", "Fargo (1996)"]
        assert [other.is_online for other in ann.others().values()] == [False]
    await call_in("bob", mosquitto.url, tmp_path, BOBS, ["Jaws"])
    async with a_turn("ann", mosquitto.url, tmp_path, COMMON) as ann:
        assert await titles_for(ann) == ["Fargo (1996)"]
        assert "jaws:1975" not in ann.own_catalog()
    assert b"jaws" not in saved_by(ann)


async def test_a_user_taken_out_while_their_host_is_down_is_erased(mosquitto, tmp_path):
    url = mosquitto.url
    async with table_of(["kim", "lee", "max"], url), a_turn("ann", url, tmp_path, COMMON) as ann:
        await eventually(lambda: len(ann.archive.entries) == 3)
    async with table_of(["kim", "max"], url):
        pass
    assert set(await call_in("ann", url, tmp_path, COMMON)) == {"shop/kim", "shop/max"}
    async with table_of(["kim", "max"], url) as shop:
        await shop.erase(["max"])
    assert set(await call_in("ann", url, tmp_path, COMMON)) == {"shop/kim"}
    assert b"shop/lee" not in saved_by(ann)


async def test_leave_reaches_a_member_who_was_reconnecting(mosquitto, tmp_path):
    await call_in("bob", mosquitto.url, tmp_path, BOBS)
    tap = Tap()
    async with (
        tap.before(Access((mosquitto.url,))) as tapped,
        a_turn("ann", tapped, tmp_path, COMMON) as ann,
    ):
        tap.is_cut = True
        farewell = await membership.leave(state_path("bob", tmp_path))
        assert farewell.is_kept
        assert "bob/bob" in ann.archive.entries
        tap.is_cut = False
        ann.driver.connection.reconnect()
        await eventually(lambda: b"bob" not in saved_by(ann))
        assert (ann.others(), await titles_for(ann)) == ({}, [])


async def test_leave_says_so_if_the_broker_keeps_nothing(mosquitto, tmp_path, monkeypatch):
    await call_in("bob", mosquitto.url, tmp_path, BOBS)
    publish = aiomqtt.Client.publish
    monkeypatch.setattr("gossipknn.node.absence.CONFIRM_WAIT_S", 0.5)
    monkeypatch.setattr(
        aiomqtt.Client, "publish", lambda *given, retain, **rest: publish(*given, **rest)
    )
    assert "did not keep" in str(await membership.leave(state_path("bob", tmp_path)))


async def test_a_broker_cannot_bring_a_leaver_back(mosquitto, tmp_path):
    await call_in("bob", mosquitto.url, tmp_path, BOBS)
    async with aiomqtt.Client("127.0.0.1", mosquitto.port) as keeper:
        await keeper.subscribe("#")
        old = await anext(keeper.messages)
        await membership.leave(state_path("bob", tmp_path))
        assert await call_in("ann", mosquitto.url, tmp_path, COMMON) == {}
        await keeper.publish(old.topic.value, old.payload, qos=1, retain=True)
    async with a_turn("ann", mosquitto.url, tmp_path, COMMON) as ann:
        assert (ann.others(), ann.status().dropped) == ({}, {"replayed": 1})
    await call_in("bob", mosquitto.url, tmp_path, BOBS)
    assert "bob/bob" in await call_in("ann", mosquitto.url, tmp_path, COMMON)


async def test_leave_on_a_full_disk_changes_nothing_and_says_so(mosquitto, tmp_path):
    await call_in("bob", mosquitto.url, tmp_path, BOBS)
    done = await asyncio.to_thread(
        subprocess.run,
        [*GOSSIPKNN, "leave", "--data", tmp_path],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: you have not left")
    with opened_state(state_path("bob", tmp_path)) as state:
        assert not state.membership.has_left


async def test_a_full_disk_does_not_stop_a_node_when_a_neighbor_rates(mosquitto, tmp_path):
    many = COMMON | {f"Film {number} (2000)": 4 for number in range(500)}
    async with a_turn("ann", mosquitto.url, tmp_path, COMMON) as ann:
        database = ann.collection.state.database
        database.execute("PRAGMA max_page_count = 1")  # As many as it has now.
        async with running_member("bob", mosquitto.url, tmp_path, many):
            assert "full" in await eventually(lambda: ann.problem)
            await eventually(lambda: held_by(ann, "bob/bob"))
            assert len(await titles_for(ann)) == 10
            database.execute("PRAGMA max_page_count = 1000000")
            await eventually(lambda: b"film 499" in saved_by(ann) and not ann.problem)


@pytest.mark.parametrize("adviser", ["member", "table"])
async def test_no_film_in_common_still_gives_films_offline(mosquitto, tmp_path, adviser):
    url, own = mosquitto.url, {"Rashomon (1950)": 5}
    other = table_of(["kim"], url) if adviser == "table" else a_turn("bob", url, tmp_path, BOBS)
    async with other, a_turn("ann", url, tmp_path, own) as ann:
        await eventually(lambda: ann.archive.entries)
    mosquitto.kill()
    async with running_member("ann", url, tmp_path, own) as ann:
        assert await titles_for(ann)


async def test_in_a_large_network_only_acquaintances_are_followed(mosquitto, tmp_path, monkeypatch):
    url = mosquitto.url
    await call_in("bob", url, tmp_path, BOBS)
    await call_in("ann", url, tmp_path, COMMON)
    monkeypatch.setattr(archivist, "MOST_FOLLOWED", -1)
    await call_in("cat", url, tmp_path, BOBS)
    await call_in("bob", url, tmp_path, BOBS, ["Jaws"])
    async with running_member("ann", url, tmp_path, COMMON) as ann:
        await eventually(lambda: b"jaws" not in saved_by(ann))
        assert list(ann.others()) == ["bob/bob"]


def test_the_archive_keeps_the_most_similar_for_30_days(tmp_path):
    now, path = time.time(), tmp_path / "ann.sqlite"
    ages = {"a/old": KEEP_S + 60, "a/recent": KEEP_S - 60, "a/unlike": 0}
    with opened_state(path) as state:
        archive = Archive(state, room=2)
        for at, (address, age) in enumerate(ages.items(), 1):
            archive.keep({address: Archived({f"seen by {address}": 4}, {}, 1 / at, now - age)})
        archive.save()
        assert set(state.archive.rows) == {"a/old", "a/recent"}
    with opened_state(path) as state:
        assert set(Archive(state, room=2).entries) == {"a/recent"}
    assert b"a/old" not in path.read_bytes()


def test_a_roll_tells_who_is_on_it():
    roll = unpacked(packed(Roll.of(map(str, range(0, 20_000, 2)))))
    assert [user for user in range(20_000) if roll.has(str(user))] == list(range(0, 20_000, 2))


def test_a_bad_note_is_no_note():
    good = packed(SharedProfile("bob", "none", {"heat:1995": 4.0}, {}))
    assert unpacked(good).ratings == {"heat:1995": 4}
    not_a_number = packed(SharedProfile("bob", "none", {"heat:1995": float("nan")}, {}))
    bomb = packed(Roll(bytes(9_000_000)))
    for bad in b"", good[:20], zlib.compress(b"\x91" * 100_000), not_a_number, bomb:
        assert unpacked(bad) is None
