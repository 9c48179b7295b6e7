"""Real brokers and real processes for the tests, all on loopback."""

import asyncio
import gc
import io
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, redirect_stderr, redirect_stdout
from unittest import mock

import pytest

from gossipknn.broker.server import free_port
from gossipknn.cli import app
from gossipknn.core.settings import Settings
from gossipknn.node.joining import RIVAL_WAIT_S
from gossipknn.node.node import Node
from gossipknn.transport.access import Access

GOSSIPKNN = [sys.executable, "-m", "gossipknn"]
PATIENCE_S = 120  # Only so that a fault ends in a failure rather than a hang.


# These libraries' idle threads spin, on cores that other tests need. Workers inherit the setting.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would search all the libraries that the tests import.


def run_command(*arguments, **options):
    command = [*GOSSIPKNN, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def call_command(*arguments):
    """As `run_command`, but in this process, which has loaded the libraries already."""
    words, interval = ["gossipknn", *map(str, arguments)], sys.getswitchinterval()
    with (
        mock.patch.object(sys, "argv", words),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
        pytest.raises(SystemExit) as ended,
    ):
        _outside_any_loop(app.main)
    sys.setswitchinterval(interval)
    return subprocess.CompletedProcess(words, ended.value.code, out.getvalue(), err.getvalue())


def _outside_any_loop(function):
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return function()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


def system_program(name):
    if path := shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/local/sbin"):
        return path
    return pytest.skip(f"{name} is not installed")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return result


async def eventually(condition):
    """`condition` may be a plain function or an async one."""
    async with asyncio.timeout(PATIENCE_S):
        while True:
            result = condition()
            if result := (await result if asyncio.iscoroutine(result) else result):
                return result
            await asyncio.sleep(0.05)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class BrokerProgram:
    def __init__(self, command, port):
        self.command, self.port, self.url = command, port, f"mqtt://127.0.0.1:{port}"

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(self.command, **quiet)
        wait_until(lambda: is_listening(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


@pytest.fixture(autouse=True)
def _own_state_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def patient_askers(monkeypatch):
    """For a host that works hard for its answers, in the asker's process on a busy machine."""
    for module in "transport.client", "admin.finding":
        monkeypatch.setattr(f"gossipknn.{module}.ANSWER_WAIT_S", PATIENCE_S)


@pytest.fixture
def broker():
    """The embedded broker, as `gossipknn broker` runs it."""
    port = free_port()
    with BrokerProgram([*GOSSIPKNN, "broker", "--port", str(port)], port) as running:
        yield running


@pytest.fixture
def mosquitto(tmp_path):
    port, config = free_port(), tmp_path / "mosquitto.conf"
    config.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n")
    with BrokerProgram([system_program("mosquitto"), "-c", config], port) as running:
        yield running


@pytest.fixture
def start_command():
    """Starts `gossipknn ...` in the background, and ends it after the test."""
    started = []

    def start(*arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        started.append(subprocess.Popen([*GOSSIPKNN, *map(str, arguments)], **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@asynccontextmanager
async def running_node(name, broker, ratings, catalog=None, rival_wait_s=RIVAL_WAIT_S, **settings):
    """A node in this process. `broker` is a URL or an Access."""
    access = Access((broker,)) if isinstance(broker, str) else broker
    node = Node(name, access, Settings(**settings), catalog, rival_wait_s=rival_wait_s)
    await node.put(ratings)
    running = asyncio.create_task(node.run())
    try:
        await eventually(lambda: node.has_joined.is_set() or running.done())
        if running.done():
            running.result()
        yield node
    finally:
        node.stop()
        await running
