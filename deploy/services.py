"""Long-lived programs on a machine, under systemd or, where that is not running, supervisord."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from deploy.release import digest_of

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=StrictUndefined,
    keep_trailing_newline=True,
)
PREFIX = "gossipknn-"
# A service carries two digests in its environment, so that the running process itself tells
# whether it is out of date, however the last deployment ended.
VERSION = "DEPLOYED_VERSION"  # Of all that it reads only when it starts.
DIALECT = "DEPLOYED_DIALECT"  # Of what all hosts must agree on.


class Service(NamedTuple):
    name: str
    user: str
    command: str
    environment: dict[str, str]
    writes_in: str
    aliases: Mapping[str, str] = {}  # By folder: another path at which it alone sees that folder.
    restart_signal: str = ""  # That stops it for a restart, if SIGTERM would mean more.

    def reading(self, *files: bytes) -> "Service":
        """The same, with a version that changes when its definition or one of these files does."""
        version = digest_of(SYSTEMD.definition(self), SUPERVISORD.definition(self), *files)
        return self._replace(environment=self.environment | {VERSION: version})


class Supervisor(NamedTuple):
    """A template and a path for a service's definition, and commands. `{0}` is its name."""

    is_in_charge: str
    template: str
    path: str
    start: str  # Or restart, from a changed definition.
    remove: str
    pid: str

    def definition(self, service: Service) -> str:
        return TEMPLATES.get_template(self.template).render(service=service)


SYSTEMD = Supervisor(
    is_in_charge="test -d /run/systemd/system",
    template="systemd.service.j2",
    path="/etc/systemd/system/{0}.service",
    start="systemctl daemon-reload && systemctl enable {0} && systemctl restart {0}",
    remove="systemctl disable --now {0} && rm /etc/systemd/system/{0}.service"
    " && systemctl daemon-reload",
    pid="systemctl show --property MainPID --value {0}",
)
SUPERVISORD = Supervisor(
    is_in_charge="supervisorctl pid",
    template="supervisord.conf.j2",
    path="/etc/supervisor/conf.d/{0}.conf",
    start="supervisorctl update {0} && supervisorctl start {0}",
    remove="supervisorctl stop {0}; rm /etc/supervisor/conf.d/{0}.conf && supervisorctl update {0}",
    pid="supervisorctl pid {0}",
)
