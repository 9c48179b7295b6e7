"""Facts about the machine that pyinfra is working on, and the commands that change it."""

import hashlib
from collections.abc import Generator
from io import BytesIO
from pathlib import Path, PurePosixPath

from pyinfra.api.command import FileUploadCommand, PyinfraCommand, QuoteString, StringCommand
from pyinfra.context import host
from pyinfra.facts.server import Command

from deploy.services import PREFIX, SUPERVISORD, SYSTEMD, VERSION, Service, Supervisor

Commands = Generator[str | PyinfraCommand, None, None]


def output_of(command: str) -> str:
    """Empty if it fails."""
    return host.get_fact(Command, f"({command}) 2>/dev/null || true") or ""


def holds(condition: str) -> bool:
    return bool(output_of(f"{condition} >/dev/null && echo yes"))


def entries_of(folder: str) -> list[str]:
    return output_of(f"find {folder} -mindepth 1 -maxdepth 1").splitlines()


def find_supervisor() -> Supervisor | None:
    return next((one for one in (SYSTEMD, SUPERVISORD) if holds(one.is_in_charge)), None)


def uploaded(content: bytes | Path, command: str) -> Commands:
    """Run a command on an uploaded file, `$upload`, which no other user can read.

    pyinfra's own upload passes through a file that all can read.
    """
    staged = host.get_fact(Command, "mktemp -p /var/tmp", _sudo=False)
    source = BytesIO(content) if isinstance(content, bytes) else str(content)
    yield FileUploadCommand(source, staged, _sudo=False)
    yield f"upload={staged}; trap 'rm -f $upload' EXIT; {command}"


def has_file(path: str, content: bytes, owner: str, mode: int = 0o600) -> bool:
    found = output_of(f"stat -c '%U %a' {path} && sha256sum <{path}").split()[:3]
    return found == [owner, f"{mode:o}", hashlib.sha256(content).hexdigest()]


def file(path: str, content: bytes, owner: str, mode: int = 0o600, then: str = "true") -> Commands:
    """Replace it in one step, and `then` run a command, unless it is right already."""
    if not has_file(path, content, owner, mode):
        install = f"install -m {mode:o} -o {owner} $upload {path}.new && mv {path}.new {path}"
        yield from uploaded(content, f"{install} && {then}")


def keep_only(folder: str, kept: list[str]) -> Commands:
    for path in entries_of(folder):
        if path not in kept:
            yield StringCommand("rm -rf", QuoteString(path))


class Services:
    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor

    def names(self) -> list[str]:
        paths = output_of(f"ls {self.supervisor.path.format(f'{PREFIX}*')}").split()
        return [PurePosixPath(path).stem for path in paths]

    def running_with(self, name: str, variable: str = VERSION) -> str:
        """A variable of the running process. Empty if there is none."""
        environment = f"tr '\\0' '\\n' </proc/$({self.supervisor.pid.format(name)})/environ"
        return output_of(f"{environment} | sed -n 's/^{variable}=//p'")

    def is_current(self, service: Service) -> bool:
        return self.running_with(service.name) == service.environment[VERSION]

    def is_outdated(self, service: Service) -> bool:
        return self.running_with(service.name) not in ("", service.environment[VERSION])

    def start(self, service: Service) -> Commands:
        """Or restart it."""
        path, definition = self.supervisor.path, self.supervisor.definition(service)
        yield from file(path.format(service.name), definition.encode(), "root", 0o644)
        start = self.supervisor.start.format(service.name)
        if service.restart_signal:  # In one command, or the old one would have time to come back.
            start = f"{self.signal(service.name, service.restart_signal)}; {start}"
        yield start

    def signal(self, name: str, signal: str) -> str:
        """A command that sends it a signal, if it is running."""
        pid = self.supervisor.pid.format(name)
        return f'{{ pid=$({pid}); ! [ "$pid" -gt 0 ] 2>/dev/null || kill -{signal} $pid; }}'

    def remove(self, name: str) -> Commands:
        yield self.supervisor.remove.format(name)
