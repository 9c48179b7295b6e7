"""SSH connections to some machines, and running one step on all of them."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from gevent.pool import Pool
from paramiko import SSHException
from pyinfra.api.config import Config
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.inventory import Inventory
from pyinfra.api.operation import OperationMeta, operation
from pyinfra.api.state import State
from pyinfra.context import ctx_host, ctx_state

from deploy import remote
from deploy.inventory import Machine
from gossipknn.cli.output import say
from gossipknn.errors import InputError, NetworkError

MACHINES_AT_ONCE = 20

Answer = TypeVar("Answer")
Subject = TypeVar("Subject")


class Fleet:
    """Machines that cannot be reached are left out, and listed in `unreachable`."""

    def __init__(self, machines: Mapping[str, Machine], ssh_config: str | None) -> None:
        hosts = [(name, _ssh_data(machine, ssh_config)) for name, machine in machines.items()]
        inventory = Inventory((hosts, {}))
        config = Config(FAIL_PERCENT=0)
        self._state = State(inventory, config, check_for_changes=False)
        self._state.is_executing = True  # Steps then run as they are called.
        self._hosts = {host.name: host for host in inventory}
        self.users = self.ask(self._log_in)
        self._hosts = {name: host for name, host in self._hosts.items() if self.users[name]}
        self.unreachable = [name for name in machines if name not in self._hosts]
        self.services: dict[str, remote.Services] = {}
        for name, supervisor in self.ask(lambda _: remote.find_supervisor()).items():
            if not supervisor:
                raise InputError(f"{name} runs neither systemd nor supervisord: start one of them")
            self.services[name] = remote.Services(supervisor)
        self.changed = False

    def ask(self, question: Callable[[str], Answer], in_turn: bool = False) -> dict[str, Answer]:
        """Call a function with each machine's name, while `remote` speaks of that machine."""
        answers, failed = {}, []

        def put_to(name: str) -> None:
            try:
                with ctx_host.use(self._hosts[name]):
                    answers[name] = question(name)
            except (PyinfraError, SSHException, EOFError, OSError):  # pyinfra has said why.
                failed.append(name)

        with ctx_state.use(self._state):
            for names in [[name] for name in self._hosts] if in_turn else [[*self._hosts]]:
                Pool(MACHINES_AT_ONCE).map(put_to, names)
                if failed:
                    raise NetworkError(
                        f"that failed on {', '.join(failed)}: mend it, and try again"
                    )
        return {name: answers[name] for name in self._hosts}

    def run(
        self,
        title: str,
        step: Callable[[Subject], remote.Commands],
        subjects: Mapping[str, Subject],
        *,
        in_turn: bool = False,
        only_looks: bool = False,
    ) -> None:
        """Run a step as a pyinfra operation on each machine, with that machine's subject."""
        if self._hosts:
            say(f"{title}...")
            perform: Callable[..., OperationMeta] = operation()(step)
            results = self.ask(lambda name: perform(subjects[name]), in_turn)
            changed = [name for name, result in results.items() if result.did_change()]
            if changed and not only_looks:
                self.changed = True
                say(f"  changed {', '.join(changed)}")

    def leave_out(self, name: str) -> None:
        self._hosts.pop(name).disconnect()

    def close(self) -> None:
        self.ask(lambda name: self._hosts[name].disconnect())

    def _log_in(self, name: str) -> str:
        """The user's name there, or nothing."""
        host = self._hosts[name]
        host.connect()
        if not host.connected:
            return ""
        self._state.activate_host(host)
        user = remote.output_of("id -un")
        host.data._sudo = user != "root"
        return user


def _ssh_data(machine: Machine, ssh_config: str | None) -> dict[str, object]:
    login = machine.login
    data = {
        "ssh_hostname": login.hostname,
        "ssh_port": login.port,
        "ssh_user": login.username,
        "ssh_config_file": ssh_config,
    }
    return {key: value for key, value in data.items() if value}
