"""Mutated envelopes, thrown at a gossiping host.

Run it with NUMBA_BOUNDSCHECK=1 and a NUMBA_CACHE_DIR of its own, and a kernel that strays raises.
"""

import argparse
import random
from collections import Counter

import msgpack
import numpy as np
import zstandard

from gossipknn.core.host.host import Host
from gossipknn.core.settings import Settings
from gossipknn.core.wire.messages import Envelope
from gossipknn.data.generate import generate

ENVELOPES_PER_ROUND = 200
_EXTREMES = (b"\0", b"\xff", b"\xff\xff\xff\x7f", b"\0\0\xc0\x7f", b"\0\x7e", b"\0\0\x80\xff", b"/")


def mutated(payload: bytes, dice: random.Random) -> bytes:
    """Mostly changed inside one field, since damage outside stops at the first check."""
    depth = dice.random()
    if depth < 0.1:
        return _damaged(payload, dice)
    body = zstandard.decompress(payload[1:])
    if depth < 0.2:
        return payload[:1] + zstandard.compress(_damaged(body, dice), 1)
    unpacker = msgpack.Unpacker()
    unpacker.feed(body)
    fields = list(unpacker)
    for at in dice.sample(range(1, len(fields)), dice.choice([1, 1, 2, 3])):
        fields[at] = _damaged(fields[at], dice)
    return payload[:1] + zstandard.compress(b"".join(map(msgpack.packb, fields)), 1)


def _damaged(data: bytes, dice: random.Random) -> bytes:
    at, kind = dice.randrange(len(data) + 1), dice.random()
    patch = dice.choice([*_EXTREMES, dice.randbytes(1), bytes([dice.randrange(8)])])
    if kind < 0.75:
        return (data[:at] + patch + data[at + len(patch) :])[: len(data)]
    if kind < 0.85:
        return data[:at] + data[at + dice.randrange(1, 30) :]
    return data[:at] + (patch if kind < 0.95 else data[dice.randrange(at + 1) :]) + data[at:]


def fuzz(envelopes: int, seed: int) -> Counter[str]:
    """How the envelopes fared. Raises AssertionError if the host is left in a wrong state."""
    dice, ratings = random.Random(seed), generate(48, 60, 8, seed).ratings
    hosts = [Host(f"host-{number}", Settings(k=4, visitors=6), seed) for number in range(8)]
    for number, host in enumerate(hosts):
        host.put(ratings.take(range(number, 48, 8)))
    target, thrown = hosts[0], 0
    honest: list[Envelope] = []
    while thrown < envelopes:
        honest = (honest + _run_round(hosts))[-500:]
        for envelope in dice.choices(honest, k=ENVELOPES_PER_ROUND) if honest else ():
            # Under another sender's name, as the broker lets no one speak for an honest host.
            sender = dice.choice(["mallory", "trudy"])
            target.receive([Envelope(sender, envelope.recipient, mutated(envelope.payload, dice))])
            thrown += 1
        for name in target.peers():
            _check(target, name)
    assert not any(host.refused for host in hosts[1:]), "the host passed the damage on"
    return target.refused + Counter(accepted=thrown - target.refused.total())


def _run_round(hosts: list[Host]) -> list[Envelope]:
    """Returns all that the first host was sent."""
    seen: list[Envelope] = []
    for host in hosts:
        host.tick()
    while (sent := [envelope for host in hosts for envelope in host.drain()]) or any(
        host.has_local_mail for host in hosts
    ):
        seen += [one for one in sent if one.recipient in hosts[0].channels | {"meet-0"}]
        for host in hosts:
            host.receive([one for one in sent if one.recipient in host.channels])
    return seen


def _check(host: Host, name: str) -> None:
    held = host.neighborhood(name)
    assert held is not None
    users, similarities = held.profiles.users, held.similarities[1:]
    assert len(set(users)) == len(users), "a peer holds itself, or another twice"
    assert (np.diff(similarities) <= 0).all(), "a list is out of order, or has a NaN"
    own = held.profiles.profile(0)
    for row, claimed in enumerate(similarities.tolist(), 1):
        other = held.profiles.profile(row)
        product = sum(own[item] * other[item] for item in own.keys() & other.keys())
        norms = np.linalg.norm([*own.values()]) * np.linalg.norm([*other.values()])
        assert abs(claimed - (product and product / norms)) < 1e-5, "a similarity is not true"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envelopes", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    print(dict(fuzz(**vars(parser.parse_args()))))
