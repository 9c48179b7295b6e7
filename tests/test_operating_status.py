"""`status` and `export`, against real hosts whose true graph is known."""

import asyncio
import json
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import numpy as np
import pytest
from conftest import eventually, run_command, running_node

from gossipknn.admin import census
from gossipknn.admin.exporting import export
from gossipknn.admin.overview import overview
from gossipknn.core.addresses import name_in
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.generate import generate
from gossipknn.errors import InputError, NetworkError
from gossipknn.graph.recall import Truth
from gossipknn.node.node import Node
from gossipknn.node.sharding import shard_of
from gossipknn.transport import client, paging
from gossipknn.transport.access import Access
from gossipknn.transport.client import Client

K = 10
RATINGS = generate(600, seed=3).ratings
TWINS = Ratings.from_profiles({f"u{at:02}": {"a": 5, "b": at % 2} for at in range(60)})


@asynccontextmanager
async def paused_network(url, ratings, rounds, metric="cosine"):
    """Three hosts that gossip for some rounds, and then only answer."""
    settings = Settings(k=K, metric=metric)
    nodes = [Node(f"h{at}", Access((url,)), settings) for at in range(3)]
    finished = asyncio.Barrier(len(nodes) + 1)
    async with asyncio.TaskGroup() as tasks:
        for at, node in enumerate(nodes):

            async def wait_at_the_end(node=node):
                if node.host.round == rounds:
                    await finished.wait()

            node.after_round.append(wait_at_the_end)
            await node.put(shard_of(ratings, at, len(nodes)))
            tasks.create_task(node.run(rounds))
        await finished.wait()
        try:
            async with Client(url) as asker:
                yield nodes, asker
        finally:
            for node in nodes:
                node.stop(say_goodbye=False)


def lists_of(nodes):
    found = {}
    for node in nodes:
        for peer in node.host.peers():
            held = node.host.neighborhood(peer)
            span = slice(1, 1 + held.neighbor_count)
            names = map(name_in, held.profiles.users[span])
            found[peer] = list(zip(names, held.similarities[span].tolist(), strict=True))
    return found


def true_recall(nodes, ratings, metric="cosine"):
    lists = lists_of(nodes)
    living = ratings.take([row for row, user in enumerate(ratings.users) if user in lists])
    rows = {user: row for row, user in enumerate(living.users)}
    indices = np.full((len(rows), K), -1, np.int32)
    for user, pairs in lists.items():
        indices[rows[user], : len(pairs)] = [rows.get(other, -1) for other, _ in pairs]
    return Truth(living, K, metric).recall(indices)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(census, "ANSWER_WAIT_S", client.ANSWER_WAIT_S / 3)


@pytest.mark.parametrize(
    ("ratings", "rounds", "metric"),
    [(RATINGS, 5, "cosine"), (RATINGS, 12, "euclidean"), (TWINS, 8, "cosine")],
    ids=["midway", "late", "ties"],
)
async def test_recall_is_estimated_closely_and_is_exact_from_every_peer(
    mosquitto, ratings, rounds, metric
):
    async with paused_network(mosquitto.url, ratings, rounds, metric) as (nodes, asker):
        sampled, whole = await asyncio.gather(overview(asker, 200), overview(asker, 1000))
        truth = true_recall(nodes, ratings, metric)
    assert truth > 0.05
    assert (whole.recall, whole.recall_margin) == (pytest.approx(truth), 0)
    assert (whole.peers, whole.sampled) == (len(ratings.users),) * 2
    assert sampled.sampled == min(200, len(ratings.users))
    assert sampled.recall == pytest.approx(truth, abs=0.05)


async def test_the_dead_count_for_nothing_and_a_lost_host_is_named(mosquitto, impatient, tmp_path):
    async with paused_network(mosquitto.url, RATINGS, 8) as (nodes, asker):
        before, (lost, *others) = true_recall(nodes, RATINGS), nodes
        lost.stop(say_goodbye=False)
        gone = others[0].host.peers()[:50]
        await others[0].driver.work(lambda: others[0].host.remove(gone, say_goodbye=False))
        await others[0].forget([])  # It counts its peers again.
        await eventually(lambda: not lost.driver.connection.is_up.is_set())

        out = tmp_path / "graph.csv"
        found, exported, refused = await asyncio.gather(
            overview(asker, 1000),
            export(asker),
            asyncio.to_thread(run_command, "export", "--broker", mosquitto.url, "--out", out),
        )
        assert found.recall == pytest.approx(true_recall(others, RATINGS))
        assert found.recall < before - 0.1
        assert found.silent_hosts == list(exported.missing) == ["h0"]
        lists = lists_of(others)
    assert {user: exported.graph.neighbors(user) for user in exported.graph.ids} == {
        user: [pair for pair in pairs if pair[0] in lists] for user, pairs in lists.items()
    }
    assert (refused.returncode, out.exists()) == (2, False)
    assert "h0 does not answer" in refused.stderr


async def test_long_answers_come_in_pages(mosquitto):
    """With such names, one host's lists and its sampled profiles each pass 1 MB."""
    ratings = generate(900, seed=1).ratings
    users, items = (
        [name.ljust(400, "é") for name in names] for names in (ratings.users, ratings.items)
    )
    ratings = Ratings(users, items, ratings.offsets, ratings.columns, ratings.values)
    async with paused_network(mosquitto.url, ratings, 4) as (nodes, asker):
        found, (graph, hosts, missing) = await asyncio.gather(overview(asker, 200), export(asker))
        lists = lists_of(nodes)
        assert paging.size_of(lists_of(nodes[:1])) > paging.PAGE_BYTES
        assert found.recall == pytest.approx(true_recall(nodes, ratings), abs=0.08)
    assert (found.sampled, hosts, missing) == (200, ["h0", "h1", "h2"], {})
    assert {user: graph.neighbors(user) for user in graph.ids} == lists


async def test_a_member_is_told_that_it_may_not_probe_or_export(mosquitto):
    async with AsyncExitStack() as stack:
        for name in "ann", "bob":
            access = Access((mosquitto.url,), name=name, operators=("boss",))
            profile = Ratings.from_profiles({"me": {"a": 5, name: 1}})
            node = await stack.enter_async_context(running_node(name, access, profile))
        await eventually(lambda: node.host.neighborhood("me").neighbor_count)
        ann, boss = [
            await stack.enter_async_context(Client(Access((mosquitto.url,), name=name)))
            for name in ("ann", "boss")
        ]
        hers, her_export, whole = await asyncio.gather(overview(ann, 9), export(ann), export(boss))
    assert (hers.peers, hers.recall, hers.sampled) == (2, None, 0)
    assert "ann may not ask about bob's peers" in hers.why_no_recall
    assert list(her_export.missing) == ["bob"]
    assert whole.graph.neighbors("bob/me") == [("ann/me", pytest.approx(25 / 26))]


def test_hosts_with_other_metrics_are_not_mixed():
    def status_of(name, **settings):
        return Node(name, Access(("mqtt://127.0.0.1:1",)), Settings(**settings)).status()

    assert census.shared_settings([status_of("a", k=5), status_of("b", k=9)]).k == 9
    with pytest.raises(InputError, match="a and b differ in their metric"):
        census.shared_settings([status_of("a"), status_of("b", metric="jaccard")])


async def test_an_empty_network_is_an_error(mosquitto, monkeypatch):
    monkeypatch.setattr(census, "LOCATE_WAIT_S", 0.1)
    async with Client(mosquitto.url) as asker:
        with pytest.raises(NetworkError, match="no host of the network 'main' answers"):
            await overview(asker, 200)


async def test_the_commands_print_their_results_and_load_no_numba(mosquitto, tmp_path):
    def command(*words):
        python = [sys.executable, "-X", "importtime", "-m", "gossipknn"]
        words = [*python, *words, "--broker", mosquitto.url]
        done = subprocess.run(words, capture_output=True, text=True, check=True)
        assert "aiomqtt" in done.stderr
        assert "numba" not in done.stderr
        return done.stdout

    out = tmp_path / "graph.csv"
    async with paused_network(mosquitto.url, TWINS, 8) as (nodes, _):
        asks = ["status"], ["status", "--json"], ["export", "--out", out]
        text, as_json, _ = await asyncio.gather(*(asyncio.to_thread(command, *ask) for ask in asks))
        recall, lists = true_recall(nodes, TWINS), lists_of(nodes)
    found = json.loads(as_json)
    assert (len(found["hosts"]), found["peers"], found["recall"]) == (3, 60, pytest.approx(recall))
    assert found["settled"] == sum(host["settled"] for host in found["hosts"]) / 60
    assert found["traffic"]["bytes_sent"] > 0
    assert f"Recall   {recall:.3f}, from every peer" in text
    header, *rows = [line.split(",") for line in out.read_text().splitlines()]
    assert header == ["user", "neighbor", "similarity"]
    assert [row[:2] for row in rows] == [[u, other] for u in sorted(lists) for other, _ in lists[u]]
