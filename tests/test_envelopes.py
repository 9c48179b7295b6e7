from dataclasses import replace
from struct import pack

import numpy as np
import pytest
import zstandard

from gossipknn.core import limits
from gossipknn.core.host.host import Host
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.core.wire import envelopes as wire
from gossipknn.core.wire.messages import ASK, GOODBYE, REPLY, Envelope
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


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def listed(names):
    return "".join(f"{name}\0" for name in names).encode()


def forged(
    kind, profile, *, sender="eve", leads=(), fingerprint=SETTINGS.fingerprint, steps=None, **others
):
    """One message to ann, with a profile, written from the manual and not by the package."""
    pairs = zip(steps or [2] * len(profile), profile.values(), strict=True)
    ratings = varint(len(profile)) + b"\0\0"
    ratings += b"".join(pack("<BBf", step, 255, value) for step, value in pairs)
    message = pack("<BBBBI", kind, 1, 0, 1 + 2 + 4 + 128, 7) + varint(len(ratings))
    message += varint(len(leads)) + b"".join(pack("<Bf", 0, claim) for _, claim in leads)
    names = listed([sender]), listed(["ann"]), listed(address for address, _ in leads)
    sections = wire.Sections(*names, message, ratings, listed(profile))._replace(**others)
    return Envelope("evil", "host-0", wire.encode(sections, fingerprint))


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
        (forged(ASK, {"a": 5, "b": 4}, steps=[2, 0]), "malformed"),
        (forged(ASK, {"a": 5, "b": 4}, items=b"a\0a\0"), "malformed"),
        (forged(ASK, {"a": 5}, items=b"\xff\0"), "malformed"),
        (forged(ASK, {"a": 5}, senders=b""), "malformed"),
        (forged(ASK, {"a": 5}, recipients=b"ann\0bob\0"), "malformed"),
        (forged(REPLY, {}, leads=[("meet-3/", 0.5)]), "malformed"),
        (forged(REPLY, {}, leads=[("evil/x", 0.5)], mentioned=b""), "malformed"),
        (forged(ASK, {"a": 5, "b": 4}, steps=[2, 18]), "malformed"),
        (forged(REPLY, {}, leads=[("all/x", 0.5)]), "malformed"),
        (forged(REPLY, {}, leads=[("evil/x", np.nan)]), "malformed"),
        (forged(15, {}), "malformed"),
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


def test_a_bad_envelope_spoils_none_that_came_with_it(host):
    host.receive([forged(ASK, {"a": np.nan}, sender="mal"), forged(ASK, TASTES["ann"])])
    assert host.refused == {"malformed": 1}
    assert neighbors_of_ann(host) == ["evil/eve", "host-0/bob"]
    assert "evil/mal" not in host.directory.names


@pytest.mark.parametrize("seed", range(20))
def test_any_profile_crosses_the_wire_unchanged(seed):
    random = np.random.default_rng(seed)
    odd = ["0", "007", "7", "-1", "999999999", "1000000000", "\u0663", "Amélie", "a/b"]
    items = [*odd, *map(str, random.integers(8, 10 ** random.integers(2, 10), 200))]
    values = random.normal(size=random.choice([1, 5, 32, 33, 500])).astype(np.float32).tolist()
    values += [0.0, 4.5, -0.5, 127.0, 127.5, 128.0][: seed % 7]
    profiles = {
        name: {str(item): random.choice(values) for item in random.choice(items, size)}
        for name, size in (("é", 1), ("a/b", 30), ("7", 400), ("x" * 512, 100))
    }
    run = simulate(Ratings.from_profiles(profiles), k=3, hosts=2, rounds=8, measure=False)
    copies = [run.neighborhood(name).profiles for name in profiles]
    pairs = [(user, held.profile(row)) for held in copies for row, user in enumerate(held.users)]
    assert len(pairs) > 10
    assert all(profile == profiles[user] for user, profile in pairs)


def test_a_rating_of_a_numbered_item_takes_about_a_byte():
    random = np.random.default_rng(0)
    profile = {str(item): random.integers(1, 6) for item in random.choice(8_000, 1_000)}
    host = Host("host-0", SETTINGS)
    host.put(Ratings.from_profiles({"ann": profile}))
    host.receive([forged(ASK, dict.fromkeys(list(profile)[:9], 5))])
    [reply] = host.drain()
    assert len(profile) / 2 < reply.size() < 1.2 * len(profile)


def test_an_honest_stranger_gains_a_place(host):
    host.receive([forged(ASK, TASTES["ann"])])
    assert neighbors_of_ann(host) == ["evil/eve", "host-0/bob"]


def test_a_claimed_similarity_gains_no_place(host):
    host.receive([forged(REPLY, {"z": 5}, leads=[("evil/twin", 1.0)])])
    host.tick()
    [asked] = host.drain()
    assert b"twin\0" in wire.decode(asked.payload, SETTINGS.fingerprint).recipients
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
