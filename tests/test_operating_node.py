"""A node as a service: its settings, logs, metrics and end."""

import asyncio
import json
import logging
import sys
from urllib.request import urlopen

import pytest
from conftest import eventually, running_node
from prometheus_client.parser import text_string_to_metric_families
from typer.main import get_command

from gossipknn.broker.server import free_port
from gossipknn.cli.app import app
from gossipknn.cli.logs import JsonLines, TextLines
from gossipknn.core.ratings import Ratings
from gossipknn.errors import InputError
from gossipknn.transport.client import Client

ANN = Ratings.from_profiles({"ann": {"a": 5, "b": 4}})


def options_of(tmp_path, toml, *flags, encoding="utf-8"):
    (file := tmp_path / "node.toml").write_text(toml, encoding)
    command = get_command(app).commands["node"]
    return command.make_context("node", ["--config", str(file), *flags]).params


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_flag_beats_the_environment_which_beats_the_file(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("GOSSIPKNN_K", "20")
    monkeypatch.setenv("GOSSIPKNN_LOG_LEVEL", "error")
    toml = """
        ratings = "é.csv"
        Name = 7
        k = 10
        log_level = "info"
        broker = "mqtt://127.0.0.1:1"
        web = false
        [set]
        visitors = 5
    """
    found = options_of(tmp_path, toml, "--k", "30", encoding=encoding)
    assert (found["k"], found["log_level"], found["name"]) == (30, "error", "7")
    assert (found["source"], found["web"]) == ("é.csv", False)
    assert [*found["brokers"], *found["changes"]] == ["mqtt://127.0.0.1:1", "visitors=5"]


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("nmae = 'a'", "no key 'nmae': choose from ratings, name, broker"),
        ("[node]\nname = 'a'", "no key 'node'"),
        ("config = 'other.toml'", "no key 'config'"),
        ("name = ['a', 'b']", "name must be one text"),
        ("broker = [['a']]", "broker must be one text"),
        ("log-level = 'info'\nlog_level = 'error'", "twice"),
        ("name = a", "line 1"),
        ("k = " + "[" * 100_000, "cannot use the settings"),
        ("#" * 1_000_001, "up to 1 MB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_of_settings_is_refused_with_the_cause(tmp_path, toml, cause):
    with pytest.raises(InputError, match=cause):
        options_of(tmp_path, toml)


def test_a_name_in_a_log_stays_text():
    name = "é\n2027 forged\x1b[2J\u202e%s"
    record = logging.makeLogRecord({"msg": "%s left", "args": (name,), "levelno": logging.INFO})
    assert TextLines().format(record).endswith(r" é\n2027 forged\x1b[2J\u202e%s left")
    line = JsonLines().format(record)
    assert line.isprintable()
    assert json.loads(line)["message"] == f"{name} left"


async def test_gossip_of_another_version_is_reported_once(mosquitto, caplog):
    async with running_node("h", mosquitto.url, ANN) as node, Client(mosquitto.url) as other:
        for count in 1, 2:
            other.connection.send("h", b"\xff from a later release")
            await eventually(lambda count=count: node.driver.dropped["other version"] == count)
            seen_in = node.host.round
            await eventually(lambda seen_in=seen_in: node.host.round > seen_in + 1)
    assert sum("another version" in message for message in caplog.messages) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGTERM to catch")
async def test_a_real_node_is_monitored_and_leaves_politely(mosquitto, start_command, tmp_path):
    (table := tmp_path / "ratings.csv").write_text("user,item,rating\nbob,a,5\ncat,b,4\n")
    port, config = free_port(), tmp_path / "node.toml"
    config.write_text(f"ratings = '{table}'\nname = 'real'\nmonitor = {port}\nlog-format = 'json'")

    def get(path):
        with urlopen(f"http://127.0.0.1:{port}{path}") as response:
            return response.read().decode()

    # It would never notice a silent departure, so only a goodbye can empty its list.
    async with running_node("watcher", mosquitto.url, ANN, drop_after=1000) as watcher:
        process = start_command("node", "--config", config, "--broker", mosquitto.url)
        await eventually(lambda: watcher.host.neighborhood("ann").neighbor_count == 2)
        health = json.loads(await asyncio.to_thread(get, "/health"))
        families = text_string_to_metric_families(await asyncio.to_thread(get, "/metrics"))
        metrics = {sample.name: sample.value for family in families for sample in family.samples}
        process.terminate()
        _, log = await asyncio.to_thread(process.communicate)
        await eventually(lambda: watcher.host.neighborhood("ann").neighbor_count == 0)
    assert (health["healthy"], health["host"], health["peers"]) == (True, "real", 2)
    assert (metrics["gossipknn_peers"], metrics["gossipknn_connected"]) == (2, 1)
    assert metrics["gossipknn_resting"] == 0
    assert metrics["gossipknn_sent_bytes_total"] > 0
    assert process.returncode == 0
    assert [json.loads(line)["message"] for line in log.splitlines()][-1] == "real has left"
