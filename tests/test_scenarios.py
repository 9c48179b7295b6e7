"""Scenario files, and the faults that the simulator makes of them."""

from dataclasses import replace
from pathlib import Path

import pytest

from gossipknn.core.settings import PROTOCOLS, Settings
from gossipknn.data.generate import generate
from gossipknn.errors import InputError
from gossipknn.simulation.run import simulate
from gossipknn.simulation.scenario import Event, Fault, Scenario, read_scenario

SHIPPED = sorted((Path(__file__).parents[1] / "simulator" / "scenarios").glob("*.toml"))
RATINGS = generate(80).ratings
SETTINGS = Settings(k=5)


def written(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "scenario.toml").write_text(text, encoding)
    return read_scenario(path)


def rounds_under(*events, settings=SETTINGS):
    run = simulate(RATINGS, settings, hosts=2, rounds=8, scenario=Scenario(events=events))
    return [replace(each, seconds=0) for each in run.rounds]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_the_shipped_scenarios_end_well(path):
    scenario = read_scenario(path)
    hosts = 2 if path.stem == "partition" else 1
    last = simulate(RATINGS, SETTINGS, hosts=hosts, scenario=scenario).rounds[-1]
    assert last.round >= scenario.last_faulty_round > 0
    assert last.recall >= (0.8 if path.stem == "churn" else 0.95)


@pytest.mark.parametrize("fault", [fault for fault in Fault if fault is not Fault.JOIN])
def test_every_fault_changes_the_run_and_not_before_its_round(fault):
    calm, faulty = rounds_under(), rounds_under(Event(fault, 0.5, at=5, rounds=2))
    assert faulty[:4] == calm[:4]
    assert faulty[4] != calm[4]


def test_protocols_lose_the_same_peers():
    scenario = Scenario(rounds=6, events=(Event(Fault.LOSS, 0.3), Event(Fault.CRASH, 0.5, at=5)))
    ours, textbook = (
        simulate(RATINGS, replace(SETTINGS, protocol=protocol), scenario=scenario).population.alive
        for protocol in PROTOCOLS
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
        ("[[event]]\nfault = 'crash'\n" * 1001, "1,000 events"),
        ("event = " + "[" * 5000, "not a scenario"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        written(tmp_path, text)


def test_a_partition_needs_two_hosts():
    with pytest.raises(InputError, match="at least 2"):
        simulate(RATINGS, SETTINGS, hosts=1, scenario=Scenario(events=(Event(Fault.PARTITION),)))
