"""`gossipknn simulate`: its flags, its JSON, and the files that it writes."""

import csv
import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gossipknn.cli.app import app
from gossipknn.data.load import load
from gossipknn.errors import InputError
from gossipknn.simulation.experiment import estimate

THREE_USERS = Path(__file__).parent / "cases" / "three-users.csv"


def simulate(*arguments):
    result = CliRunner().invoke(app, ["simulate", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def results(flags, *more):
    return json.loads(simulate("generated:100", "--k", 5, "--json", *flags.split(), *more).stdout)


def test_json_has_every_round_and_what_it_takes_to_run_it_again():
    found = results("--rounds 12 --hosts 2 --seed 7 --set visitors=20")
    assert found["peers"] == 100
    assert found["recall"] == found["rounds"][-1]["recall"] > 0.95
    assert [each["round"] for each in found["rounds"]] == list(range(1, 13))
    for count in ("asks", "profiles", "ratings", "similarities", "bytes"):
        totals = [each[count] for each in found["rounds"]]
        assert totals == sorted(totals)
        assert totals[-1] > 0
    assert (found["seed"], found["hosts"], found["settings"]["visitors"]) == (7, 2, 20)
    assert found["checksum"] == load("generated:100").checksum


def test_progress_and_notices_stay_off_standard_output(tmp_path):
    result = simulate(THREE_USERS, "--k", 10, "--out", tmp_path / "graph.csv")
    assert result.stdout.startswith("3 peers, recall 1.000 after")
    assert "k was cut to 2" in result.stderr
    assert "round   1" in result.stderr
    lines = (tmp_path / "graph.csv").read_text().splitlines()
    assert (lines[0], lines[1][:13], len(lines)) == ("user,neighbor,similarity", "ann,bob,0.703", 7)


def test_fail_strikes_in_its_round_and_the_run_waits_for_the_repair():
    rounds = results("--fail 0.5 --fail-at 15")["rounds"]
    assert [(each["alive"], each["dead_neighbors"] > 0) for each in rounds[13:15]] == [
        (100, False),
        (50, True),
    ]
    assert rounds[-1]["dead_neighbors"] == 0
    assert rounds[-1]["recall"] > 0.95


def test_churn_replaces_peers_until_the_end():
    rounds = results("--churn 0.05 --rounds 20")["rounds"]
    assert {each["alive"] for each in rounds} == {100}
    assert all(each["dead_neighbors"] > 0 for each in rounds[8:])


def test_protocols_meet_the_same_seeds_and_faults(tmp_path):
    flags = "--protocol ask --protocol greedy --seeds 3 --seed 4 --rounds 12 --csv"
    found = results(flags, tmp_path / "seeds.csv")
    with (tmp_path / "seeds.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["protocol"], row["seed"]) for row in rows] == [
        (protocol, seed) for protocol in ("ask", "greedy") for seed in "456"
    ]
    assert {row["checksum"] for row in rows} == {found["checksum"]}
    sent = [float(row["ratings"]) for row in rows[3:]]
    assert found["means"]["greedy"]["ratings"] == estimate(sent)._asdict()
    assert sent[1] == results("--protocol greedy --seed 5 --rounds 12")["rounds"][-1]["ratings"]


def test_an_option_that_is_repeated_is_swept():
    found = results("--k 8 --set visitors=4 --set visitors=9 --rounds 5")
    assert [(run["k"], run["visitors"]) for run in found["runs"]] == [
        (5, 4),
        (5, 9),
        (8, 4),
        (8, 9),
    ]
    assert list(found["means"])[-1] == "k=8, visitors=9"
    assert found["runs"][1]["recall"] == results("--set visitors=9 --rounds 5")["recall"]
    flags = "--fail 0 --fail 0.5 --fail-at 2 --rounds 3"
    header = simulate("generated:50", *flags.split()).stdout.split("\n")[0]
    assert re.split("  +", header.strip()) == ["no faults", "50% crash in round 2"]


def test_the_report_and_the_json_carry_every_caveat_that_the_terminal_prints(tmp_path):
    (scenario := tmp_path / "faults.toml").write_text(
        'event = [{fault = "join"}, {fault = "crash", at = 5}]'
    )
    flags = "--rounds 8 --fail 0.5 --json --scenario", scenario, "--report", tmp_path / "run.html"
    result = simulate("generated:20", *flags[0].split(), *flags[1:])
    found, page = json.loads(result.stdout), (tmp_path / "run.html").read_text("utf-8")
    printed = [
        line for line in result.stderr.splitlines() if not line.startswith(("round", "saved"))
    ]
    assert printed == found["caveats"] == re.findall("<li>(.*?)</li>", page)
    causes = (
        "generated",
        "k was cut to 19",
        "befell nobody",
        "before the 50% crash",
        "nobody is alive",
    )
    assert all(cause in caveat for cause, caveat in zip(causes, printed, strict=True))
    assert page.count("50% crash") == 1, "it is listed as if it had happened"
    assert [each["recall"] for each in found["rounds"][4:]] == [None] * 4
    assert "<dt>Recall</dt><dd>none</dd>" in page


def test_an_interval_is_students():
    assert estimate([1, 2, 3, 4, 5]) == pytest.approx((3, 1.0368, 4.9632, 5), abs=1e-4)
    assert estimate([2]) == (2, None, None, 1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--fail 50", "from 0 to 1"),
        ("--churn nan", "from 0 to 1"),
        ("--fail-at 3", "needs --fail"),
        ("--scenario nowhere.toml", "no file"),
        ("--report nowhere/run.html", "a folder that exists"),
        ("--out same.csv --csv same.csv", "choose another name"),
    ],
)
def test_bad_flags_are_refused(flags, cause):
    with pytest.raises(InputError, match=cause):
        results(flags)


@pytest.mark.parametrize("flag", ["--out", "--csv", "--report"])
def test_the_ratings_are_never_overwritten(tmp_path, flag):
    (ratings := tmp_path / "ratings.csv").write_bytes(THREE_USERS.read_bytes())
    for source in (ratings, tmp_path):
        with pytest.raises(InputError, match="choose another name"):
            simulate(source, flag, ratings)
    assert ratings.read_bytes() == THREE_USERS.read_bytes()
