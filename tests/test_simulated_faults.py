"""What each fault does to a simulated network."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from gossipknn.core.addresses import JOIN_CHANNEL, SHARD_CHANNELS
from gossipknn.core.settings import Settings
from gossipknn.data.generate import generate
from gossipknn.errors import InputError
from gossipknn.node.pacing import SETTLED_ROUND_S
from gossipknn.simulation import network
from gossipknn.simulation.run import Run, simulate
from gossipknn.simulation.scenario import Event, Fault, Scenario
from gossipknn.transport.connection import LONGEST_BACKOFF_S

RATINGS = generate(120).ratings
USERS = list(RATINGS.users)
SETTINGS = Settings(k=5)


def advance(run, rounds):
    return [replace(run.step(), seconds=0) for _ in range(rounds)]


def held_by(run, user):
    profiles = run.neighborhood(user).profiles
    return {other: profiles.profile(row) for row, other in enumerate(profiles.users) if row}


def half_there(hosts, *events):
    return Run(RATINGS, SETTINGS, hosts=hosts, scenario=Scenario(absent=0.5, events=events))


@cache
def calm_rounds(hosts):
    return advance(half_there(hosts), 6)


@pytest.mark.parametrize("hosts", [1, 2])
@pytest.mark.parametrize("fault", Fault)
def test_every_fault_strikes_in_its_round_whether_planned_or_applied(fault, hosts):
    planned = advance(half_there(hosts, Event(fault, 0.5, at=4, rounds=2)), 6)
    applied = advance(run := half_there(hosts), 3)
    run.population.apply(Event(fault, 0.5, rounds=2))
    assert applied + advance(run, 3) == planned
    assert planned[:3] == calm_rounds(hosts)[:3]
    assert planned[3:5] != calm_rounds(hosts)[3:5]
    assert not any("nobody" in caveat for caveat in run.caveats)


def test_an_applied_event_waits_for_a_round_that_is_still_to_come():
    run = simulate(RATINGS, SETTINGS, rounds=2)
    run.population.apply(Event("crash", 0.5, at=4))
    assert [each.alive for each in advance(run, 3)] == [120, 60, 60]


def test_a_crash_stops_whole_hosts():
    run = simulate(RATINGS, SETTINGS, hosts=10, rounds=12)
    before = list(run.hosts)
    run.population.apply(Event(Fault.CRASH, 0.8))
    survivors = run.population.running
    assert survivors == [host for host in run.hosts if host in before]
    assert [len(host.peers()) for host in survivors] == [12, 12]

    after = advance(run, 25)
    assert all(host.round == 12 for host in before if host not in survivors)
    assert after[0].asks >= run.rounds[11].asks, "the work of the dead still counts"
    assert (after[-1].recall, after[-1].dead_neighbors) == (1, 0)


def test_a_keepers_meeting_points_die_with_it_and_another_host_takes_them_over():
    def keepers():
        return [host for host in run.hosts if JOIN_CHANNEL in host.channels]

    run = simulate(RATINGS, SETTINGS, hosts=10, rounds=12)
    run.population.apply(Event(Fault.CRASH, peers=keepers()[0].peers()))
    assert not keepers()
    run.population.apply(Event(Fault.JOIN))
    assert advance(run, 15)[-1].recall >= 0.95
    assert len(keepers()) == 1


def test_on_one_host_a_share_of_the_meeting_points_dies_with_the_peers():
    run = simulate(RATINGS, SETTINGS, rounds=6)
    assert set(SHARD_CHANNELS) <= run.hosts[0].channels
    run.population.apply(Event(Fault.CRASH, 0.75))
    assert len(run.hosts[0].channels) < len(SHARD_CHANNELS) / 2


def test_a_host_that_leaves_says_its_goodbyes_before_it_stops():
    polite, silent = (
        simulate(RATINGS, SETTINGS, hosts=4, rounds=13, scenario=Event(fault, 0.25, at=13))
        for fault in (Fault.LEAVE, Fault.CRASH)
    )
    assert len(polite.population.running) == 3
    assert polite.rounds[-1].dead_neighbors < silent.rounds[-1].dead_neighbors / 3


def test_an_outage_costs_no_neighbors_only_because_hosts_distrust_silence(monkeypatch):
    def dropped():
        outages = [Event(Fault.OUTAGE, at=at, rounds=3) for at in (12, 24)]
        return simulate(RATINGS, SETTINGS, hosts=6, rounds=36, scenario=outages).rounds[-1].dropped

    assert network.BACKOFF_ROUNDS == LONGEST_BACKOFF_S / SETTLED_ROUND_S
    assert dropped() == 0
    monkeypatch.setattr(network, "DISTRUST_ROUNDS", -1)
    assert dropped() > 0


@pytest.mark.parametrize("hosts", [1, 3])
def test_named_peers_that_are_cut_off_learn_nothing_of_the_others(hosts):
    cut = Event(Fault.PARTITION, peers=USERS[:30], rounds=10)
    run = simulate(RATINGS, SETTINGS, hosts=hosts, rounds=10, scenario=cut)
    for user in USERS:
        assert all((other in cut.peers) == (user in cut.peers) for other in held_by(run, user))
    assert advance(run, 15)[-1].recall >= 0.95


def test_faults_befall_the_named_and_no_others():
    crashed, deaf, others = USERS[:2], USERS[2], USERS[3:]
    events = Event("crash", peers=crashed), Event("loss", peers=deaf, rounds=10)
    run = simulate(RATINGS, SETTINGS, rounds=10, scenario=events)
    assert np.flatnonzero(~run.population.alive).tolist() == [0, 1]
    assert (run.recall(crashed), run.recall([deaf])) == (None, 0)
    assert run.recall(others) > 0.9


@pytest.mark.parametrize(
    "scenario", [Event("crash", peers=["nobody"], at=500), Scenario(availability=[("nobody", 1)])]
)
def test_an_unknown_name_is_refused_before_the_run(scenario):
    with pytest.raises(InputError, match="no peer named 'nobody'"):
        Run(RATINGS, scenario=scenario)


@pytest.mark.parametrize("hosts", [1, 4])
def test_a_peer_comes_back_from_a_gap_in_its_trace_with_all_that_it_knew(hosts):
    away = USERS[::4]  # All of one host's, if there are four.
    trace = [stay for user in away for stay in [(user, 1, 12), (user, 41, None)]]
    run = simulate(RATINGS, SETTINGS, hosts=hosts, rounds=12, scenario=Scenario(availability=trace))
    known = [held_by(run, user) for user in away]
    gap = advance(run, 28)
    assert {each.alive for each in gap} == {90}
    assert (gap[0].dead_neighbors > 0, gap[-1].dead_neighbors) == (True, 0)
    assert [held_by(run, user) for user in away] == known
    assert run.step().alive == 120
    assert run.recall(away) > 0.95
    assert advance(run, 25)[-1].recall > 0.95


def test_a_run_ends_with_a_trace_that_leaves_nobody_online():
    trace = [(user, 1 + row % 2, 7 + row % 2) for row, user in enumerate(USERS)]
    run = simulate(RATINGS, SETTINGS, scenario=Scenario(availability=trace))
    assert [each.alive for each in run.rounds] == [60, *[120] * 6, 60]


@pytest.mark.parametrize("hosts", [1, 3])
def test_liars_draw_asks_to_themselves_but_win_no_place_in_a_list(hosts):
    def asks_to_liars(run):
        names = [name for host in run.hosts for name in host.peers()]
        answered = dict(zip(names, run.asks_answered(), strict=True))
        return sum(answered[liar] for liar in lied.struck("lie"))

    honest, lied = (
        simulate(RATINGS, SETTINGS, hosts=hosts, rounds=15, scenario=events)
        for events in ([], Event(Fault.LIE, 0.2))
    )
    assert len(lied.struck("lie")) == 24
    assert asks_to_liars(lied) > 1.5 * asks_to_liars(honest)
    assert lied.rounds[-1].recall > 0.95
    assert not any(host.refused for host in lied.hosts)


def test_free_riders_send_no_replies():
    alone = simulate(RATINGS, SETTINGS, rounds=6, scenario=Event(Fault.FREE_RIDE, peers=USERS[1:]))
    asked = simulate(RATINGS, SETTINGS, rounds=6)
    assert alone.rounds[-1].recall < asked.rounds[-1].recall - 0.3


def test_a_noised_peer_keeps_its_true_profile_and_others_see_only_the_decoyed_one():
    noise = Event(Fault.NOISE, amount=0.5, peers=USERS[:60], rounds=12)
    run = simulate(RATINGS, SETTINGS, hosts=2, rounds=12, scenario=noise)
    shown = {user: run.population.shown.profile(row) for row, user in enumerate(USERS)}
    true = {user: RATINGS.profile(row) for row, user in enumerate(USERS)}
    kept = [len(shown[user].items() & true[user].items()) / len(true[user]) for user in USERS]
    assert np.mean(kept[:60]) == pytest.approx(0.5, abs=0.08)
    assert kept[60:] == [1] * 60
    for user in USERS:
        assert run.neighborhood(user).profiles.profile(0) == true[user]
        assert all(copy == shown[other] for other, copy in held_by(run, user).items())
    assert run.rounds[-1].recall < 0.9 < advance(run, 30)[-1].recall
