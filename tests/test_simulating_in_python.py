"""`simulate` and `sweep` as a Python user meets them."""

import inspect
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from gossipknn import InputError, knn_graph
from gossipknn.core.settings import Settings
from gossipknn.data.generate import generate
from gossipknn.simulation.run import simulate
from gossipknn.simulation.scenario import Event, Scenario
from gossipknn.simulation.sweep import sweep

THREE_USERS = Path(__file__).parent / "cases" / "three-users.csv"
DATASET = generate(80)


@pytest.mark.parametrize("documented", [simulate, sweep, Event, Scenario])
def test_every_argument_is_documented(documented):
    for name in inspect.signature(documented).parameters:
        assert f" {name}: " in documented.__doc__


def test_it_takes_whatever_knn_graph_takes():
    frame = pl.read_csv(THREE_USERS)
    points = np.random.default_rng(0).random((12, 3))
    for data in (
        THREE_USERS,
        str(THREE_USERS),
        frame,
        frame.lazy(),
        points,
        sparse.csr_array(points),
    ):
        found, exact = simulate(data, k=2).graph, knn_graph(data, k=2)
        assert list(found.ids) == list(exact.ids)
        assert np.array_equal(found.indices, exact.indices)


def test_what_was_noticed_in_reading_is_a_warning():
    with pytest.warns(UserWarning, match="generated") as warned:
        simulate("generated:5", rounds=1)
    assert [warning.filename for warning in warned] == [__file__]


def test_settings_by_name_change_those_that_are_given():
    run = simulate(DATASET, Settings(k=3, visitors=7), rounds=1, k=4)
    assert (run.settings.k, run.settings.visitors) == (4, 7)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"settings": 30}, "k=30 by name"),
        ({"neighbors": 3}, "no setting 'neighbors'"),
        ({"seed": -1}, "seed is -1"),
        ({"hosts": 0}, "hosts is 0"),
        ({"rounds": 2.5}, "rounds is 2.5"),
        ({"scenario": "nowhere.toml"}, "no file"),
        ({"scenario": ["crash"]}, "an Event"),
    ],
)
def test_bad_arguments_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        simulate(DATASET, **arguments)


def test_a_sweep_has_a_row_for_each_combination_and_seed():
    scenarios = [Scenario(), Event("crash", 0.5, at=3)]
    frame = sweep(DATASET, k=np.array([3, 6]), visitors=9, scenario=scenarios, seeds=2, rounds=5)
    assert frame.columns[:5] == ["protocol", "k", "faults", "seed", "recall"]
    assert frame.select("k", "faults", "seed", "visitors").rows() == [
        (k, faults, seed, 9)
        for k in (3, 6)
        for faults in ("", "50% crash in round 3")
        for seed in (0, 1)
    ]
    last = simulate(DATASET, k=6, visitors=9, scenario=scenarios[1], seed=1, rounds=5)
    assert frame["recall"][-1] == last.rounds[-1].recall
    assert frame["rounds_to_95"].dtype.is_numeric()

    by_round = sweep(DATASET, last.settings, scenario=last.scenario, seeds=[1], by_round=True)
    assert by_round.select("round", "recall").equals(last.frame().select("round", "recall"))


@pytest.mark.parametrize("choices", [{"k": []}, {"k": [5, 0]}, {"k": range(1, 999), "seeds": 999}])
def test_a_sweep_is_checked_before_it_begins(choices):
    with pytest.raises(InputError, match=r"nothing to try|k is 0|vary less"):
        sweep("no such ratings", **choices)


def test_a_notebook_shows_a_run_as_plots_with_its_caveats():
    crash = Event("crash", peers=[DATASET.ratings.users[0]], at=4)
    shown = simulate(DATASET, k=5, rounds=6, scenario=crash)._repr_html_()
    assert shown.count("<svg") == 4
    assert "these ratings are generated" in shown
    assert ">crash of 1 in round 4</text>" in shown
    assert simulate(DATASET, rounds=1, measure=False)._repr_html_() is None


def test_a_sample_has_plain_names_stays_one_object_and_is_counted_apart():
    run, bare = (simulate(DATASET, k=5, hosts=2, rounds=5, sample_ratings=n) for n in (600, 0))
    run.fill_samples()
    sample, users = run.neighborhood("1").sample, DATASET.ratings.users
    assert sample is run.neighborhood(users[users.index("1") + 2]).sample
    assert set(users) > set(sample.users) != set()
    last, without = run.rounds[-1], [bare.step() for _ in run.rounds[5:]][-1]
    assert last.sample_bytes > without.sample_bytes == 0
    assert last.bytes == pytest.approx(without.bytes, abs=last.sample_bytes / 2)
