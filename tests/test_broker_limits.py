"""A club on brokers with limits, and the notes that brokers keep for it."""

import random
import time
from collections import Counter
from dataclasses import replace

import pytest
import secure_brokers
from conftest import BrokerProgram, call_command, eventually, running_node, system_program
from secure_brokers import Listener, access_of, new_network
from tap import Limits, tapped

from gossipknn.broker.certificates import broker_credential, new_authority
from gossipknn.broker.folder import NetworkFolder
from gossipknn.broker.permissions import mosquitto_passwords
from gossipknn.broker.server import free_port
from gossipknn.core.addresses import SHARD_CHANNELS
from gossipknn.core.ratings import Ratings
from gossipknn.errors import NetworkError
from gossipknn.transport import parts
from gossipknn.transport.access import Access
from gossipknn.transport.client import Client
from gossipknn.transport.parts import Joiner, join_exactly, split

EMQX = Limits(subscriptions=10, publishes_per_s=10)
AWS = Limits(filters_at_once=8, payload_bytes=128_000, wildcards_bring_retained=False)
DICE = random.Random(0)
LARGE = DICE.randbytes(300_000)
MANY_FILMS = {DICE.randbytes(40).hex(): 4 for _ in range(4_000)}  # 160 kB, however packed.


def mosquitto_with(path, port, options):
    (path / "conf").write_text(f"user root\nlistener {port} 127.0.0.1\n{options}\n")
    return BrokerProgram([system_program("mosquitto"), "-c", path / "conf"], port)


def invited(path, url, *options):
    done = call_command("invite", path / "club", "ann", "bob", "--hosted", url, *options)
    assert done.returncode == 0, done.stderr
    return (access_of(NetworkFolder(path / "club"), name) for name in ("ann", "bob"))


async def check_that_a_club_works(ann, bob, interrupt):
    """A large profile and a large note get across, before and after the line drops."""

    def what_ann_holds():
        held = anns.host.neighborhood("ann").profiles
        return [held.profile(row) for row in range(1, len(held.users))]

    notes = []
    async with (
        running_node("ann", ann, Ratings.from_profiles({"ann": {"heat": 5}})) as anns,
        running_node("bob", bob, Ratings.from_profiles({"bob": {"heat": 4}})) as bobs,
    ):
        connections = anns.driver.connection, bobs.driver.connection
        connections[0].notes.on_note = notes.append
        for connection in connections:
            await connection.notes.follow()
        for stars in 1, 2:
            profile = MANY_FILMS | {"heat": stars}
            await bobs.put(Ratings.from_profiles({"bob": profile}))
            note = connections[1].notes.leave(LARGE[stars:], 60)
            await eventually(lambda: what_ann_holds() == [profile] and note in notes)  # noqa: B023
            if stars == 1:
                interrupt()
                await eventually(lambda: all(c.counts["connections"] > 1 for c in connections))


@pytest.mark.parametrize("limits", [EMQX, AWS], ids=["EMQX", "AWS"])
async def test_a_club_keeps_within_a_providers_limits(mosquitto, tmp_path, limits):
    async with tapped(Access((mosquitto.url,)), limits) as tap:
        await check_that_a_club_works(*invited(tmp_path, tap.url), tap.hang_up)
    assert not tap.breaches


async def test_at_a_low_rate_handshakes_go_first_and_shards_share_a_message(mosquitto, tmp_path):
    terms = {"scheme": "mqtt", "publishes_per_s": 10}
    folder = new_network(tmp_path / "club", ["ann", "bob"], [mosquitto.port], **terms)
    async with (
        tapped(Access((mosquitto.url,))) as tap,
        Listener(tap.route(access_of(folder, "ann"))) as ann,
        Listener(access_of(folder, "bob")) as bob,
    ):
        for shard in SHARD_CHANNELS:
            ann.connection.send(shard, shard.encode())
        for _ in range(10_000):
            ann.connection.send("bob", b"gossip")
        await eventually(lambda: bob.heard)
        ann.connection.send("bob", b"question", urgent=True)
        await eventually(lambda: ("ann", b"question") in bob.heard)
    assert [one for _, one in bob.heard if one.startswith(b"meet")] == [b"meet-3"]
    assert sum("meet" in one.topic for one in tap.published) == 1


async def test_those_limits_would_be_broken_on_ones_own_broker(mosquitto):
    async with (
        tapped(Access((mosquitto.url,)), EMQX) as tap,
        Listener(Access((tap.url,)), "a") as a,
    ):
        for _ in range(5_000):
            a.connection.send("b", b"x")
        await eventually(lambda: "rate" in tap.breaches)


async def test_a_club_works_with_one_login_and_a_broker_that_drops_large_messages(tmp_path):
    port, passwords = free_port(), tmp_path / "passwords"
    passwords.write_text(mosquitto_passwords({"club": "p@ss word"}))
    options = f"password_file {passwords}\nmessage_size_limit 50000\nset_tcp_nodelay true"
    url = f"mqtt://club:p%40ss%20word@127.0.0.1:{port}"
    ann, bob = invited(tmp_path, url, "--publishes-per-s", 0)
    assert (ann.urls, ann.username) == ((f"mqtt://127.0.0.1:{port}",), "club")
    with mosquitto_with(tmp_path, port, options) as broker:
        await check_that_a_club_works(ann, bob, lambda: (broker.kill(), broker.start()))


async def test_an_open_network_keeps_under_a_size_limit_as_its_window_grows(tmp_path):
    options = "allow_anonymous true\nmessage_size_limit 128000\nset_tcp_nodelay true"
    with mosquitto_with(tmp_path, free_port(), options) as broker:
        access = Access((broker.url,))
        async with Listener(access, "ann") as ann, Listener(access, "bob") as bob:
            for copies in 1, 2, 3:
                await ann.tell(bob, LARGE * copies)


async def test_a_broker_that_hangs_up_on_large_messages_gets_smaller_ones(mosquitto):
    async with tapped(Access((mosquitto.url,)), Limits(payload_bytes=300_000)) as tap:
        async with Listener(Access((tap.url,)), "ann") as ann:
            await ann.leave(LARGE + LARGE)
        async with Listener(Access((tap.url,)), "bob") as bob:
            assert bob.notes == [("ann", LARGE + LARGE)]


async def test_a_broker_may_ask_for_client_certificates(tmp_path):
    authority, port = new_authority(), free_port()
    ours, brokers = (broker_credential(authority, ["127.0.0.1"]) for _ in range(2))
    files = {"cafile": authority[0], "certfile": brokers[0], "keyfile": brokers[1]}
    for name, text in (files | {"our.crt": ours[0], "our.key": ours[1]}).items():
        (tmp_path / name).write_text(text)
    options = "".join(f"{name} {tmp_path / name}\n" for name in files)
    ann, bob = invited(
        *(tmp_path, f"mqtts://127.0.0.1:{port}", "--trust", tmp_path / "cafile"),
        *("--client-certificate", tmp_path / "our.crt"),
        *("--client-certificate", tmp_path / "our.key"),
    )
    with mosquitto_with(tmp_path, port, f"{options}require_certificate true\nallow_anonymous true"):
        async with Listener(ann) as anns, Listener(bob) as bobs:
            await anns.tell(bobs, b"hello")
        with pytest.raises(NetworkError):
            await Client(replace(ann, client_certificate=None)).__aenter__()


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        (Limits(subscriptions=2), "refuses this login a subscription to gossipknn/main/"),
        (Limits(retains=False), "hung up when asked to retain"),
    ],
)
async def test_what_a_broker_refuses_is_reported(mosquitto, tmp_path, limits, cause, caplog):
    ann = access_of(new_network(tmp_path / "club", ["ann"], [mosquitto.port], scheme="mqtt"), "ann")
    async with tapped(ann, limits) as tap:
        with pytest.raises(NetworkError, match=cause):
            await Client(tap.route(ann)).__aenter__()
        async with Listener(tap.route(ann), patient=True):
            await eventually(lambda: cause in caplog.text)


@pytest.mark.parametrize("kind", ["embedded", "mosquitto", "nats"])
async def test_a_shorter_note_leaves_nothing_of_a_longer_one(kind, tmp_path):
    port = free_port()
    folder = new_network(tmp_path, ["ann", "bob"], [port], publishes_per_s=1_000)
    with getattr(secure_brokers, kind)(folder, port):
        for body in LARGE, b"short":
            async with Listener(access_of(folder, "ann")) as ann:
                await ann.leave(body)
            async with Listener(access_of(folder, "bob")) as bob:
                assert bob.notes == [("ann", body)]
        assert bob.connection.counts["bytes_received"] < 5_000


async def test_notes_and_rosters_arrive_where_wildcards_bring_nothing_retained(mosquitto, tmp_path):
    members, terms = ["ann", "bob", "eve"], {"scheme": "mqtt", "publishes_per_s": 1_000}
    folder = new_network(tmp_path / "club", members, [mosquitto.port], **terms)
    async with tapped(Access((mosquitto.url,)), AWS) as tap:
        anns, bobs = (tap.route(access_of(folder, name)) for name in ("ann", "bob"))
        secure_brokers.revoke(folder, "eve")
        for body in LARGE, b"short":
            async with Listener(anns) as ann:
                await ann.leave(body)
            async with Listener(bobs) as bob:
                assert (bob.notes, bob.connection.members) == ([("ann", body)], {"ann", "bob"})
    async with Listener(access_of(folder, "bob")) as bob:
        assert bob.connection.counts["bytes_received"] < 5_000


async def test_the_embedded_broker_keeps_notes_through_a_restart(broker):
    async with Listener(Access((broker.url,)), "ann") as ann:
        await ann.leave(b"films")
    broker.kill()
    broker.start()
    async with Listener(Access((broker.url,)), "bob") as bob:
        assert bob.notes == [("ann", b"films")]


async def test_named_notes_are_fetched_within_ten_subscriptions(mosquitto):
    names = [f"host-{number}" for number in range(14)]
    for name in names:
        async with Listener(Access((mosquitto.url,)), name) as host:
            await host.leave(name.encode(), keep_s=-1 if name == "host-1" else 3_600)
    async with tapped(Access((mosquitto.url,)), Limits(10)) as tap:
        bob = Listener(Access((tap.url,)), "bob")
        await bob.connection.listen(["bob", "all", *SHARD_CHANNELS], "talk")
        async with bob.connection:
            assert await bob.connection.notes.fetch([*names[1:], "nobody"])
    assert sorted(bob.notes) == sorted((name, name.encode()) for name in names[2:])
    assert not tap.breaches


async def test_a_note_outdoes_one_from_a_clock_that_was_ahead(mosquitto, monkeypatch):
    access, now = Access((mosquitto.url,)), time.time
    async with Listener(access, "bob") as bob:
        for body, ahead_s in (b"first", 10**6), (b"second", 0):
            monkeypatch.setattr(time, "time", lambda: now() + ahead_s)  # noqa: B023
            async with Listener(access, "ann") as ann:
                await ann.leave(body)
        await eventually(lambda: bob.notes == [("ann", b"first"), ("ann", b"second")])


@pytest.mark.parametrize("seed", range(20))
def test_parts_join_in_any_order(seed):
    dice = random.Random(seed)
    payload = dice.choice([b"", parts.MARK]) + dice.randbytes(dice.randrange(1, 400))
    most = dice.randrange(10, 500)
    pieces = split(payload, most)
    dice.shuffle(pieces)
    assert max(map(len, pieces)) <= most
    assert join_exactly(pieces) == payload
    assert join_exactly(pieces[1:]) is None
    assert join_exactly([*split(payload + bytes(999), most)[-1:], *pieces]) is None


def test_parts_that_never_end_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(parts, "MAX_WAITING_BYTES", 100_000)
    joiner = Joiner(dropped := Counter())
    for source in range(100):
        assert joiner.add(source, split(LARGE, 10_000)[0]) is None
    assert joiner.add(0, parts.MARK) is None
    assert dropped == {"incomplete": 91, "malformed": 1}
