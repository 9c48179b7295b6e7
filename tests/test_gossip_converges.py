"""With no faults, gossip finds the exact graph, cheaply, and the same way every time."""

import os
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from invariants import Watch, plain_similarity

from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import METRICS, Settings
from gossipknn.data.generate import generate
from gossipknn.data.load import load
from gossipknn.data.matrix import ratings_from_matrix
from gossipknn.errors import InputError
from gossipknn.simulation.experiment import first_lasting
from gossipknn.simulation.run import Run, simulate
from simulator.benchmarks.shapes import isolated_groups, with_a_film_for_all

CASES = Path(__file__).parent / "cases"
SETTINGS = Settings(k=10)


@pytest.fixture(scope="module")
def ratings():
    return generate(600, seed=1).ratings


def lists_of(run):
    graph = run.graph
    return {id: {other: round(s, 4) for other, s in graph.neighbors(id)} for id in graph.ids}


def gossiped(case, **settings):
    return lists_of(simulate(load(CASES / case).ratings, Settings(**settings), hosts=2))


@pytest.mark.parametrize("metric", METRICS)
def test_every_measure_converges(ratings, metric):
    run = simulate(ratings, replace(SETTINGS, metric=metric), rounds=15)
    assert run.rounds[-1].recall >= 0.97


def test_greedy_converges_too_but_sends_far_more(ratings):
    ours, textbook = (
        first_lasting(simulate(ratings, Settings(k=20, protocol=protocol)).rounds, 0.85)
        for protocol in ("ask", "greedy")
    )
    assert ours.ratings < textbook.ratings / 2


@pytest.mark.parametrize("settings", [{"protocol": "greedy"}, {"visitors": 0}, {"k": 1}])
def test_unusual_settings_keep_the_invariants(settings):
    run = Run(generate(100).ratings, replace(SETTINGS, **settings), hosts=3)
    assert Watch(run).step(15).recall >= 0.9


def test_the_invariants_catch_a_peer_that_peeks_at_its_hosts_tables():
    run = Run(table := generate(100).ratings, SETTINGS)
    watch, (me, held, *_) = Watch(run), run.hosts[0].swarm.tables
    # A true profile with its true similarity: all that is wrong is that nobody sent it.
    held["peer"][0, 0], held["profile"][0, 0] = me["id"][1], me["profile"][1]
    held["similarity"][0, 0] = plain_similarity(table.profile(0), table.profile(1), "cosine")
    me["held_count"][0] = 1
    with pytest.raises(AssertionError, match=f"host-0/{table.users[1]} never sent it"):
        watch.step()


@pytest.mark.parametrize("protocol", ["gredy", "", None, 1])
def test_an_unknown_protocol_is_refused(protocol):
    with pytest.raises(InputError, match="one of ask, greedy"):
        Settings(protocol=protocol)
    with pytest.raises(InputError, match="one of ask, greedy"):
        SETTINGS.changed({"protocol": protocol})


@pytest.mark.parametrize("name", ["greedy", "Greedy"])
def test_the_name_greedy_runs_greedy(name):
    ours, textbook = (
        simulate(generate(100).ratings, replace(SETTINGS, protocol=each), rounds=4).rounds[-1]
        for each in ("ask", name)
    )
    # It scores each profile that it is sent and nothing else, where `ask` also scores for others.
    assert textbook.similarities == textbook.profiles > 0
    assert ours.similarities > 2 * ours.profiles


@pytest.mark.parametrize("protocol", ["ask", "greedy"])
def test_both_protocols_have_the_same_places(protocol):
    settings = replace(SETTINGS, protocol=protocol, visitors=0)
    run = simulate(table := generate(100).ratings, settings, rounds=8)
    most = max(len(run.neighborhood(user).profiles.users) - 1 for user in table.users)
    assert most == SETTINGS.places > SETTINGS.k


def test_meeting_points_bring_co_raters_together_on_sparse_data():
    sparse = generate(2000, items=20_000, ratings_per_user=3, seed=2).ratings
    with_them, without = (
        simulate(sparse, replace(SETTINGS, co_rater_asks=asks), rounds=15).rounds[-1].recall
        for asks in (SETTINGS.co_rater_asks, 0)
    )
    assert without < 0.95 <= with_them


def test_a_film_that_everyone_rated_does_not_hide_the_need_for_meeting_points():
    table = with_a_film_for_all(isolated_groups(groups=400, size=8), stars=5)
    with_them, without = (
        simulate(table, k=5, co_rater_asks=asks, rounds=15).rounds[-1].recall
        for asks in (SETTINGS.co_rater_asks, 0)
    )
    assert without < 0.95 < 0.99 <= with_them


def test_the_only_other_rater_of_a_rare_item_is_found():
    items = [str(item) for item in range(3_000)]
    profiles = {f"fan of {item}": {item: 5} for item in items}
    profiles |= {f"buff {at}": dict.fromkeys(items[at::3], 3) for at in range(3)}
    run = simulate(Ratings.from_profiles(profiles), SETTINGS, rounds=12)
    assert run.rounds[-1].recall >= 0.95


def test_stars_too_large_for_32_bits_are_still_added_exactly():
    profiles = Ratings.from_profiles({"ann": {"a": 8193, "b": 1}, "bob": {"a": 8193, "b": 2}})
    assert simulate(profiles, k=1, metric="euclidean").graph.neighbors("ann") == [("bob", 0.5)]


def test_settled_peers_send_little(ratings):
    run = simulate(ratings, SETTINGS, hosts=3, rounds=40)
    searching = run.rounds[9].bytes - run.rounds[0].bytes
    settled = run.rounds[39].bytes - run.rounds[30].bytes
    assert run.rounds[-1].settled >= 0.98
    assert settled < searching / 3
    assert run.rounds[39].profiles - run.rounds[30].profiles < run.rounds[9].profiles / 10


def test_placement_does_not_matter():
    ratings, settings = generate(80, seed=3).ratings, Settings(k=8, visitors=8)
    assert settings.places + settings.visitors < len(ratings.users) / 3  # None can hold everyone.
    alone, *spread = (
        simulate(ratings, settings, hosts=hosts, rounds=12).rounds[-1] for hosts in (1, 5, 80)
    )
    assert alone.bytes == 0 < spread[0].bytes < spread[1].bytes
    for other in spread:
        assert other.recall == pytest.approx(alone.recall, abs=0.01)
        for count in ("asks", "profiles", "ratings", "similarities"):
            assert getattr(other, count) == pytest.approx(getattr(alone, count), rel=0.1), count


def test_a_run_is_the_same_for_any_thread_count_and_row_order(ratings, tmp_path):
    rows = [
        f"{user},{item},{rating}\n"
        for row, user in enumerate(ratings.users)
        for item, rating in ratings.profile(row).items()
    ]

    def run(threads):
        random.Random(threads).shuffle(rows)
        table, graph = tmp_path / f"ratings-{threads}.csv", tmp_path / f"graph-{threads}.csv"
        table.write_text("user,item,rating\n" + "".join(rows))
        # Cut short: any two runs would agree on the finished graph.
        command = "-m gossipknn simulate --k 10 --rounds 6 --hosts 2 --churn 0.02 --out"
        subprocess.run(
            [sys.executable, *command.split(), graph, table],
            env=os.environ | {"NUMBA_NUM_THREADS": str(threads), "PYTHONHASHSEED": str(threads)},
            check=True,
        )
        return graph.read_text()

    assert run(threads=1) == run(threads=3)


def test_another_seed_is_another_run(ratings):
    first, second = (simulate(ratings, SETTINGS, seed=seed, rounds=4) for seed in (0, 1))
    assert not np.array_equal(first.graph.indices, second.graph.indices)


def test_ids_stay_as_written():
    assert gossiped("leading-zero-ids.csv", k=1) == {
        "007": {"8": 0.9201},
        "8": {"007": 0.9201},
        "7": {"9": 0.9201},
        "9": {"7": 0.9201},
    }


def test_the_latest_of_repeated_ratings_counts():
    lists = gossiped("duplicate-ratings.csv", k=2)
    assert lists["bob"] == {"ann": 0.9989, "cat": 0.5855}
    assert lists["cat"] == {"bob": 0.5855, "ann": 0.5463}


def test_unrelated_and_all_zero_profiles_have_no_neighbors():
    lists = gossiped("constant-and-empty-users.csv")
    assert lists["bob"] == {"ann": 0.9945, "flat": 0.9058}
    assert lists["zero"] == lists["loner"] == {}
    centered = gossiped("constant-and-empty-users.csv", metric="centered")
    assert {user: found for user, found in centered.items() if found} == {
        "ann": {"bob": 0.982},
        "bob": {"ann": 0.982},
    }


def test_any_of_identical_users_will_do():
    for user, found in gossiped("identical-users.csv", k=2).items():
        assert list(found.values()) == [1, 1]
        assert user not in found


def test_a_crowd_of_ties_settles():
    crowd = Ratings.from_profiles({str(user): {"film": 5} for user in range(300)})
    last = simulate(crowd, SETTINGS).rounds[-1]
    assert last.recall == 1
    assert last.round < 20


def test_k_may_exceed_the_number_of_others():
    assert gossiped("three-users.csv", k=10) == {
        "ann": {"bob": 0.7034, "cat": 0.1123},
        "bob": {"ann": 0.7034, "cat": 0.4012},
        "cat": {"bob": 0.4012, "ann": 0.1123},
    }


def test_a_lone_user_settles_with_no_neighbors():
    last = (run := simulate(Ratings.from_profiles({"ann": {"a": 1}}), SETTINGS)).rounds[-1]
    assert lists_of(run) == {"ann": {}}
    assert (last.recall, last.settled) == (1, 1)


@pytest.mark.parametrize("metric", METRICS)
def test_empty_profiles_and_negative_ratings_are_harmless(metric):
    profiles = {"ann": {"a": 2, "b": -1}, "bob": {"a": 1, "b": -3}, "cat": {"a": -2}}
    ratings = Ratings.from_profiles(profiles | {"none": {}, "nothing": {}})
    assert Watch(Run(ratings, Settings(k=3, metric=metric), hosts=5)).step(14).recall == 1


def test_a_long_search_goes_on_until_little_is_left_to_find():
    points = np.random.default_rng(0).normal(size=(6_000, 40))
    run = simulate(ratings_from_matrix(points), Settings(k=5, visitors=10, lead_asks=3))
    assert run.rounds[-1].settled >= 0.98
    assert run.rounds[-1].recall >= 0.982  # At the usual effort it settles at 0.979.
