"""Peers join, leave, crash, restart and change their minds in a network that has settled."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from conftest import PATIENCE_S
from invariants import MOURNING_ROUNDS, Watch

from gossipknn.core.addresses import address_of
from gossipknn.core.host.host import Host
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.generate import generate
from gossipknn.simulation.run import Run, simulate
from gossipknn.simulation.scenario import Event, Fault, Scenario
from simulator.benchmarks.faults import endless_churn

RATINGS = generate(200, seed=5).ratings
SETTINGS = Settings(k=10)
SETTLED = 20


def settled(*events, absent=0.0):
    scenario = Scenario(absent=absent, events=events)
    return simulate(RATINGS, SETTINGS, hosts=2, rounds=SETTLED, scenario=scenario)


def advance(run, rounds):
    return [run.step() for _ in range(rounds)]


def most_listed(run):
    indices = run.graph.indices
    return int(np.bincount(indices[indices >= 0]).argmax())


def listing(run, row):
    return int((run.graph.indices == row).sum())


def copies_of(run, user, *, visitors):
    """The profile that each other live peer holds of a user."""
    for row in np.flatnonzero(run.population.alive):
        held = run.neighborhood(RATINGS.users[row])
        users = held.profiles.users[1 : None if visitors else 1 + held.neighbor_count]
        if user in users:
            yield held.profiles.profile(1 + users.index(user))


def test_a_newcomer_soon_has_its_neighbors_and_is_theirs():
    run = settled(Event(Fault.JOIN, at=SETTLED + 1), absent=0.05)
    newcomers = np.flatnonzero(~run.population.alive)
    last = advance(run, 8)[-1]
    truth = run.referee.truth(RATINGS, run.population.alive)
    assert truth.hits(run.graph.indices)[newcomers].sum() >= 0.9 * truth.wanted[newcomers].sum()
    assert last.recall >= 0.98


def test_a_goodbye_is_heeded_at_once():
    polite, silent = (
        settled(Event(fault, 0.1, at=SETTLED + 1)).step().dead_neighbors
        for fault in (Fault.LEAVE, Fault.CRASH)
    )
    assert polite < silent / 3


@pytest.mark.parametrize("share", [0.005, 0.5, 0.9])
def test_the_crashed_leave_every_list_and_stay_out(share):
    run = settled(Event(Fault.CRASH, share, at=SETTLED + 1))
    Watch(run).step(45)
    after = run.rounds[SETTLED:]
    assert after[0].dead_neighbors > 0
    assert after[14].recall >= 0.95
    assert not any(each.dead_neighbors for each in after[19:])


@pytest.mark.parametrize("restarts", [False, True])
def test_a_changed_profile_reaches_everyone_who_holds_it(restarts):
    run = settled()
    row = most_listed(run)
    user, host = RATINGS.users[row], run.population.host_of(row)
    new = RATINGS.profile(row) | {"a film that nobody else knows": 5}
    if restarts:  # With no saved state, and before anyone has missed it.
        host.remove([user], say_goodbye=False)
    host.put(Ratings.from_profiles({user: new}))

    advance(run, 15)
    in_lists = list(copies_of(run, user, visitors=False))
    assert len(in_lists) > SETTINGS.k
    assert all(copy == new for copy in in_lists)
    # Visitors are checked on far less often than neighbors.
    while any(copy != new for copy in copies_of(run, user, visitors=True)):
        assert advance(run, 30)[-1].round < SETTLED + 170


def test_a_peer_that_returns_to_an_earlier_profile_is_believed():
    run = settled()
    row = most_listed(run)
    user, old = RATINGS.users[row], RATINGS.profile(row)
    for profile in (old | {"a passing fancy": 5}, old):
        run.population.host_of(row).put(Ratings.from_profiles({user: profile}))
        advance(run, 15)
        copies = list(copies_of(run, user, visitors=False))
        assert copies == [profile] * max(len(copies), 1)


def test_a_peer_that_was_given_up_is_welcome_back():
    run = settled()
    rows = np.array([row := most_listed(run)])
    before = listing(run, row)
    run.population.remove(rows, say_goodbye=False)
    assert advance(run, MOURNING_ROUNDS)[-1].dead_neighbors == 0
    run.population.put(rows)
    advance(run, 25)
    assert listing(run, row) >= 0.9 * before


def test_a_forgotten_peer_is_erased():
    secret = "a film that only one has rated"
    profiles = {user: RATINGS.profile(row) for row, user in enumerate(RATINGS.users)}
    profiles[user := RATINGS.users[0]][secret] = 5
    run = simulate(Ratings.from_profiles(profiles), SETTINGS, hosts=2)
    assert all(secret in host.store.item_names.names for host in run.hosts)

    run.population.remove(np.array([0]), say_goodbye=False)
    for host in run.hosts:
        host.forget([address_of(run.hosts[0].name, user)])

    assert not list(copies_of(run, user, visitors=True))
    assert not any(secret in host.store.item_names.names for host in run.hosts)
    assert advance(run, 10)[-1].recall >= 0.98


def test_a_neighborhood_names_the_same_films_after_a_forget_and_a_put():
    profiles = {"ann": {"Alien": 5}, "bob": {"Alien": 4, "Brazil": 5}}
    run = simulate(Ratings.from_profiles(profiles), SETTINGS, hosts=2)
    run.fill_samples()
    host = run.hosts[0]
    held, place = host.neighborhood("ann"), host.store.item_names.names.index("Brazil")

    host.forget(["host-1/bob"])
    host.put(Ratings.from_profiles({"cat": {"Casablanca": 1}}))

    assert host.store.item_names.names[place] == "Casablanca"
    for table in held.profiles, held.sample:
        assert table.profile(table.users.index("host-1/bob")) == profiles["bob"]


@pytest.mark.parametrize("long_step", ["weigh", "against"])
def test_a_reader_is_answered_in_the_middle_of_a_put(monkeypatch, long_step):
    host = Host("here", SETTINGS)
    host.put(Ratings.from_profiles({"ann": {"Alien": 5}}))
    step, readings, reader = getattr(host.store.scorer, long_step), [], ThreadPoolExecutor(1)

    def read():
        own = host.neighborhood("ann").profiles.profile(0)
        return own, host.neighbors_at(0), host.has_peer("bob"), host.raters_of(["Alien"], 9).users

    def wait_for_a_reader_and_go_on(*arguments):
        readings.append(reader.submit(read).result(PATIENCE_S))
        return step(*arguments)

    monkeypatch.setattr(host.store.scorer, long_step, wait_for_a_reader_and_go_on)
    with reader:
        host.put(Ratings.from_profiles({"ann": {"Brazil": 1}, "bob": {"Alien": 2}}))
    assert readings == [({"Alien": 5}, ("ann", {}), False, ["here/ann"])]
    assert read() == ({"Brazil": 1}, ("ann", {}), True, ["here/bob"])


def test_everyone_may_leave_and_return():
    run = settled(Event(Fault.CRASH, at=SETTLED + 1), Event(Fault.JOIN, at=SETTLED + 5))
    rounds = advance(run, 20)
    assert rounds[0].alive == 0
    assert rounds[-1].recall >= 0.98


def test_a_host_that_may_have_missed_mail_drops_nobody():
    run = settled()
    before = run.graph.indices
    for _ in range(MOURNING_ROUNDS):
        run.hosts[0].tick(trust_silence=False)
        run.hosts[0].drain(lambda mail: mail.take(np.arange(0)))
    assert np.array_equal(run.graph.indices, before)


def test_lost_messages_seldom_cost_a_live_neighbor():
    lossy = Scenario(events=(Event(Fault.LOSS, 0.2, rounds=40),))
    rounds = simulate(RATINGS, SETTINGS, rounds=40, scenario=lossy).rounds
    assert min(each.recall for each in rounds[19:]) >= 0.95
    assert 0 < rounds[-1].dropped / 40 < 0.01 * SETTINGS.k


def test_halves_that_have_forgotten_each_other_meet_again():
    split = Event(Fault.PARTITION, 0.5, at=10, rounds=200)
    run = Run(RATINGS, replace(SETTINGS, visitors=8), hosts=2, scenario=Scenario(events=(split,)))
    assert advance(run, 209)[-1].recall < 0.6
    for row, user in enumerate(RATINGS.users):
        held = map(RATINGS.users.index, run.neighborhood(user).profiles.users)
        assert {other % 2 for other in held} == {row % 2}
    assert advance(run, 25)[-1].recall >= 0.95


def test_tables_stay_flat_under_churn_with_ever_new_names_and_items():
    def sizes(host):
        store = host.store
        names = len(host.directory.names), len(store.item_names.names)
        return [*names, store.profile_count, store.rating_count, len(host.swarm.me)]

    # Twenty newcomers a round, so that the tables are swept several times in each half.
    rounds = endless_churn(
        generate(40, ratings_per_user=8).ratings,
        Settings(k=5, co_rater_asks=0, sample_ratings=800),
        share=0.5,
    )
    history = np.array([sizes(run.hosts[0]) for run in islice(rounds, 300)])
    assert (history[150:].max(axis=0) <= 1.25 * history[:150].max(axis=0)).all()
