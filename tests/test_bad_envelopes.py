from dataclasses import replace

import numpy as np
import pytest
import zstandard

from gossipknn.core import limits
from gossipknn.core.host.host import Host
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.core.wire import envelopes as wire
from gossipknn.core.wire.messages import ASK, GOODBYE, PING, REPLY, Envelope
from gossipknn.data.generate import generate
from gossipknn.errors import InputError
from gossipknn.simulation.run import simulate
from simulator.benchmarks.fuzzing import fuzz

SETTINGS = Settings(k=2)
TASTES = {
    "ann": {"a": 5, "b": 4},
    "bob": {"a": 5, "b": 5},
    "cat": {"a": 4, "c": 2},
}


def forged(kind, profile, *, sender="eve", leads=(), fingerprint=SETTINGS.fingerprint, **changes):
    """One message to ann, with a profile."""
    messages = np.zeros(1, wire.WIRE_MESSAGE)
    messages["kind"], messages["flags"], messages["lead_count"] = kind, wire.ENCLOSED, len(leads)
    messages["purpose"] = 1
    parcel = wire.Parcel(
        replace(Ratings.from_profiles({sender: profile}), **changes),
        np.array([7], np.uint32),
        ["ann"],
        [address for address, _ in leads],
        messages,
        np.zeros((0, 32), np.uint8),
        np.array([(at, claim) for at, (_, claim) in enumerate(leads, 1)], wire.WIRE_LEAD),
    )
    return Envelope("evil", "host-0", wire.encode(parcel, fingerprint))


@pytest.fixture
def host():
    return simulate(Ratings.from_profiles(TASTES), SETTINGS).hosts[0]


def neighbors_of_ann(host):
    held = host.neighborhood("ann")
    return held.profiles.users[1 : 1 + held.neighbor_count]


@pytest.mark.parametrize("seed", range(3))
def test_mutated_envelopes_leave_a_host_whole(seed):
    fates = fuzz(2_000, seed)
    assert fates["accepted"] > 200
    assert fates["malformed"] > 200


@pytest.mark.parametrize(
    ("envelope", "reason"),
    [
        (forged(ASK, {"a": np.nan}), "malformed"),
        (forged(ASK, {"a": np.inf}), "malformed"),
        (forged(ASK, {"a": 5, "b": 4}, columns=np.array([0, 0], np.int32)), "malformed"),
        (forged(ASK, {"a": 5, "b": 4}, columns=np.array([0, 9], np.int32)), "malformed"),
        (forged(REPLY, {}, leads=[("all/x", 0.5)]), "malformed"),
        (forged(REPLY, {}, leads=[("evil/x", np.nan)]), "malformed"),
        (forged(99, {}), "malformed"),
        (forged(ASK, {"x" * 600: 1}), "too large"),
        (forged(ASK, dict.fromkeys(map(str, range(100_001)), 1)), "too large"),
        (
            forged(ASK, {}, fingerprint=Settings(metric="jaccard").fingerprint),
            "other settings",
        ),
        (Envelope("evil", "host-0", b"\1abc"), "other version"),
        (Envelope("evil", "host-0", b"\2" + zstandard.compress(bytes(10**8))), "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_envelope_is_counted_and_dropped(host, envelope, reason):
    host.receive([envelope])
    assert host.refused == {reason: 1}
    assert host.drain() == []


def test_an_honest_stranger_gains_a_place(host):
    host.receive([forged(ASK, TASTES["ann"])])
    assert neighbors_of_ann(host) == ["evil/eve", "host-0/bob"]


def test_a_claimed_similarity_gains_no_place(host):
    host.receive([forged(REPLY, {"z": 5}, leads=[("evil/twin", 1.0)])])
    host.tick()
    [asked] = host.drain()
    parcel = wire.decode(asked.payload, SETTINGS.fingerprint, asked.recipient)
    assert "twin" in parcel.recipients
    assert (parcel.messages["purpose"] != PING).any()
    host.receive([forged(REPLY, {"z": 5}, sender="twin")])
    assert neighbors_of_ann(host) == ["host-0/bob", "host-0/cat"]


@pytest.mark.parametrize("name", ["bob", "host-0/bob", "../host-0/bob"])
def test_a_host_cannot_speak_for_the_peer_of_another(host, name):
    host.receive([forged(GOODBYE, {}, sender=name), forged(ASK, {"z": 1}, sender=name)])
    assert neighbors_of_ann(host) == ["host-0/bob", "host-0/cat"]
    assert host.neighborhood("ann").profiles.profile(1) == TASTES["bob"]


def test_a_goodbye_reaches_one_who_was_asked_and_has_not_yet_replied(host):
    host.receive([forged(REPLY, {"z": 5}, leads=[("other/twin", 1.0)])])
    host.tick()
    host.drain()
    host.remove(["ann"], say_goodbye=True)
    assert "other" in [envelope.recipient for envelope in host.drain()]


def test_a_large_round_is_split_to_fit_a_broker():
    ratings = generate(2_000, 5_000, 250).ratings
    ratings = replace(ratings, values=np.random.default_rng(0).random(len(ratings.values), "f4"))
    run, sizes = simulate(ratings, Settings(k=5), hosts=2, rounds=3, measure=False), []
    first, second = run.hosts
    first.tick()
    for envelope in first.drain():
        sizes.append(len(envelope.payload))
        second.receive([envelope])
    assert max(sizes) <= limits.MAX_ENVELOPE_BYTES < sum(sizes)
    assert not second.refused


def test_a_profile_that_could_never_be_sent_is_refused_at_once():
    random = np.random.default_rng(0)
    profile = {random.bytes(100).hex(): 1 for _ in range(20_000)}
    host = Host("host", SETTINGS)
    with pytest.raises(InputError, match="do not fit"):
        host.put(Ratings.from_profiles({"ann": profile}))
    assert host.peers() == []
