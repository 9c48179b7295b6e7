"""The gateway, over HTTP, in front of real hosts."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import replace
from importlib.resources import files

import aiohttp
import jsonschema
import msgspec
import pytest
from conftest import eventually, running_node
from openapi_core import OpenAPI
from openapi_core.testing import MockRequest, MockResponse

from gossipknn.admin import finding
from gossipknn.admin.gateway import Api, gateway
from gossipknn.core.ratings import Ratings
from gossipknn.data.catalog import Film
from gossipknn.errors import InputError
from gossipknn.transport import questions
from gossipknn.transport.access import Access
from gossipknn.transport.http import Address

ODD = "a/b ?#%<é>{}"
LEFT = Ratings.from_profiles({"ann": {"a": 5, "b": 4}, ODD: {"a": 4, "b": 4, "d": 5}})
RIGHT = Ratings.from_profiles({"bob": {"a": 5, "b": 5, "c": 5}, "cat": {"b": 5, "c": 4}})
TOKEN = "0123456789abcdef"
CATALOG = {
    "a": Film("Alien (1979)", 1979, ("Horror",)),
    "b": Film("Brazil (1985)", 1985, ("Comedy",)),
    "c": Film("Casablanca (1942)", 1942, ("Drama",)),
    "d": Film("Face/Off (1997)", 1997, ("Action",)),
}
DESCRIPTION = files("gossipknn.admin") / "openapi.yaml"
SPEC = OpenAPI.from_file_path(str(DESCRIPTION))
PATHS, COMPONENTS = (SPEC.spec.read_value()[part] for part in ("paths", "components"))


def check_against_description(response, body, sent):
    """Every answer in these tests must fit it, and so must every request that was granted."""
    url, kind = response.url, response.content_type
    parts = url.raw_path.split("/")
    path = "/".join([*parts[:2], "name", parts[-1]] if len(parts) > 3 else parts)
    if response.status in (404, 405) and b"openapi.yaml" in body:
        return
    data = sent and json.dumps(sent).encode()
    request = MockRequest("http://a", response.method, path, args=[*url.query.items()], data=data)
    if response.ok:
        SPEC.validate_request(request)
    if kind == "application/jsonl":
        schema = COMPONENTS["responses"]["EverybodysFilms"]["content"][kind]["schema"]
        for line in body.splitlines():
            jsonschema.validate(json.loads(line), schema | {"components": COMPONENTS})
    else:
        SPEC.validate_response(request, MockResponse(body, response.status, content_type=kind))


@asynccontextmanager
async def serving(url, token=None):
    async with (
        gateway(Access((url,)), Address.parse("0"), token, 600) as base,
        aiohttp.ClientSession(base) as session,
    ):

        async def get(path, method="GET", sent=None, **headers):
            async with session.request(method, path, json=sent, headers=headers) as response:
                check_against_description(response, body := await response.read(), sent)
                is_json = response.content_type == "application/json"
                return response.status, json.loads(body) if is_json else body

        get.session = session
        yield get


@pytest.fixture
async def network(mosquitto):
    async with (
        running_node("left", mosquitto.url, LEFT, CATALOG) as left,
        running_node("right", mosquitto.url, RIGHT, CATALOG) as right,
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
    for query in (
        "?n=0",
        "?n=x",
        "?n=1&n=2",
        "?count=3",
        "?peer=bob",
        "?min_year=2000&max_year=1990",
    ):
        assert await films_of(get, "ann", query) == 400
    assert await films_of(get, "x" * 513) == 400
    assert (await get("/peers/ann/neighbors", "DELETE"))[0] == 405
    assert (await get("/ready", Host="films.example"))[0] == 403

    await left.put(Ratings.from_profiles({"two": {"a": 1}}))
    await right.put(Ratings.from_profiles({"two": {"b": 1}}))
    status, body = await get("/peers/two/neighbors")
    assert (status, "left/two or right/two" in body["error"]) == (409, True)


def test_the_description_has_every_route_and_parameter_with_its_limits():
    served = {(route.path.replace(":.+", ""), route.method) for route in Api(None, 0).routes()}
    assert served == {
        (path, method.upper()) for path in PATHS for method in PATHS[path].keys() - {"parameters"}
    }
    schemas = COMPONENTS["schemas"]
    described = schemas["Wishes"]["properties"]
    in_queries = [
        one["$ref"].split("/")[-1] for one in PATHS["/recommendations"]["get"]["parameters"]
    ]
    assert in_queries == [*described]
    described = described | dict.fromkeys(["liked", "disliked"], schemas["VisitorFilms"])
    real = msgspec.json.schema(questions.Visitor)["$defs"]["Visitor"]["properties"]
    assert real.keys() == described.keys()
    for name, schema in real.items():
        choices = {
            key: value for one in schema.get("anyOf", [schema]) for key, value in one.items()
        }
        for limit in "minimum", "maximum", "maxItems":
            assert described[name].get(limit) == choices.get(limit)


async def test_what_an_app_needs(network):
    get, _, _ = network

    async def films_at(path, sent=None):
        status, body = await get(path, "POST" if sent else "GET", sent)
        return [film["item"] for film in body["recommendations"]] if status == 200 else status

    ann = "/peers/ann/recommendations"
    first, second = await films_at(ann)
    assert await films_at(f"{ann}?offset=1") == [second]
    assert await films_at(f"{ann}?exclude={second}&exclude=other") == [first]
    assert await films_at(ann, {"exclude": [*map(str, range(1_999)), first]}) == [second]
    assert await films_at(f"{ann}?genre=drama&genre=Horror") == ["c"]
    assert await films_at(f"{ann}?genre=drama&genre=action") == [first, second]
    assert {*await films_at(f"{ann}?variety=true")} == {"c", "d"}
    assert await films_at(f"{ann}?genre=dramma") == 400

    visitor = "/visitor/recommendations"
    films = await films_at(f"{visitor}?liked=a&liked=unheard-of&disliked=c&disliked=d")
    assert films == await films_at(visitor, {"liked": ["Alien"], "disliked": ["c", "d"]}) == ["b"]
    assert await films_at(f"{visitor}?liked=unheard-of") == 400
    assert await films_at("/films/a/similar?max_year=1990&min_year=1980") == ["b"]
    assert await films_at("/films/Brazil/similar", {"genre": ["horror"]}) == ["a"]
    assert await films_at("/films/unheard-of/similar") == 400

    _, lines = await get("/recommendations?n=1")
    lists = {line["peer"]: line["recommendations"] for line in map(json.loads, lines.splitlines())}
    assert (lists.keys(), lists["ann"][0]["item"]) == ({"ann", ODD, "bob", "cat"}, first)
    assert (await get("/recommendations?start=1"))[0] == 400
    assert await get("/openapi.yaml") == (200, DESCRIPTION.read_bytes())

    assert await films_at(f"{ann}?n=1", {"n": 2}) == await films_at(ann, {"peer": "bob"}) == 400
    assert await films_at(ann, {"exclude": ["x" * 500] * 1_999}) == 413
    for body in b"[]", b"{", b'{"n": "\xff"}', b'{"n":' + b"[" * 100_000:
        async with get.session.post(ann, data=body) as response:
            assert response.status == 400


async def test_a_part_of_everybodys_films_never_passes_for_the_whole(network):
    get, _, right = network

    async def refuse(question, sender):
        raise InputError("no")

    right.driver.answerer.serve(questions.Everybody, refuse)
    with pytest.raises(aiohttp.ClientError):
        await get("/recommendations")


async def test_the_cache_never_answers_for_a_changed_moved_or_erased_user(network):
    get, left, right = network
    asked, advisers = [], left.host.neighborhood
    left.host.neighborhood = lambda peer: asked.append(peer) or advisers(peer)
    assert await films_of(get, "ann") == await films_of(get, "ann") == {"c", "d"}
    assert asked == ["ann"]

    await left.put(replace(LEFT, seen={"ann": ["d"]}))
    assert await films_of(get, "ann") == {"c"}

    changed = Ratings.from_profiles({"ann": {"a": 5, "b": 4, "c": 5}})
    await left.put(changed)
    assert await films_of(get, "ann") == {"d"}

    await right.put(changed)
    await left.erase(["ann"])
    assert isinstance(await films_of(get, "ann"), set)
    await right.erase(["ann"])
    assert await films_of(get, "ann") == 404


@pytest.mark.usefixtures("patient_askers")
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
    asking = (get(f"/films/{film}/similar") for film in "abc")
    assert [status for status, _ in await asyncio.gather(*asking)] == [200] * 3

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
