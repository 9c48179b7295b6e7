"""Hosts outlive the node of a NATS cluster that they were connected to."""

import asyncio
from contextlib import ExitStack
from dataclasses import replace

import pytest
from conftest import eventually, running_node
from secure_brokers import nats_cluster, new_network

from gossipknn.broker.server import free_port
from gossipknn.core.ratings import Ratings
from gossipknn.errors import NetworkError
from gossipknn.transport.access import Access
from gossipknn.transport.client import Client
from gossipknn.transport.connection import KEEP_ALIVE_S, Connection
from gossipknn.transport.invitation import read_invitation


async def await_broker(access):
    async with Connection(access, access.name, lambda _: None, patient=True) as connection:
        await eventually(connection.is_up.is_set)


async def test_a_host_moves_to_another_node_and_gossip_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr("random.sample", lambda endpoints, _: endpoints)  # The first is preferred.
    ports = [free_port() for _ in range(3)]
    folder = new_network(tmp_path, ["ann", "bob"], ports)
    ann, bob = (read_invitation(folder.invitation(name)) for name in ("ann", "bob"))
    bob = replace(bob, urls=bob.urls[::-1])

    def what_bob_holds():
        held = bobs.host.neighborhood("bob").profiles
        return [held.profile(row) for row in range(1, len(held.users))]

    with ExitStack() as stack:
        brokers = [stack.enter_context(broker) for broker in nats_cluster(folder, ports)]
        for access in ann, bob:
            await await_broker(replace(access, urls=access.urls[:1]))
        async with (
            running_node("ann", ann, Ratings.from_profiles({"ann": {"heat": 5}})) as anns,
            running_node("bob", bob, Ratings.from_profiles({"bob": {"heat": 4}})) as bobs,
        ):
            await eventually(lambda: what_bob_holds() == [{"heat": 5}])
            brokers[0].kill()
            await anns.put(Ratings.from_profiles({"ann": {"heat": 5, "jaws": 3}}))
            await eventually(lambda: anns.driver.connection.counts["connections"] > 1)
            await eventually(lambda: what_bob_holds() == [{"heat": 5, "jaws": 3}])


async def test_a_broker_that_does_not_answer_is_hung_up_on(monkeypatch):
    monkeypatch.setattr("gossipknn.transport.line.CONNECT_TIMEOUT_S", 0.2)
    hung_up = asyncio.Event()

    async def say_nothing(reader, writer):
        await reader.read()
        hung_up.set()
        writer.close()

    async with await asyncio.start_server(say_nothing, "127.0.0.1", port := free_port()):
        with pytest.raises(NetworkError, match="timed out"):
            await Client(f"127.0.0.1:{port}").__aenter__()
        await asyncio.wait_for(hung_up.wait(), KEEP_ALIVE_S / 2)


async def test_leaving_while_the_broker_has_not_answered_logs_no_fault(caplog):
    called, hung_up = asyncio.Event(), asyncio.Event()

    async def say_nothing(reader, writer):
        await reader.read(1)
        called.set()
        await reader.read()
        hung_up.set()
        writer.close()

    async with await asyncio.start_server(say_nothing, "127.0.0.1", port := free_port()):
        async with Connection(Access((f"127.0.0.1:{port}",)), "ann", print, patient=True):
            await called.wait()
        await eventually(hung_up.is_set)
    assert not caplog.text
