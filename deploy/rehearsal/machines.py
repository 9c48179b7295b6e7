"""Machines on a bridge, each with its own network, processes, folders and sshd."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import NoReturn

from gossipknn.errors import InputError, NetworkError

SCRATCH = Path("/run/rehearsal")  # In memory, and seen only inside.
SSH_CONFIG = SCRATCH / "ssh_config"
PACKAGES = {
    "ip": "iproute2",
    "nft": "nftables",
    "sshd": "openssh-server",
    "sudo": "sudo",
    "supervisord": "supervisor",
    "systemd-analyze": "systemd",
    "mosquitto": "mosquitto",
    "nats-server": "nats-server",
}
BOOT_WAIT_S = 60

_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# When the first process of these ends, however it ends, all that was started in them goes too.
_UNSHARE = "unshare", "--mount", "--pid", "--uts", "--fork", "--kill-child", "--mount-proc"
_SUBNET = "192.0.2"  # Set aside for examples, and here with no route out.


def check_requirements() -> None:
    if sys.platform != "linux" or os.geteuid():
        raise InputError("the rehearsal makes namespaces: run it as root, on Linux")
    if missing := [PACKAGES[one] for one in PACKAGES if not shutil.which(one, path=_SYSTEM_PATH)]:
        raise InputError(f"the rehearsal needs more packages: apt install {' '.join(missing)}")


def is_isolated() -> bool:
    return os.getpid() == 1 and [name for _, name in socket.if_nameindex()] == ["lo"]


def run_isolated() -> NoReturn:
    """Run this program again, in namespaces of its own."""
    environment = {"UV_OFFLINE": "1", "PATH": f"{os.environ['PATH']}:{_SYSTEM_PATH}"}
    command = [*_UNSHARE, "--net", sys.executable, *sys.orig_argv[1:]]
    os.execvpe(command[0], command, os.environ | environment)


class Machines:
    def __init__(self, names: list[str]) -> None:
        self.addresses = {name: f"{_SUBNET}.{number}" for number, name in enumerate(names, 1)}
        _run("mount -t tmpfs -o mode=755 tmpfs /run")
        SCRATCH.mkdir()
        _run("ip link set lo up", "ip link add switch type bridge")
        _run(f"ip address add {_SUBNET}.254/24 dev switch", "ip link set switch up")
        subprocess.run(
            ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", SCRATCH / "key"], check=True
        )
        SSH_CONFIG.write_text(
            f"Host *\nUser rehearser\nIdentityFile {SCRATCH}/key\nLogLevel ERROR\n"
            f"UserKnownHostsFile {SCRATCH}/known_hosts\nStrictHostKeyChecking accept-new\n"
        )
        self._processes = {name: self._boot(name) for name in names}
        for name in names:
            self._await_sshd(name)

    def run(self, name: str, command: str, given: str = "") -> str:
        ssh = ["ssh", "-F", str(SSH_CONFIG), self.addresses[name], command]
        done = subprocess.run(ssh, input=given, capture_output=True, text=True)
        if done.returncode:
            raise NetworkError(f"`{command}` failed on {name}:\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr

    def cut_off(self, name: str) -> None:
        """Drop all of its packets, both ways, with no word to either side."""
        chains = (
            f"chain {hook} {{ type filter hook {hook} priority 0; {side} eth0 drop; }};"
            for hook, side in (("input", "iifname"), ("output", "oifname"))
        )
        _run(f"ip netns exec {name} nft table inet partition {{ {' '.join(chains)} }}")

    def heal(self, name: str) -> None:
        _run(f"ip netns exec {name} nft delete table inet partition")

    def lose(self, name: str) -> None:
        """As in a power cut: no connection is closed."""
        _run(f"ip link delete {name}")
        self._processes[name].kill()

    def logs(self) -> str:
        files = sorted(SCRATCH.glob("*/var/log/supervisor/gossipknn-*stdout*"))
        return "\n".join(f"== {file}\n{file.read_text()[-2_000:]}" for file in files)

    def _boot(self, name: str) -> subprocess.Popen[bytes]:
        _run(
            f"ip netns add {name}",
            f"ip link add {name} up master switch type veth peer name eth0 netns {name}",
            f"ip -n {name} address add {self.addresses[name]}/24 dev eth0",
            f"ip -n {name} link set eth0 up",
            f"ip -n {name} link set lo up",
        )
        boot = Path(__file__).with_name("boot.sh")
        public_key = (SCRATCH / "key.pub").read_text().strip()
        return subprocess.Popen(
            ["ip", "netns", "exec", name, *_UNSHARE, boot, name, SCRATCH / name, public_key],
            env={"PATH": _SYSTEM_PATH},
            cwd="/",
        )

    def _await_sshd(self, name: str) -> None:
        deadline = time.monotonic() + BOOT_WAIT_S
        while True:
            try:
                self.run(name, "true")
                return
            except NetworkError:
                if time.monotonic() > deadline or self._processes[name].poll() is not None:
                    raise
                time.sleep(0.2)


def _run(*commands: str) -> None:
    for command in commands:
        subprocess.run(command.split(), check=True)
