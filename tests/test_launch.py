"""The commands that start real processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest
from conftest import call_command, run_command, wait_until

import gossipknn
from gossipknn.broker.server import free_port
from gossipknn.core.settings import Settings
from gossipknn.data.generate import generate
from gossipknn.simulation.run import simulate

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"


def json_of(*arguments, run=run_command):
    done = run(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


ask = partial(json_of, run=call_command)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_demo_converges_and_names_films():
    result = json_of("demo", "--peers", 300)
    assert result["rounds"][0]["recall"] < 0.5 < 0.98 < result["recall"]
    assert all(film["title"] != film["item"] for film in result["recommendations"])
    assert len(result["recommendations"]) == 10


def test_real_mqtt_gives_what_the_simulator_predicts(mosquitto):
    options = "--k", 10, "--rounds", 20, "--processes", 3, "--broker", mosquitto.url
    real = json_of("launch", "generated:600", *options)["rounds"]
    predicted = simulate(generate(600).ratings, Settings(k=10), hosts=3, rounds=20).rounds[-1]
    assert len(real) == 20
    assert real[-1]["recall"] == pytest.approx(predicted.recall, abs=0.02)
    for count in "asks", "profiles", "ratings", "similarities":
        assert real[-1][count] == pytest.approx(getattr(predicted, count), rel=0.2)


def test_the_script_launches_a_process_for_each_peer_and_saves_the_graph(tmp_path):
    script, out = ROOT / "simulator" / "launch.py", tmp_path / "graph.csv"
    arguments = CASES / "leading-zero-ids.csv", "--k", "1", "--processes", "4", "--out", out
    subprocess.run([sys.executable, script, *arguments], check=True, capture_output=True)
    pairs = [line.split(",")[:2] for line in out.read_text().splitlines()]
    assert pairs == [["user", "neighbor"], ["007", "8"], ["7", "9"], ["8", "007"], ["9", "7"]]


def test_real_processes_recover_from_a_crash_a_restart_a_freeze_and_an_outage(tmp_path):
    faults = [("crash", 10, 1), ("restart", 11, 1), ("freeze", 12, 2), ("outage", 14, 1)]
    event = '[[event]]\nfault = "{}"\nshare = 0.25\nat = {}\nrounds = {}\n'
    scenario = tmp_path / "faults.toml"
    scenario.write_text("rounds = 32\n" + "".join(event.format(*fault) for fault in faults))
    result = json_of("launch", "generated:200", "--k", 8, "--processes", 4, "--scenario", scenario)
    assert result["rounds"][-1]["alive"] == 150
    assert result["rounds"][9]["dead_neighbors"] > 0.1
    assert result["recall"] >= 0.95


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_served_network_answers_and_leaves_no_process_behind(start_command, ending):
    port = free_port()
    launcher = start_command("launch", "generated:100", "--serve", "--port", port, "--json")
    assert json.loads(launcher.stdout.readline())["peers"] == 100
    films = json_of("recommend", "1", "-n", 3, "--broker", f"mqtt://127.0.0.1:{port}")
    assert len(films["recommendations"]) == 3
    children = psutil.Process(launcher.pid).children(recursive=True)
    assert len(children) >= 3
    launcher.send_signal(ending)
    wait_until(lambda: all(map(is_gone, children)))
    assert "Traceback" not in launcher.stderr.read()


def test_a_node_joins_knowing_only_the_url(broker, start_command):
    table, reach = CASES / "three-users.csv", ("--broker", broker.url)
    first = start_command("node", table, "--name", "one", "--metric", "jaccard", *reach)
    wait_until(lambda: call_command("neighbors", "one/ann", *reach).returncode == 0)
    wait_until(lambda: len(ask("neighbors", "one/ann", *reach)["neighbors"]) == 2)
    start_command("node", table, "--name", "two", *reach)
    wait_until(lambda: len(ask("neighbors", "one/ann", *reach)["neighbors"]) == 5)
    twin = run_command("node", table, "--name", "one", *reach)
    assert (twin.returncode, "running already" in twin.stderr) == (2, True)
    assert first.poll() is None


def test_mistakes_get_one_clear_message(broker):
    absent = f"mqtt://127.0.0.1:{free_port()}"
    for arguments, message in [
        (("recommend", "1", "--broker", broker.url), "has a peer named '1'"),
        (("neighbors", "1", "--broker", absent), "nothing listens there"),
        (("launch", "generated:10", "--broker", absent), "nothing listens there"),
        (("launch", "generated:10", "--port", broker.port), "choose another --port"),
        (("launch", "generated:10", "--peers", 11), "only 10 users"),
        (("broker", "--port", broker.port), "choose another --port"),
    ]:
        done = run_command(*arguments)
        assert (done.returncode, done.stdout) == (2, "")
        assert message in done.stderr.splitlines()[-1]
        assert "Traceback" not in done.stderr


def test_the_queries_answer_from_a_file_too():
    table = "--ratings", CASES / "three-users.csv"
    found = ask("neighbors", "ann", *table)["neighbors"]
    assert [(one["name"], round(one["similarity"], 4)) for one in found] == [
        ("bob", 0.7034),
        ("cat", 0.1123),
    ]
    assert ask("recommend", "cat", *table)["recommendations"][0]["item"] == "a"


@pytest.mark.parametrize("command", ["--help", "recommend 1", "predict 1 x", "neighbors 1"])
def test_help_and_queries_load_no_heavy_library(command):
    absent = {"GOSSIPKNN_BROKER": f"127.0.0.1:{free_port()}", "PYTHONPROFILEIMPORTTIME": "1"}
    imports = run_command(*command.split(), env=os.environ | absent).stderr
    assert "typer" in imports
    assert not {"numba", "numpy", "polars"} & set(imports.split())


def test_it_runs_with_nowhere_to_write(tmp_path):
    # A file stands where each folder would be made, which stops even root.
    package, blocked = tmp_path / "gossipknn", tmp_path / "blocked"
    shutil.copytree(gossipknn.__path__[0], package, ignore=shutil.ignore_patterns("__pycache__"))
    for file in blocked, *(found.parent / "__pycache__" for found in package.rglob("__init__.py")):
        file.touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    arguments = "neighbors", "ann", "--ratings", CASES / "three-users.csv"
    done = run_command(*arguments, cwd=tmp_path, env=os.environ | nowhere)
    assert "0.7034" in done.stdout, done.stderr
    assert not list(tmp_path.rglob("*.nbi"))
