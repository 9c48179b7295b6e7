"""A host that restarts: the lists that it keeps, and the others' wait for it."""

import asyncio
import os
import signal
import stat
import sys
import time
import zlib
from contextlib import asynccontextmanager
from dataclasses import replace

import msgspec
import pytest
from club import QUICK, running_table
from conftest import eventually

from gossipknn.admin.exporting import export
from gossipknn.core.addresses import host_in
from gossipknn.core.host.host import Host
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.generate import generate
from gossipknn.disk import write_private
from gossipknn.node import heartbeats
from gossipknn.node.node import Node
from gossipknn.node.table import keeping
from gossipknn.node.table.keeping import ListFile
from gossipknn.transport.access import Access
from gossipknn.transport.client import Client
from simulator.benchmarks.restarting import Hosts, Start

CROWD = generate(200).ratings
ANN = Ratings.from_profiles({"ann": {"a": 5, "b": 4}})
BOB_AND_CAT = Ratings.from_profiles({"bob": {"a": 5}, "cat": {"b": 4}})


def held_hosts(host):
    return set(map(host_in, host.held_addresses(with_sample=True)))


def listed_by(node, peer):
    held = node.host.neighborhood(peer)
    return set(held.profiles.users[1 : 1 + held.neighbor_count])


def edges_to(target, host):
    lists = map(host.neighbors_at, host.rows())
    return {(peer, one) for peer, listed in lists for one in listed if host_in(one) == target.name}


def settled_hosts():
    hosts = Hosts(CROWD, Settings(k=15, sample_ratings=0), count=3)
    hosts.play(18)
    return hosts


def cost_of_a_restart(start):
    hosts = settled_hosts()
    hosts.stop(start)
    hosts.play(6)
    host, _ = hosts.start(), hosts.traffic.clear()
    while hosts.recall(host) < 0.99:
        hosts.play()
        assert host.round < 40
    return hosts, host, hosts.traffic[host.name]


def test_kept_lists_are_back_in_two_rounds_on_a_third_of_the_traffic():
    *_, cold_bytes = cost_of_a_restart(Start.COLD)
    hosts, host, warm_bytes = cost_of_a_restart(Start.AWAITED)
    assert host.round == 2
    assert warm_bytes < cold_bytes / 3
    assert hosts.recall() >= 0.99
    hosts.play()
    assert host.count_settled() > 0.9 * len(host.rows())


def test_after_a_goodbye_the_others_find_its_peers_again():
    hosts, host, _ = cost_of_a_restart(Start.AFTER_GOODBYE)
    assert host.round == 2
    assert hosts.recall() > 0.85  # With its own lists alone, 7/9.
    hosts.play(12)
    assert hosts.recall() >= 0.99


def test_whoever_left_or_changed_meanwhile_does_not_come_back_as_they_were():
    hosts = settled_hosts()
    other, returning = hosts.running[1:]
    peer, listed = returning.neighbors_at(0)
    leaver, changer = [one for one in listed if host_in(one) == other.name][:2]
    hosts.stop(Start.AWAITED)
    other.remove([leaver.partition("/")[2]], say_goodbye=True)
    other.put(Ratings.from_profiles({changer.partition("/")[2]: {"new": 1}}))
    host = hosts.start()
    hosts.play(3)
    held = host.neighborhood(peer).profiles
    assert leaver not in host.held_addresses(with_sample=True)
    assert held.profile(held.users.index(changer)) == {"new": 1}
    assert not host.swarm.are_settled()[host.peers().index(peer)]


def test_a_crash_is_noticed_while_another_host_is_waited_for():
    hosts = settled_hosts()
    watcher, crashed, awaited = hosts.running
    before = edges_to(awaited, watcher)
    hosts.stop(Start.AWAITED)
    hosts.running.remove(crashed)
    hosts.play(30)
    assert crashed.name not in held_hosts(watcher)
    assert before
    assert before <= edges_to(awaited, watcher)


@asynccontextmanager
async def keeping_node(url, ratings, rounds=None):
    access = Access((url,))
    node = Node("b", access, Settings(), pace=QUICK)
    await node.put(ratings)
    ListFile("b", access).attach(node)
    running = asyncio.create_task(node.run(rounds))
    try:
        yield node
    finally:
        node.stop()
        await running


async def test_a_node_takes_up_its_lists_and_erases_users_who_were_removed_meanwhile(mosquitto):
    url = mosquitto.url
    # It would never notice a silent departure.
    async with running_table("a", url, ANN, drop_after=1000) as watcher:
        async with keeping_node(url, BOB_AND_CAT) as node:
            await eventually(lambda: listed_by(watcher, "ann") == {"b/bob", "b/cat"})
            await eventually(lambda: listed_by(node, "bob"))
            node.stop_to_restart()
        await eventually(watcher.heartbeats.restarting)
        assert listed_by(watcher, "ann") == {"b/bob", "b/cat"}
        async with keeping_node(url, BOB_AND_CAT.take([0]), rounds=2) as node:
            await eventually(lambda: listed_by(watcher, "ann") == {"b/bob"})
            await eventually(lambda: listed_by(node, "bob") and node.driver.round == 2)
            assert (node.host.totals()["pings"], node.host.totals()["asks"]) == (1, 0)
            assert not ListFile("b", Access((url,))).exists()


async def test_a_host_that_does_not_return_is_erased(mosquitto, monkeypatch, caplog):
    monkeypatch.setattr(heartbeats, "RESTART_WAIT_S", 0.3)
    async with running_table("a", mosquitto.url, ANN, drop_after=1000) as watcher:
        async with running_table("b", mosquitto.url, BOB_AND_CAT) as node:
            await eventually(lambda: listed_by(watcher, "ann"))
            node.stop_to_restart()
        await eventually(lambda: not listed_by(watcher, "ann"))
    assert "b has not come back" in caplog.text


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGUSR1")
async def test_a_real_node_is_waited_for_after_sigusr1(mosquitto, start_command, tmp_path):
    (table := tmp_path / "ratings.csv").write_text("user,item,rating\nbob,a,5\ncat,b,4\n")
    file = ListFile("b", Access((mosquitto.url,))).path
    async with running_table("a", mosquitto.url, ANN, drop_after=2) as watcher:
        process = start_command("node", table, "--name", "b", "--broker", mosquitto.url)
        await eventually(lambda: len(listed_by(watcher, "ann")) == 2)
        goal = watcher.driver.round + 8
        process.send_signal(signal.SIGUSR1)
        assert await asyncio.to_thread(process.wait) == 0
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        await eventually(lambda: watcher.driver.round >= goal)
        assert len(listed_by(watcher, "ann")) == 2
        async with Client(mosquitto.url) as client:
            found = await export(client, edges_to_missing=True)
    assert (found.graph.ids, [*found.missing]) == (["ann", "bob", "cat"], ["b"])


def rewritten(**changes):
    def spoil(lists):
        return keeping._encoded(replace(lists, **changes), Settings(), True)

    return spoil


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda lists: b"", "damaged"),
        (lambda lists: rewritten()(lists)[:-3], "damaged"),
        (lambda lists: b"\1" + zlib.compress(b"\xc1"), "damaged"),
        (lambda lists: b"\2" + rewritten()(lists)[1:], "another version's format"),
        (lambda lists: keeping._encoded(lists, Settings(metric="jaccard"), True), "another k"),
        (rewritten(addresses=[]), "damaged"),
        (rewritten(addresses=["all/bob"]), "damaged"),
        (rewritten(peers=["ann", "bob"]), "damaged"),
    ],
)
async def test_a_file_of_no_use_means_a_cold_start(spoil, reason, caplog):
    (host := Host("b", Settings())).put(ANN)
    lists = replace(host.kept_lists(), addresses=["a/bob"])
    lists.neighbors[0, 0] = 0
    assert await warning_about(rewritten()(lists), caplog) == ""
    assert reason in await warning_about(spoil(lists), caplog)


def test_a_file_of_format_1_still_opens():
    settings = Settings(k=1)
    record = {
        "fingerprint": settings.fingerprint,
        "places": settings.places,
        "stopped_at": time.time(),
        "is_restart": True,
        "peers": ["ann"],
        "addresses": ["a/bob"],
        "neighbors": bytes(4).ljust(4 * settings.places, b"\xff"),
        "worths": b"\0\0\0\x3f",
    }
    content = b"\1" + zlib.compress(msgspec.msgpack.encode(record))
    lists, is_awaited = keeping._decoded(content, settings)
    assert (lists.peers, lists.addresses, is_awaited) == (["ann"], ["a/bob"], True)
    assert (lists.neighbors[0, 0], lists.worths[0]) == (0, 0.5)


async def test_old_files_are_void_and_cleared_out(caplog, monkeypatch):
    write_private(other := ListFile("gone", Access(("mqtt://127.0.0.1:1",))).path, b"")
    os.utime(other, (0, 0))
    with monkeypatch.context() as past:
        past.setattr(time, "time", lambda: 0.0)
        content = rewritten()(Host("b", Settings()).kept_lists())
    assert "over a day old" in await warning_about(content, caplog)
    assert not other.exists()


async def warning_about(content, caplog):
    """Of a node that finds such a file. It is never run, and so needs no broker."""
    access = Access(("mqtt://127.0.0.1:1",))
    node, file = Node("b", access, Settings()), ListFile("b", access)
    await node.put(ANN)
    write_private(file.path, content)
    file.attach(node)
    caplog.clear()
    await node.before_first_round[-1]()
    node.driver.close()
    assert not file.path.exists()
    return caplog.text
