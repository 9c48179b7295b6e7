"""Real brokers and real processes for the tests, all on loopback."""

import asyncio
import shutil
import socket
import subprocess
import sys
import time
from contextlib import asynccontextmanager

import pytest

from gossipknn.broker.server import free_port
from gossipknn.core.settings import Settings
from gossipknn.node.node import Node
from gossipknn.transport.access import Access

GOSSIPKNN = [sys.executable, "-m", "gossipknn"]
PATIENCE_S = 120  # Only so that a fault ends in a failure rather than a hang.


def run_command(*arguments, **options):
    command = [*GOSSIPKNN, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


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
async def running_node(name, broker, ratings, catalog=None, **settings):
    """A node in this process. `broker` is a URL or an Access."""
    access = Access((broker,)) if isinstance(broker, str) else broker
    node = Node(name, access, Settings(**settings), catalog)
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
