"""Scenario files and availability traces, as users write them."""

from dataclasses import replace
from pathlib import Path

import pytest

from gossipknn.core.settings import Settings
from gossipknn.data.generate import generate
from gossipknn.errors import InputError
from gossipknn.simulation.availability import read_availability
from gossipknn.simulation.run import simulate
from gossipknn.simulation.scenario import Event, Fault, Scenario, Stay, read_scenario

SHIPPED = sorted((Path(__file__).parents[1] / "simulator" / "scenarios").glob("*.toml"))
RATINGS = generate(80).ratings
SETTINGS = Settings(k=5)


def written(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "scenario.toml").write_text(text, encoding)
    return read_scenario(path)


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_the_shipped_scenarios_end_well(path):
    scenario = read_scenario(path)
    hosts = 2 if path.stem == "partition" else 1
    last = simulate(RATINGS, SETTINGS, hosts=hosts, scenario=scenario).rounds[-1]
    assert last.round >= scenario.last_faulty_round > 0
    assert last.recall >= {"churn": 0.8, "free-riders": 0.8, "noise": 0.5}.get(path.stem, 0.95)


def test_protocols_lose_the_same_peers():
    scenario = Scenario(rounds=6, events=(Event(Fault.LOSS, 0.3), Event(Fault.CRASH, 0.5, at=5)))
    ours, textbook = (
        simulate(RATINGS, replace(SETTINGS, protocol=protocol), scenario=scenario).population.alive
        for protocol in ("ask", "greedy")
    )
    assert (ours == textbook).all()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = (
        'description = "Café crowd"\r\n\r\n[[event]]\r\nfault = "Crash"\r\nshare = 1\r\nat = 3\r\n'
    )
    expected = Scenario("Café crowd", events=(Event(Fault.CRASH, 1, at=3),))
    assert written(tmp_path, text, encoding) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rounds = ", "line 1|end of document"),
        ("", "nothing happens"),
        ("[[event]]\nat = 3", "needs a line"),
        ("round = 3", "no key 'round'"),
        ("rounds = 2.5", "whole number"),
        ("rounds = true", "whole number"),
        ("rounds = 0", "from 1 to"),
        ("absent = 1", "below 1"),
        ("[event]\nfault = 'crash'", r"\[\[event\]\]"),
        ("[[event]]\nfault = 'flood'", "one of crash"),
        ("[[event]]\nfault = 'loss'\nshare = 20", "from 0 to 1"),
        ("[[event]]\nfault = 'loss'\nshare = '20%'", "a number"),
        ("[[event]]\nfault = 'crash'\nat = 0", "from 1 to"),
        ("[[event]]\nfault = 'crash'\nat = 99999999999", "from 1 to"),
        ("[[event]]\nfault = 'partition'", "two sides"),
        ("[[event]]\nfault = 'crash'\npeers = []", "a list of ids"),
        ("[[event]]\nfault = 'crash'\npeers = 'ann'", "a list of ids"),
        ("[[event]]\nfault = 'outage'\npeers = ['ann']", "use offline"),
        ("[[event]]\nfault = 'lie'\namount = 0.5", "for noise"),
        ("[[event]]\nfault = 'noise'\namount = 50", "from 0 to 1"),
        ("availability = 'nowhere.csv'", "no file"),
        ("seconds_per_round = 60", "availability ="),
        ("[[event]]\nfault = 'crash'\n" * 1001, "1,000 events"),
        ("event = " + "[" * 5000, "not a scenario"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        written(tmp_path, text)


def test_a_file_names_peers_and_a_trace_beside_it(tmp_path):
    (tmp_path / "trace.csv").write_text("peer,from,until\n007,0,90\n7,100,\n")
    text = """availability = "trace.csv"
    seconds_per_round = 60
    event = [{fault = "noise", amount = 0.2, peers = ["007", 7]}]"""
    assert written(tmp_path, text) == Scenario(
        events=[Event(Fault.NOISE, peers=["007", "7"], amount=0.2)],
        availability=[("007", 1, 2), ("7", 3, None)],
    )


@pytest.mark.parametrize(
    ("text", "seconds_per_round"),
    [
        ("peer,from,until\nann,1,3\nbob,2,\n", None),
        ("ann,1,3\nbob,2,\n", None),
        ("Our trace\r\n\r\nUntil;Online from;Note;Peer\r\n3;1;x;ann\r\n;2,0;;bob\r\n", None),
        ("node\tstart\tend\nann\t1700000000\t1700000025.5\nbob\t1700000001\n", 10),
        (
            "peer,from,until\nann,2024-03-31 23:00,2024-04-01 01:59\nbob,2024-04-01T01:00+01,\n",
            3600,
        ),
    ],
)
def test_a_trace_reads_the_same_however_it_is_written(tmp_path, text, seconds_per_round):
    (path := tmp_path / "trace.csv").write_text(text, "utf-8-sig")
    assert read_availability(path, seconds_per_round) == [Stay("ann", 1, 3), Stay("bob", 2)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs the columns"),
        ("user,item,rating\nann,1,5\n", "needs the columns"),
        ("peer,from,until\n", "no rows"),
        ("peer,from,until\nann,5,3\n", "line 2: 'ann' is online until 3"),
        ("peer,from,until\nann,1,2\n,1,2\n", "line 3"),
        ("peer,from,until\nann,1,2,5\n", "line 2"),
        ("peer,from,until\nann,1700000000,\n", "give seconds_per_round"),
        ("peer,from,until\nann,0,4\n", "not a round from 1"),
    ],
)
def test_a_bad_trace_is_refused_with_the_cause(tmp_path, text, cause):
    (path := tmp_path / "trace.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_availability(path)


def test_days_are_not_taken_for_seconds(tmp_path):
    (path := tmp_path / "trace.csv").write_text("peer,from,until\nann,45352.75,45353.96\n")
    with pytest.raises(InputError, match="within one round"):
        read_availability(path, 60)
