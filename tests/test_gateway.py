"""The gateway, over HTTP, in front of real hosts."""

import asyncio
from contextlib import asynccontextmanager

import aiohttp
import pytest
from conftest import eventually, running_node

from gossipknn.admin import finding
from gossipknn.admin.gateway import gateway
from gossipknn.core.ratings import Ratings
from gossipknn.errors import InputError
from gossipknn.transport.access import Access
from gossipknn.transport.http import Address

ODD = "a/b ?#%<é>{}"
LEFT = Ratings.from_profiles({"ann": {"a": 5, "b": 4}, ODD: {"a": 4, "b": 4, "d": 5}})
RIGHT = Ratings.from_profiles({"bob": {"a": 5, "b": 5, "c": 5}, "cat": {"b": 5, "c": 4}})
TOKEN = "0123456789abcdef"


@asynccontextmanager
async def serving(url, token=None):
    async with (
        gateway(Access((url,)), Address.parse("0"), token, 600) as base,
        aiohttp.ClientSession(base) as session,
    ):

        async def get(path, method="GET", **headers):
            async with session.request(method, path, headers=headers) as response:
                return response.status, await response.json()

        yield get


@pytest.fixture
async def network(mosquitto):
    async with (
        running_node("left", mosquitto.url, LEFT) as left,
        running_node("right", mosquitto.url, RIGHT) as right,
    ):
        await eventually(lambda: left.host.neighborhood("ann").neighbor_count == 3)
        async with serving(mosquitto.url) as get:
            yield get, left, right


async def films_of(get, peer, query=""):
    status, body = await get(f"/peers/{peer}/recommendations{query}")
    return {film["item"] for film in body["recommendations"]} if status == 200 else status


async def test_it_answers_and_explains_what_it_will_not(network):
    get, left, right = network
    assert await films_of(get, "ann") == await films_of(get, "left/ann") == {"c", "d"}
    assert len(await films_of(get, "ann", "?n=1")) == 1
    _, body = await get("/peers/ann/neighbors")
    assert {(one["name"], one["host"]) for one in body["neighbors"]} == {
        (ODD, "left"),
        ("bob", "right"),
        ("cat", "right"),
    }
    assert (await get("/peers/a%2Fb%20%3F%23%25%3C%C3%A9%3E%7B%7D/neighbors"))[1]["peer"] == ODD
    status, body = await get("/ready")
    assert (status, body["ready"], body["hosts"], body["peers"]) == (200, True, 2, 4)

    assert await films_of(get, "nobody") == await films_of(get, "right/ann") == 404
    for query in "?n=0", "?n=x", "?count=3", "?peer=bob", "?min_year=2000&max_year=1990":
        assert await films_of(get, "ann", query) == 400
    assert await films_of(get, "x" * 513) == 400
    assert (await get("/peers/ann/neighbors", "DELETE"))[0] == 405
    assert (await get("/ready", Host="films.example"))[0] == 403

    await left.put(Ratings.from_profiles({"two": {"a": 1}}))
    await right.put(Ratings.from_profiles({"two": {"b": 1}}))
    status, body = await get("/peers/two/neighbors")
    assert (status, "left/two or right/two" in body["error"]) == (409, True)


async def test_the_cache_never_answers_for_a_changed_moved_or_erased_user(network):
    get, left, right = network
    asked, advisers = [], left.host.neighborhood
    left.host.neighborhood = lambda peer: asked.append(peer) or advisers(peer)
    assert await films_of(get, "ann") == await films_of(get, "ann") == {"c", "d"}
    assert asked == ["ann"]

    changed = Ratings.from_profiles({"ann": {"a": 5, "b": 4, "c": 5}})
    await left.put(changed)
    assert await films_of(get, "ann") == {"d"}

    await right.put(changed)
    await left.erase(["ann"])
    assert isinstance(await films_of(get, "ann"), set)
    await right.erase(["ann"])
    assert await films_of(get, "ann") == 404


async def test_a_crowd_is_checked_with_the_host_in_batches(network):
    get, left, _ = network
    assert await films_of(get, "ann") == {"c", "d"}
    batches, versions = [], left.host.versions
    left.host.versions = lambda peers: batches.append(len(peers)) or versions(peers)
    assert await asyncio.gather(*(films_of(get, "ann") for _ in range(200))) == [{"c", "d"}] * 200
    assert (sum(batches), len(batches) < 100) == (200, True)


async def test_a_lost_host_or_broker_is_not_taken_for_an_unknown_user(
    network, mosquitto, monkeypatch
):
    get, left, _ = network
    assert await films_of(get, "ann") == {"c", "d"}
    monkeypatch.setattr(finding, "ANSWER_WAIT_S", 1.0)
    left.stop(say_goodbye=False)
    await eventually(lambda: not left.driver.connection.is_up.is_set())
    assert await films_of(get, "ann") == 503
    assert (await get("/peers/bob/neighbors"))[0] == 200

    async def is_unready():
        return (await get("/ready"))[0] == 503

    mosquitto.kill()
    await eventually(is_unready)
    assert await films_of(get, "bob") == 503


async def test_a_token_is_needed_beyond_loopback_and_is_checked(mosquitto):
    access = Access((mosquitto.url,))
    for listen, token, cause in ("0.0.0.0:0", None, "needs a token"), ("0", "short", "at least 16"):
        with pytest.raises(InputError, match=cause):
            await gateway(access, Address.parse(listen), token, 0).__aenter__()
    async with running_node("left", mosquitto.url, LEFT), serving(mosquitto.url, TOKEN) as get:
        for wrong in "", TOKEN, "Bearer ", f"Bearer {TOKEN}0", "Bearer é":
            assert (await get("/ready", Authorization=wrong))[0] == 401
        assert (await get("/ready", Authorization=f"Bearer {TOKEN}", Host="films.example"))[
            0
        ] == 200


@pytest.mark.parametrize("text", ["", "http", "70000", "-1", "localhost:", ":80", "http://a:80"])
def test_a_bad_address_is_refused(text):
    with pytest.raises(InputError, match="PORT or HOST:PORT"):
        Address.parse(text)
