"""Nodes in this process, over real brokers."""

import asyncio
import json
from contextlib import AsyncExitStack

import aiomqtt
import pytest
import zstandard
from conftest import eventually, running_node

from gossipknn.broker.server import free_port
from gossipknn.core import limits
from gossipknn.core.addresses import JOIN_CHANNEL
from gossipknn.core.ratings import Ratings
from gossipknn.core.wire.envelopes import VERSION
from gossipknn.data.catalog import Film
from gossipknn.data.generate import generate
from gossipknn.errors import InputError, NetworkError, UnknownPeer
from gossipknn.node import inbox
from gossipknn.transport.access import Access
from gossipknn.transport.client import Client

ANN = Ratings.from_profiles({"ann": {"heat": 5, "up": 4}})
BOB = Ratings.from_profiles({"bob": {"heat": 5, "up": 4, "jaws": 5}})


def neighbors_of(node, peer):
    held = node.host.neighborhood(peer)
    return held.profiles.users[1 : 1 + held.neighbor_count]


async def rounds_pass(node, rounds):
    goal = node.status().round + rounds
    await eventually(lambda: node.status().round >= goal)


@pytest.fixture
async def pair(mosquitto):
    ann = running_node("a", mosquitto.url, ANN, {"heat": Film("Heat (1995)", 1995)})
    bob = running_node("b", mosquitto.url, BOB, {"jaws": Film("Jaws (1975)", 1975, ("Horror",))})
    async with ann as a, bob as b:
        await eventually(lambda: neighbors_of(a, "ann") and neighbors_of(b, "bob"))
        yield a, b


async def test_a_peer_recommends_a_film_whose_title_only_another_host_has(pair, mosquitto):
    async with Client(mosquitto.url) as client:
        [film] = await client.recommend("ann", genre="horror")
        assert (film.item, film.title, film.source) == ("jaws", "Jaws (1975)", "neighbors")
        assert await client.recommend("ann", min_year=1980) == []
        assert (await client.predict("a/ann", "JAWS")).item == "jaws"
        [bob] = await client.neighbors("ann")
        assert (bob.name, bob.host, bob.shared) == ("bob", "b", 2)
        assert bob.similarity == pytest.approx((41 / 66) ** 0.5)
        assert [(host.host, host.peers) for host in await client.hosts()] == [("a", 1), ("b", 1)]
        with pytest.raises(UnknownPeer, match="'zed'"):
            await client.recommend("zed")


async def test_a_change_a_goodbye_and_an_erasure_reach_the_holders(pair, mosquitto):
    a, b = pair
    await b.put(Ratings.from_profiles({"bob": {"heat": 1}}))
    await eventually(lambda: a.host.neighborhood("ann").profiles.profile(1) == {"heat": 1})
    async with running_node("c", mosquitto.url, Ratings.from_profiles({"cat": {"up": 3}})):
        await eventually(lambda: "c/cat" in neighbors_of(a, "ann"))
    await eventually(lambda: neighbors_of(a, "ann") == ["b/bob"])
    await b.erase(["bob"])
    await eventually(lambda: len(a.host.store) == 1)
    assert a.status().counts["dropped"] == 0  # So neither was a timeout.


async def test_one_name_on_two_hosts_is_two_peers(pair, mosquitto):
    async with running_node("c", mosquitto.url, ANN), Client(mosquitto.url, rival_wait_s=1) as ask:
        with pytest.raises(InputError, match="a/ann or c/ann"):
            await ask.neighbors("ann")
        await eventually(lambda: "c/ann" in neighbors_of(pair[0], "ann"))
        assert (await ask.neighbors("a/ann"))[0].host == "c"


async def test_a_node_that_cannot_join_says_why_and_harms_no_one(pair, mosquitto):
    with pytest.raises(InputError, match="running already"):
        async with running_node("a", mosquitto.url, BOB) as twin:
            await rounds_pass(twin, 3)
    await eventually(lambda: any(JOIN_CHANNEL in node.host.channels for node in pair))
    with pytest.raises(InputError, match="metric is 'cosine', but this node's is 'jaccard'"):
        # On a busy machine the keeper might answer too late for the usual wait.
        async with running_node("c", mosquitto.url, BOB, rival_wait_s=3, metric="jaccard"):
            pass
    await rounds_pass(pair[1], 2)
    assert neighbors_of(pair[1], "bob") == ["a/ann"]


async def test_no_one_is_given_up_while_the_broker_is_down(pair, mosquitto):
    a, b = pair
    mosquitto.kill()
    await eventually(lambda: not a.driver.connection.is_up.is_set())
    await asyncio.sleep(2)
    mosquitto.start()
    await b.put(Ratings.from_profiles({"bob": {"up": 2}}))
    await eventually(lambda: a.host.neighborhood("ann").profiles.profile(1) == {"up": 2})
    assert a.status().counts["dropped"] == b.status().counts["dropped"] == 0


async def test_rounds_stretch_for_a_busy_host_but_not_for_a_dead_one(pair):
    a, b = pair
    await rounds_pass(a, 8)
    await b.driver.work(lambda: asyncio.run(asyncio.sleep(9)))
    assert a.status().counts["dropped"] == 0
    b.stop(say_goodbye=False)
    await eventually(lambda: neighbors_of(a, "ann") == [])


async def test_bad_packets_and_a_flood_are_dropped_while_others_are_answered(pair, mosquitto):
    a = pair[0]
    nested = b'{"ask":"status","x":' + b"[" * 100_000
    bad = [
        b"",
        bytes([VERSION]) + b"junk",
        b"{",
        nested,
        b'{"ask":"recommend","peer":5}',
        b"{" + bytes(10**6),
    ]
    async with aiomqtt.Client("127.0.0.1", mosquitto.port) as vandal:
        for payload in bad:
            await vandal.publish("gossipknn/main/a/vandal", payload)
        await eventually(lambda: sum(a.status().dropped.values()) == len(bad))
        heavy = bytes([VERSION]) + zstandard.compress(bytes(limits.MAX_UNPACKED_BYTES))
        for _ in range(1_000):
            await vandal.publish("gossipknn/main/a/vandal", heavy)
        await eventually(lambda: "too fast" in a.status().dropped)
    async with Client(mosquitto.url) as client:
        assert len(await client.recommend("ann")) == 1


async def test_any_mqtt_client_can_ask(pair, mosquitto):
    async with aiomqtt.Client("127.0.0.1", mosquitto.port) as client:
        await client.subscribe("gossipknn/main/me/+/chat")
        question = {"ask": "recommend", "peer": "ann", "id": 7, "reply_to": "chat"}
        await client.publish("gossipknn/main/a/me", json.dumps(question))
        response = json.loads((await anext(client.messages)).payload)
    assert (response["id"], response["answer"][0]["title"]) == (7, "Jaws (1975)")


async def test_hosts_that_join_one_by_one_find_their_true_neighbors(broker):
    from gossipknn.graph.exact import exact_graph

    ratings = generate(120).ratings
    exact = exact_graph(ratings, 5, "cosine")
    async with AsyncExitStack() as stack:
        nodes = [
            await stack.enter_async_context(
                running_node(f"h{first}", broker.url, ratings.take(range(first, 120, 3)), k=5)
            )
            for first in range(3)
        ]

        def recall():
            found = 0
            for row, user in enumerate(ratings.users):
                held = {name.partition("/")[2] for name in neighbors_of(nodes[row % 3], user)}
                found += len(held & {ratings.users[other] for other in exact.indices[row]})
            return found / 600

        await eventually(lambda: recall() >= 0.99)


async def test_an_absent_broker_is_named_without_its_password():
    with pytest.raises(NetworkError, match="nothing listens") as caught:
        async with Client(f"mqtt://me:secret@127.0.0.1:{free_port()}"):
            pass
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("url", ["http://x", "mqtt://", "mqtt://x:99999", "mqtt://a..b", ""])
def test_a_bad_url_is_refused(url):
    with pytest.raises(InputError, match="not a broker's URL"):
        Access((url,))


def test_a_sender_gets_its_burst_and_no_more(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(inbox.time, "monotonic", lambda: clock[0])
    rate, burst = inbox.RateLimit(), limits.MAX_PACKETS_PER_S * limits.BURST_S
    assert sum(rate.admits("loud", 0) for _ in range(10_000)) == pytest.approx(burst, abs=1)
    assert rate.admits("quiet", 0)
    clock[0] += 1
    admitted = sum(rate.admits("loud", 0) for _ in range(10_000))
    assert admitted == pytest.approx(limits.MAX_PACKETS_PER_S, abs=1)
