"""The processes that a benchmark starts, all on loopback and all ended with it."""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psutil

from gossipknn.network.access import LOOPBACK
from gossipknn.network.broker import free_port

GOSSIPKNN = (sys.executable, "-m", "gossipknn")


def system_program(name: str) -> str:
    return shutil.which(name) or f"/usr/sbin/{name}"


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


class Processes(ExitStack):
    def start(self, *command: object, **options: Any) -> Any:
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        process = self.enter_context(psutil.Popen([*map(str, command)], **quiet | options))
        self.callback(lambda: process.poll() is not None or process.kill())
        return process

    def gossipknn(self, *arguments: object, **options: Any) -> Any:
        return self.start(*GOSSIPKNN, *arguments, **options)

    def folder(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory()))

    def mosquitto(self, port: int = 0) -> tuple[Any, int]:
        """The process and its port, once it listens."""
        port, config = port or free_port(), self.folder() / "mosquitto.conf"
        config.write_text(f"listener {port} {LOOPBACK}\nallow_anonymous true\nset_tcp_nodelay true")
        process = self.start(system_program("mosquitto"), "-c", config)
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex((LOOPBACK, port)) == 0:
                    return process, port
            time.sleep(0.02)
        raise RuntimeError("mosquitto did not start")
