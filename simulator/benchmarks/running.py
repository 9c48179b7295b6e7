"""The processes that a benchmark starts, all on loopback and all ended with it."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self, TypeVar
from unittest.mock import patch

import psutil

from gossipknn.broker.server import free_port
from gossipknn.transport.access import LOOPBACK
from simulator.benchmarks.vectors import process_with

Found = TypeVar("Found")

GOSSIPKNN = (sys.executable, "-m", "gossipknn")
PATIENCE_S = 300  # Kernels may have to be compiled.


def system_program(name: str) -> str:
    return shutil.which(name) or f"/usr/sbin/{name}"


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def cost_text(seconds: float, peak: "PeakMemory | None" = None) -> str:
    duration = f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"
    return f"{duration}, {peak.gigabytes:.1f} GB" if peak else duration


def wait_for(find: Callable[[], Found | None]) -> Found:
    """Call it until it gives something. A server that does not answer yet is no error."""
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := find():
                return found
        time.sleep(0.05)
    raise TimeoutError("what was awaited never happened")


def in_a_new_process(work: Callable[..., Found], *arguments: object) -> Found:
    """So that its peak memory is its own."""
    with process_with({}) as process:
        return process.submit(work, *arguments).result()


class PeakMemory:
    """The most that a process and all its descendants have been seen to hold at once."""

    def __init__(self, process: Any) -> None:
        self.gigabytes, self._process, self._is_over = 0.0, process, threading.Event()

    def __enter__(self) -> Self:
        self._look()
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()

    def _watch(self) -> None:
        while not self._is_over.wait(0.1):
            self._look()

    def _look(self) -> None:
        with suppress(psutil.Error):
            family = self._process, *self._process.children(recursive=True)
            held = sum(member.memory_info().rss for member in family)
            self.gigabytes = max(self.gigabytes, held / 1e9)


class Processes(ExitStack):
    def __enter__(self) -> Self:
        """Nodes store lists and rosters, which must not reach the user's own state folder."""
        self.enter_context(patch.dict(os.environ, XDG_STATE_HOME=str(self.folder())))
        return self

    def start(self, *command: object, **options: Any) -> Any:
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        process = self.enter_context(psutil.Popen([*map(str, command)], **quiet | options))
        self.callback(lambda: process.poll() is not None or process.kill())
        return process

    def gossipknn(self, *arguments: object, **options: Any) -> Any:
        return self.start(*GOSSIPKNN, *arguments, **options)

    def folder(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory()))

    def mosquitto(self, port: int = 0, options: str = "") -> tuple[Any, int]:
        """The process and its port, once it listens."""
        port, config = port or free_port(), self.folder() / "mosquitto.conf"
        usual = f"listener {port} {LOOPBACK}\nallow_anonymous true\nset_tcp_nodelay true"
        config.write_text(f"{usual}\n{options}\n")
        process = self.start(system_program("mosquitto"), "-c", config)
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex((LOOPBACK, port)) == 0:
                    return process, port
            time.sleep(0.02)
        raise RuntimeError("mosquitto did not start")
