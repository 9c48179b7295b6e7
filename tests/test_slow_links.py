"""Hosts behind a slow link: pacing, what goes first, and who is taken for dead."""

import asyncio
import heapq
import random
import time
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import aiomqtt
import pytest
from conftest import eventually, running_node
from secure_brokers import Listener, access_of, new_network

from gossipknn.admin.overview import overview
from gossipknn.cli.admin import _print_overview
from gossipknn.data.generate import generate
from gossipknn.node import lag
from gossipknn.transport import outbox, window
from gossipknn.transport.access import LOOPBACK, Access
from gossipknn.transport.client import Client
from simulator.benchmarks.throttle import Link, throttled

GOSSIP = [random.Random(seed).randbytes(10_000) for seed in range(100)]


@pytest.mark.parametrize("delay_s", [0.001, 0.2, 1])
@pytest.mark.parametrize("bytes_per_s", [20_000, 100_000, 100_000_000])
def test_a_window_fills_a_link_and_keeps_its_queue_short(bytes_per_s, delay_s, monkeypatch):
    now, free_at, receipts, queues_s, sent = 0.0, 0.0, [], [], 0
    monkeypatch.setattr(window, "time", SimpleNamespace(monotonic=lambda: now))
    path = window.Window(window.LEAST_BYTES, 5, lambda: None)
    while now < 100:
        while not path.wait_s():
            free_at = max(free_at, now) + (size := path.part_bytes) / bytes_per_s
            sent += size * (now > 50)  # When the window has had time to grow.
            if token := path.add(size):
                heapq.heappush(receipts, (free_at + 2 * delay_s, token))
        queues_s.append(free_at - now)
        now, token = heapq.heappop(receipts)
        path.confirm(token)
    assert sent > 0.9 * bytes_per_s * 50
    assert max(queues_s[len(queues_s) // 2 :]) < 1.5 + delay_s


@pytest.mark.parametrize("is_sealed", [False, True], ids=["open", "sealed"])
async def test_a_slow_hosts_gossip_holds_up_no_question_and_no_other_host(
    mosquitto, tmp_path, is_sealed
):
    names = ["ann", "bob", "cat"]
    folder = new_network(tmp_path / "club", names, [mosquitto.port], scheme="mqtt")
    anns, bobs, cats = (
        access_of(folder, name) if is_sealed else Access((mosquitto.url,)) for name in names
    )
    async with (
        throttled(mosquitto.port, Link(50_000, 0.01)) as slow_url,
        Listener(anns, "ann") as ann,
        Listener(replace(bobs, urls=(slow_url,)), "bob") as bob,
        Listener(cats, "cat") as cat,
    ):
        for payload in GOSSIP:
            ann.connection.send("bob", payload)
        ann.connection.send("all", b"erase me")
        await ann.tell(cat, b"gossip")
        await eventually(lambda: bob.heard)
        ann.connection.send("bob", b"question", urgent=True)
        await eventually(lambda: ("ann", b"question") in bob.heard)
        assert ann.connection.has_unsent_for("bob")
    before = [payload for _, payload in bob.heard[: bob.heard.index(("ann", b"question"))]]
    assert before == GOSSIP[: len(before)]
    assert cat.heard == [("ann", b"gossip")]


async def test_a_slow_host_gets_a_word_in_ahead_of_its_gossip_for_many(mosquitto):
    async with (
        throttled(mosquitto.port, Link(50_000, 0.01)) as slow_url,
        Listener(Access((slow_url,)), "ann") as ann,
        Listener(Access((mosquitto.url,)), "bob") as bob,
    ):
        for number, payload in enumerate(GOSSIP):
            ann.connection.send(f"host-{number}" if number % 3 else "bob", payload)
        await eventually(lambda: bob.heard)
        ann.connection.send("bob", b"answer", urgent=True)
        await eventually(lambda: ("ann", b"answer") in bob.heard)
        assert ann.connection.has_unsent_for("host-98")


async def test_mail_for_a_dead_host_does_not_pile_up(mosquitto, monkeypatch):
    monkeypatch.setattr(outbox, "RECEIPT_WAIT_S", 0.1)
    async with Listener(Access((mosquitto.url,)), "ann") as ann:
        for payload in GOSSIP:
            ann.connection.send("bob", payload)
        await eventually(lambda: not ann.connection.has_unsent_for("bob"))
        assert ann.connection.counts["unsent"] == 0


async def test_a_wait_for_a_dead_host_is_no_sign_of_a_slow_link(mosquitto, monkeypatch):
    async with Listener(Access((mosquitto.url,)), "ann") as ann:
        for payload in GOSSIP[:9]:
            ann.connection.send("bob", payload)
        await eventually(lambda: ann.connection.counts["bytes_sent"] >= window.LEAST_BYTES)
        ann.connection.take_longest_wait_s()
        later = SimpleNamespace(monotonic=lambda: time.monotonic() + outbox.RECEIPT_WAIT_S)
        monkeypatch.setattr(window, "time", later)
        ann.connection.send("bob", b"more")
        await ann.connection.flush()
        assert ann.connection.take_longest_wait_s() == 0


def test_a_window_does_not_grow_by_what_was_sent_to_a_host_that_was_away():
    path = window.Window(window.LEAST_BYTES, 0, lambda: None)
    *_, token = (path.add(len(payload)) for payload in GOSSIP)
    path.confirm(token)
    assert path.size <= 2 * window.GROWTH * window.LEAST_BYTES


async def test_gossip_is_shed_before_answers(mosquitto, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_UNSENT_BYTES", 25_000)
    access = Access((mosquitto.url,))
    async with Listener(access, "ann") as ann, Listener(access, "bob") as bob:
        ann.connection.send("bob", b"answer", urgent=True)
        for payload in GOSSIP:
            ann.connection.send("bob", payload)
        await eventually(lambda: len(bob.heard) == 3)
    assert [payload for _, payload in bob.heard] == [b"answer", *GOSSIP[-2:]]


async def test_a_trickle_of_heartbeats_has_an_idle_host_send_nothing(monkeypatch):
    monkeypatch.setattr(lag, "SLOW_TRIP_S", 0)
    driver = Mock(connection=AsyncMock(counts=Counter(), take_longest_wait_s=lambda: 0))

    async def echoes_after(sizes):
        watching = asyncio.create_task(lag.Lag(driver).watch())
        for size in sizes:
            driver.connection.counts["bytes_received"] += size
            await asyncio.sleep(0)
        watching.cancel()
        return driver.connection.caught_up.call_count

    assert await echoes_after([300] * 100) == 0
    assert await echoes_after([5_000] * 3) > 0


async def test_a_host_that_is_behind_says_so_and_is_waited_for_until_it_dies(
    mosquitto, monkeypatch, caplog, capsys
):
    monkeypatch.setattr(lag, "BEHIND_S", 0.7)
    monkeypatch.setattr(lag, "NOTICE_EVERY_S", 0.3)
    monkeypatch.setattr(lag, "NOTICE_HOLDS_S", 1.5)
    ratings, settings = generate(24).ratings, {"k": 20, "drop_after": 2}
    async with (
        throttled(mosquitto.port, Link(200_000, 0)) as slow_url,
        running_node("a", mosquitto.url, ratings.take(range(12)), **settings) as a,
        running_node("b", slow_url, ratings.take(range(12, 24)), **settings) as b,
        aiomqtt.Client(LOOPBACK, mosquitto.port) as crowd,
        Client(mosquitto.url) as client,
    ):
        await eventually(lambda: any(one.startswith("b/") for one in held_by(a)))
        for payload in GOSSIP[:70]:  # As from many hosts, of which none sends enough to be paced.
            await crowd.publish("gossipknn/main/b/crowd", b"?" + payload)
        await eventually(lambda: a.status().slow_hosts == ("b",))
        _print_overview(await overview(client, sample=0))
        await b.driver.connection.caught_up()
        assert a.status().counts["dropped"] == b.status().counts["dropped"] == 0
        b.stop(say_goodbye=False)
        await eventually(lambda: a.status().counts["dropped"])
    assert "b is behind" in caplog.text
    assert "Behind   b by " in capsys.readouterr().out


def held_by(node):
    return node.host.neighborhood(node.host.peers()[0]).profiles.users
