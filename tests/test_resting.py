"""Nodes that are quiet while nothing changes, and prompt when something does."""

import asyncio
from contextlib import asynccontextmanager

from club import BOBS, COMMON, QUICK, held_by, running_member, running_table
from conftest import eventually, running_node

from gossipknn.core.addresses import host_in
from gossipknn.core.ratings import Ratings
from gossipknn.data.generate import generate
from gossipknn.data.matching import new_film
from gossipknn.node.heartbeats import Rhythm
from gossipknn.node.pacing import FEWEST_QUIET_ROUNDS, MEMBER, Pace
from gossipknn.transport.access import Access
from simulator.benchmarks.idling import Tap

KIM = Ratings.from_profiles({"kim": {"heat:1995": 5}})


@asynccontextmanager
async def resting_pair(url, folder, pace):
    tap = Tap()
    async with (
        running_member("ann", url, folder, COMMON, pace=pace) as ann,
        tap.before(Access((url,))) as tapped,
        running_member("bob", tapped, folder, BOBS, pace=pace) as bob,
    ):
        await eventually(lambda: held_by(ann, "bob/bob") and ann.is_resting and bob.is_resting)
        yield ann, bob, tap


async def test_the_idle_send_nothing_between_heartbeats_and_wake_at_once(mosquitto, tmp_path):
    hourly = Rhythm(first_s=3_000, longest_s=3_000, grace_s=5)
    pace = Pace(rhythm=hourly, settled_round_s=0.1, keep_alive_s=3_000)
    async with resting_pair(mosquitto.url, tmp_path, pace) as (ann, bob, tap):
        before = len(tap.sent), bob.driver.round
        bob.collection.change(*new_film("Showgirls (1995)"), stars=5, is_private=True)
        await bob.share()
        await asyncio.sleep(1)
        assert (len(tap.sent), bob.driver.round) == before
        assert ann.others()["bob/bob"].is_online

        bob.collection.change(*new_film("Ran (1985)"), stars=5)
        await bob.share()
        await eventually(lambda: "ran:1985" in held_by(ann, "bob/bob"))
        await eventually(lambda: "ran:1985" in ann.archive.entries["bob/bob"].profile)
        bob.stop()
        await eventually(lambda: not ann.others()["bob/bob"].is_online)


async def test_one_who_vanishes_is_given_up_and_found_again(mosquitto, tmp_path):
    pace = Pace(rhythm=Rhythm(first_s=1, longest_s=1, grace_s=1), settled_round_s=0.1)
    async with resting_pair(mosquitto.url, tmp_path, pace) as (ann, bob, tap):
        tap.is_cut = True
        await eventually(lambda: not ann.others()["bob/bob"].is_online)
        await eventually(lambda: not held_by(ann, "bob/bob"))
        tap.is_cut = False
        bob.driver.connection.reconnect()
        await eventually(lambda: ann.others()["bob/bob"].is_online and held_by(ann, "bob/bob"))


async def test_a_host_with_no_heartbeat_is_still_pinged(mosquitto, tmp_path):
    async with running_member("ann", mosquitto.url, tmp_path, COMMON, pace=QUICK) as ann:
        await eventually(lambda: ann.is_resting)
        async with running_node("launch", mosquitto.url, KIM):
            await eventually(lambda: "launch/kim" in ann.archive.entries)
            goal = ann.driver.round + 2 * FEWEST_QUIET_ROUNDS
            await eventually(lambda: ann.driver.round > goal)
            assert ann.others()["launch/kim"].is_online
        await eventually(lambda: not ann.others()["launch/kim"].is_online)


async def test_resting_tables_heal_after_a_crash(mosquitto):
    url, tap, ratings = mosquitto.url, Tap(), generate(24).ratings
    pace = Pace(rhythm=Rhythm(first_s=1, longest_s=1, grace_s=1), settled_round_s=0.1)
    async with (
        running_table("a", url, ratings.take(range(12)), pace, k=3) as a,
        tap.before(Access((url,))) as tapped,
        running_table("b", tapped, ratings.take(range(12, 24)), pace, k=3) as b,
    ):

        def hosts_listed():
            lists = (a.host.neighbors_at(row)[1] for row in a.host.rows())
            return {host_in(address) for one in lists for address in one}

        await eventually(lambda: hosts_listed() == {"a", "b"} and a.is_resting and b.is_resting)
        tap.is_cut = True
        await eventually(lambda: hosts_listed() == {"a"})
        tap.is_cut = False
        b.driver.connection.reconnect()
        await eventually(lambda: hosts_listed() == {"a", "b"})


def test_a_members_pace_keeps_its_promises():
    rhythm = MEMBER.rhythm
    assert 60 / MEMBER.keep_alive_s + 60 / rhythm.longest_s < 1  # Packets a minute.
    assert rhythm.longest_s + rhythm.grace_s < 300
