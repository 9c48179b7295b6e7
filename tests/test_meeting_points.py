"""Hosts whose envelopes arrive one by one, as over a broker, and the keepers that they agree on."""

from itertools import permutations

import pytest

from gossipknn.core.addresses import JOIN_CHANNEL, host_in
from gossipknn.core.host.host import Host
from gossipknn.core.settings import Settings
from gossipknn.data.generate import generate

RATINGS = generate(100).ratings


def first_hosts(names):
    """Each believes that it is the first."""
    hosts = [Host(name, Settings(k=10)) for name in names]
    for host in hosts:
        host.put(RATINGS)
        host.keep_all_shards()
    return hosts


def deliver(hosts, envelopes):
    while envelopes or any(host.has_local_mail for host in hosts):
        arriving, envelopes = envelopes[:1], envelopes[1:]
        for host in hosts:
            host.receive(sent for sent in arriving if sent.recipient in host.channels)
            envelopes += host.drain()


def share_that_knows_another_host(host):
    views = (host.neighborhood(peer).profiles.users for peer in RATINGS.users)
    return sum(set(map(host_in, view)) != {host.name} for view in views) / len(RATINGS.users)


@pytest.mark.parametrize("names", list(permutations("abc")))
def test_hosts_that_start_together_are_mixed_in_their_first_round(names):
    hosts = first_hosts(names)
    claims = [sent for host in hosts for sent in host.drain()]
    for host in hosts:
        host.tick()
    deliver(hosts, claims + [sent for host in hosts for sent in host.drain()])
    assert not any(host.awaited() for host in hosts)
    assert min(map(share_that_knows_another_host, hosts)) > 0.9


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_visits_follow_a_shard_to_its_new_keeper(names):
    old, new = hosts = first_hosts(names)
    for _ in range(2):
        old.tick()
        deliver([old], old.drain())
    old.put(generate(150).ratings)  # The newcomers visit a shard that it takes to be its own.
    old.tick()
    unsent = old.drain()
    old.receive(new.drain())
    deliver(hosts, unsent + old.drain())
    assert [JOIN_CHANNEL in host.channels for host in hosts].count(True) == 1
    assert not old.awaited()
    assert len(old.neighborhood("150").profiles.users) > 1
