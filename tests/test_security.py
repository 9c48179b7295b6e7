"""What a secure network refuses, on each kind of broker."""

import asyncio
import signal
import ssl
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import aiomqtt
import pytest
import secure_brokers
from conftest import PATIENCE_S, call_command, eventually, running_node
from secure_brokers import new_network

from gossipknn.broker.certificates import new_authority
from gossipknn.broker.server import free_port
from gossipknn.core.ratings import Ratings
from gossipknn.errors import InputError, NetworkError
from gossipknn.transport import questions
from gossipknn.transport.client import Client
from gossipknn.transport.invitation import read_invitation

MEMBERS = ("ann", "bob", "eve")
NET = "gossipknn/main"


@pytest.fixture(scope="module", params=["embedded", "mosquitto", "nats"])
def club(request, tmp_path_factory):
    """Each member's access, to a running broker."""
    port = free_port()
    folder = new_network(tmp_path_factory.mktemp("club"), MEMBERS, [port], operators=["boss"])
    with getattr(secure_brokers, request.param)(folder, port):
        yield {name: read_invitation(folder.invitation(name)) for name in (*MEMBERS, "boss")}


@asynccontextmanager
async def plain_client(access, *filters, **options):
    """A stock MQTT client, which keeps to none of our conventions."""
    endpoint, tls = access.endpoints[0], ssl.create_default_context(cadata=access.certificate)
    login = {"username": access.username, "password": access.password}
    async with aiomqtt.Client(
        endpoint.hostname, endpoint.port, tls_context=tls, timeout=PATIENCE_S, **login, **options
    ) as client:
        for one in filters:
            await client.subscribe(one)
        yield client


async def topics_before(client, last_topic):
    """Mail keeps its order, so what is not there before an allowed message was refused."""
    topics = []
    async with asyncio.timeout(PATIENCE_S):
        async for message in client.messages:
            if message.topic.value == last_topic:
                return topics
            topics.append(message.topic.value)
    return None


def profile(name, **stars):
    return Ratings.from_profiles({name: stars})


@pytest.mark.parametrize(
    "login",
    [
        {"username": None, "password": None},
        {"password": None},
        {"password": "wrong"},
        {"username": "bob"},
        {"username": "stranger"},
    ],
    ids=["no login", "no password", "wrong password", "another's password", "unknown name"],
)
async def test_a_bad_login_is_refused(club, login):
    with pytest.raises(NetworkError, match="refused the login"):
        await Client(replace(club["ann"], **login)).__aenter__()


@pytest.mark.parametrize("trusted", [None, new_authority().certificate], ids=["system", "other"])
async def test_an_untrusted_certificate_is_refused(club, trusted):
    with pytest.raises(NetworkError, match="certificate is not trusted"):
        await Client(replace(club["ann"], certificate=trusted)).__aenter__()


async def test_a_certificate_for_another_address_is_refused(club):
    endpoint, tls = club["ann"].endpoints[0], ssl.create_default_context()
    tls.verify_flags |= ssl.VERIFY_X509_STRICT  # As from Python 3.13 on.
    tls.load_verify_locations(cadata=club["ann"].certificate)
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        await asyncio.open_connection(*endpoint[1:3], ssl=tls, server_hostname="other.example")


async def test_a_member_cannot_read_anothers_inbox(club):
    prying = ["#", "gossipknn/#", f"{NET}/+/+", f"{NET}/+/+/+", f"{NET}/ann/+", f"{NET}/ann/bob"]
    async with (
        plain_client(club["ann"], f"{NET}/ann/+", f"{NET}/ann/+/+") as ann,
        plain_client(club["eve"], *prying, f"{NET}/ann/#", f"{NET}/all/+", f"{NET}/eve/+") as eve,
        plain_client(club["bob"]) as bob,
    ):
        for topic in "ann/bob", "ann/bob/talk", "ann/bob/end", "eve/bob":
            await bob.publish(f"{NET}/{topic}", b"hello")
        assert await topics_before(ann, f"{NET}/ann/bob/end") == [
            f"{NET}/ann/bob",
            f"{NET}/ann/bob/talk",
        ]
        assert await topics_before(eve, f"{NET}/eve/bob") == []


async def test_a_member_cannot_publish_as_another(club):
    inboxes = f"{NET}/ann/+", f"{NET}/ann/+/+", f"{NET}/all/+", f"{NET}/all/+/+"
    async with plain_client(club["ann"], *inboxes) as ann, plain_client(club["eve"]) as eve:
        for topic in "ann/bob", "ann/bob/eve", "all/bob", "all/bob/meet-3", "ann/eve":
            await eve.publish(f"{NET}/{topic}", b"hello")
        assert await topics_before(ann, f"{NET}/ann/eve") == []


async def test_a_will_or_a_retained_message_is_no_way_around(club):
    will = aiomqtt.Will(f"{NET}/ann/bob", b"hello")
    async with plain_client(club["ann"], f"{NET}/ann/+") as ann:
        async with plain_client(club["bob"]) as bob:
            await bob.publish(f"{NET}/boss/bob", b"secret", retain=True)
        with suppress(aiomqtt.MqttError):
            async with plain_client(club["eve"], will=will) as eve:
                eve._client.socket().shutdown(2)
                await anext(eve.messages)
        async with plain_client(club["eve"], "#", f"{NET}/boss/+", f"{NET}/eve/+") as eve:
            for topic in "ann/eve", "eve/eve":
                await eve.publish(f"{NET}/{topic}", b"hello")
            assert await topics_before(ann, f"{NET}/ann/eve") == []
            assert await topics_before(eve, f"{NET}/eve/eve") == []


async def test_a_member_cannot_claim_query_or_erase_anothers_peer(club):
    async def bobs_neighbors():
        return {f"{one.host}/{one.name}": one.similarity for one in await bob.neighbors("bob")}

    async def has_met(address):
        return address in await bobs_neighbors()

    async with (
        running_node("ann", club["ann"], profile("ann", heat=5, up=3)),
        running_node("bob", club["bob"], profile("bob", heat=5, up=3)),
        running_node("eve", club["eve"], profile("ann", heat=1, jaws=5)) as eves_node,
        Client(club["ann"]) as ann,
        Client(club["bob"]) as bob,
        Client(club["eve"]) as eve,
        Client(club["boss"]) as boss,
    ):
        await eventually(lambda: has_met("ann/ann"))
        await eventually(lambda: has_met("eve/ann"))
        assert await ann.locate("ann") == "ann/ann"
        assert await boss.neighbors("ann/ann")
        with pytest.raises(InputError, match="eve may not ask about ann's peers"):
            await eve.recommend("ann/ann")

        eve.caller.tell("bob", questions.Forget(["ann/ann"]))
        await eves_node.erase(["ann"])
        await eventually(lambda: _is_false(has_met("eve/ann")))
        assert await bobs_neighbors() == {"ann/ann": pytest.approx(1)}


async def _is_false(coroutine):
    return not await coroutine


async def cannot_log_in(access):
    try:
        async with plain_client(access):
            return False
    except aiomqtt.MqttError:
        return True


@pytest.mark.parametrize("kind", ["embedded", "mosquitto", "nats"])
async def test_a_revoked_member_is_cut_off_and_a_new_one_let_in_without_a_restart(kind, tmp_path):
    port = free_port()
    folder = new_network(tmp_path, MEMBERS, [port])
    ann, eve = (read_invitation(folder.invitation(name)) for name in ("ann", "eve"))
    with getattr(secure_brokers, kind)(folder, port) as broker:
        async with Client(ann) as staying, Client(eve) as leaving:
            for command, name in ("invite", "dan"), ("revoke", "eve"):
                # In a thread, or the clients would miss their keep-alives and connect again.
                done = await asyncio.to_thread(call_command, command, tmp_path, name)
                assert done.returncode == 0
            if kind != "embedded":
                broker.process.send_signal(signal.SIGHUP)
            await eventually(lambda: leaving.connection.is_revoked or leaving.connection.is_refused)
            await eventually(lambda: staying.connection.members == {"ann", "bob", "dan"})
            # Members may hear of it before the broker has read its files again.
            await eventually(lambda: cannot_log_in(eve))
            async with Client(read_invitation(folder.invitation("dan"))):
                assert staying.connection.is_up.is_set()
                assert staying.connection.counts["connections"] == 1
    assert not folder.invitation("eve").exists()


@pytest.mark.usefixtures("patient_askers")
async def test_members_meet_over_secure_websockets(tmp_path):
    port = free_port()
    folder = new_network(tmp_path, MEMBERS, [port], scheme="wss")
    ann, bob = (read_invitation(folder.invitation(name)) for name in ("ann", "bob"))
    many = {f"film{number}": number % 5 + 1 for number in range(30_000)}  # Spans many frames.
    with secure_brokers.websockets(folder, port):
        async with (
            running_node("ann", ann, profile("ann", **many)),
            running_node("bob", bob, profile("bob", **many, heat=5)),
            Client(ann) as client,
        ):
            assert (await eventually(lambda: client.recommend("ann")))[0].item == "heat"
