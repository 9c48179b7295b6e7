"""The sample that a host recommends from: drawn by messages, evenly, and never out of date."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from gossipknn.core.addresses import address_of, host_in, name_in
from gossipknn.core.host.host import Host
from gossipknn.core.host.sample import EDITION_ROUNDS, IDLE_ROUNDS, SLOWEST_REFRESH
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.core.wire.messages import POLL_REPLY, bare_mail
from gossipknn.simulation.run import Run

EACH = 6  # Ratings in every profile.
SETTINGS = Settings(k=5, visitors=5, sample_ratings=60 * EACH)


def people(count):
    """Of ten tastes with no film in common. Each has also rated a film that nobody else has."""
    random = np.random.default_rng(0)
    return {
        f"{at:03}": {f"{at % 10}-{film}": 4.0 for film in random.choice(12, EACH - 1, False)}
        | {f"only {at:03}": 5.0}
        for at in range(count)
    }


def filled(count, hosts=3, **changes):
    run = Run(Ratings.from_profiles(people(count)), replace(SETTINGS, **changes), hosts=hosts)
    run.fill_samples()
    return run


def sample_of(host):
    sample = host.sample()
    return {name_in(address): sample.profile(row) for row, address in enumerate(sample.users)}


def test_it_fills_to_its_size_with_true_profiles_drawn_evenly():
    run, truth = filled(300, hosts=7), people(300)
    for host in run.hosts:
        assert sample_of(host).items() <= truth.items()
        assert len(sample_of(host)) == len(host.sample().users) == 60

    drawn = [(host.name, address) for host in run.hosts for address in host.sample().users]
    # Of 420 even draws, a seventh are a host's own, and they name 237 different peers.
    assert 35 <= sum(host_in(address) == name for name, address in drawn) <= 85
    assert len({address for _, address in drawn}) >= 200


def test_it_is_no_list_of_those_who_are_like_the_hosts_own_peers():
    run = filled(300, hosts=10)  # All of a host's peers have one taste.
    offsets = Counter(
        (int(name) - taste) % 10 for taste, host in enumerate(run.hosts) for name in sample_of(host)
    )
    assert len(offsets) == 10
    assert all(35 <= count <= 85 for count in offsets.values()), offsets


def test_it_keeps_its_size_as_it_is_drawn_anew():
    run = filled(120)
    first = sample_of(run.hosts[0])
    for _ in range(EDITION_ROUNDS + 1):
        run.step()
        assert all(58 <= len(host.sample().users) <= 60 for host in run.hosts)
    assert sample_of(run.hosts[0]).keys() - first.keys()


def test_a_small_network_is_sampled_whole():
    assert all(sample_of(host) == people(12) for host in filled(12).hosts)


def test_it_holds_nothing_that_no_message_brought(monkeypatch):
    run = Run(Ratings.from_profiles(people(30)), SETTINGS, hosts=2)
    drain = run.hosts[1].drain

    def lose_poll_replies(mail):
        return mail.where(mail.messages["kind"] != POLL_REPLY)

    monkeypatch.setattr(run.hosts[1], "drain", lambda link: drain(lose_poll_replies))
    for _ in range(30):
        run.step()
    for host in run.hosts:
        assert {host_in(address) for address in host.sample().users} == {"host-0"}


def test_its_traffic_is_counted_apart_and_changes_no_search():
    run = filled(90)
    without = Run(run.dataset, replace(SETTINGS, sample_ratings=0), hosts=3)
    for _ in run.rounds:
        without.step()
    ours, theirs = run.rounds[-1], without.rounds[-1]
    assert np.array_equal(run.graph.indices, without.graph.indices)
    for count in "asks", "profiles", "ratings", "similarities":
        assert getattr(ours, count) == getattr(theirs, count)
    assert ours.bytes == pytest.approx(theirs.bytes, rel=0.002)
    assert ours.sample_bytes > 0.01 * ours.bytes
    assert ours.sample_profiles * 90 >= 3 * 60 - 1e-6
    assert ours.sample_ratings == pytest.approx(EACH * ours.sample_profiles)
    assert theirs.sample_profiles == theirs.sample_ratings == theirs.sample_bytes == 0
    assert without.hosts[0].sample() is None


def test_a_leaver_goes_from_every_sample_within_the_round():
    run = filled(12)
    run.population.remove(np.array([4]), say_goodbye=True)
    run.step()
    assert all(sample_of(host).keys() == people(12).keys() - {"004"} for host in run.hosts)


@pytest.mark.parametrize("place", [0, 1], ids=["another host's", "its own"])
def test_a_forgotten_peer_goes_at_once_with_its_films(place):
    run = filled(12)
    run.population.remove(np.array([4]), say_goodbye=False)
    host = run.hosts[place]
    host.forget(["host-1/004"])
    assert sample_of(host).keys() == people(12).keys() - {"004"}
    assert "only 004" not in [*host.sample().items, *host.store.item_names.names]


def test_a_rating_that_is_taken_back_goes_within_the_round_and_the_rest_return():
    run, rest = filled(12), people(12)["004"]
    del rest["only 004"]
    run.hosts[1].put(Ratings.from_profiles({"004": rest}))
    run.step()
    assert not any("only 004" in host.sample().items for host in run.hosts)
    for _ in range(IDLE_ROUNDS + 3):
        run.step()
    assert all(sample_of(host).get("004") == rest for host in run.hosts)


def test_a_crashed_peer_goes_in_time():
    run = filled(12)
    run.population.remove(np.array([4]), say_goodbye=False)
    run.step()
    assert "004" in sample_of(run.hosts[0])
    for _ in range(int(12 / SLOWEST_REFRESH) + SETTINGS.drop_after + EDITION_ROUNDS):
        run.step()
    assert all(sample_of(host).keys() == people(12).keys() - {"004"} for host in run.hosts)


def test_a_reply_that_nobody_asked_for_is_ignored():
    run = filled(12)
    host, pusher = run.hosts[0], Host("pusher", run.settings)
    pusher.put(Ratings.from_profiles({"spam": {"Buy now": 5}}))
    me = pusher.swarm.me
    reply = bare_mail(POLL_REPLY, me["id"], pusher.directory.ids([address_of(host.name, "")]))
    reply.messages["profile"], reply.messages["version"] = me["shown"], me["version"]

    host.receive(pusher.post.seal(reply))

    assert "Buy now" in host.store.item_names.names  # So it did arrive.
    assert "pusher/spam" not in host.held_addresses(with_sample=True)
    host.tidy()
    assert "Buy now" not in host.store.item_names.names


def test_it_stays_the_same_object_while_nothing_changes():
    run = filled(12)
    host = run.hosts[0]
    sample = host.sample()
    for _ in range(EDITION_ROUNDS + 2):
        run.step()
        host.tidy()
        assert host.sample() is host.neighborhood("000").sample is sample
