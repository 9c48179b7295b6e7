"""All that the machines should have, worked out on the operator's machine."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deploy.inventory import Inventory
from deploy.release import Platform, digest_of, libraries, wheel
from deploy.services import DIALECT, PREFIX, SYSTEMD, TEMPLATES, Service, Supervisor
from deploy.shards import shard_files
from gossipknn.broker.folder import NetworkFolder
from gossipknn.core.addresses import is_topic_level
from gossipknn.core.settings import Settings
from gossipknn.core.wire.envelopes import VERSION
from gossipknn.data.dataset import Dataset
from gossipknn.data.load import load
from gossipknn.data.title_files import catalog_text
from gossipknn.data.titles import item_naming
from gossipknn.errors import InputError
from gossipknn.node.table import applying as table

OPERATOR = "operator"
HOST_USER, BROKER_USER = "gossipknn", "gossipknn-broker"
PROGRAMS, SECRETS = "/opt/gossipknn", "/etc/gossipknn"
SHARDS, CACHE = "/var/lib/gossipknn", "/var/cache/gossipknn"
STATE = f"{CACHE}/state"  # It outlasts a release, as hosts keep their lists there over an upgrade.
BROKER_FILES, BROKER_STORE = "/etc/gossipknn-broker", "/var/cache/gossipknn-broker"
BROKER_SERVICE, HOST_SERVICE = f"{PREFIX}broker", f"{PREFIX}host-"
BROKER_PROGRAMS = {"mosquitto": "mosquitto", "nats": "nats-server"}  # Also Debian's packages.
# Ubuntu's AppArmor profile keeps Mosquitto in these folders. systemd shows ours there, and so
# leaves the files of a Mosquitto that the machine has for other purposes alone.
MOSQUITTO_ALIASES = {BROKER_FILES: "/etc/mosquitto", BROKER_STORE: "/var/lib/mosquitto"}
AWAIT_HOSTS = Path(__file__).with_name("await_hosts.py").read_bytes()


@dataclass(frozen=True)
class Release:
    """The wheel, installed for one platform."""

    platform: Platform

    @property
    def libraries(self) -> str:
        return f"{PROGRAMS}/libraries-{libraries(self.platform).stem}"

    @property
    def path(self) -> str:
        return f"{PROGRAMS}/{self._name}"

    @property
    def python(self) -> str:
        return f"{self.path}/bin/python -P"

    @property
    def cache(self) -> str:
        return f"{CACHE}/{self._name}"

    @property
    def environment(self) -> dict[str, str]:
        """Hosts cannot write where the code is, or in a home folder."""
        return {
            "NUMBA_CACHE_DIR": self.cache,
            "PYTHONPYCACHEPREFIX": f"{self.cache}/bytecode",
            "XDG_STATE_HOME": STATE,
        }

    @property
    def _name(self) -> str:
        return f"release-{digest_of(wheel(), AWAIT_HOSTS, self.libraries)}"


class Plan:
    def __init__(self, inventory: Inventory, folder: NetworkFolder, allow_shrink: bool) -> None:
        self.inventory, self.folder = inventory, folder
        # A slip is reported before a long read.
        if not is_topic_level(Settings().changed(inventory.settings).naming):
            raise InputError("the setting naming must be letters, digits, - and _")
        dataset = load(inventory.ratings, inventory.columns)
        self._outline_file = folder.path / "table-outline.npz"
        self._check_whole(dataset, allow_shrink)
        said = dataset.summary, *dataset.notices, _keys_beside_the_broker(inventory)
        self.notices = [text for text in said if text]
        self._outline = table.Outline.of(dataset.ratings)
        self.shards = shard_files(dataset.ratings, inventory.hosts)
        # All of them, since a host recommends films that none of its own users rated.
        self.titles = catalog_text(dataset.catalog).encode()
        self.settings = Settings(naming=item_naming(dataset.catalog)).changed(inventory.settings)

    def write_folder(self, renew_operator: bool) -> bool:
        """Invite each host, and revoke those that are gone.

        Returns whether a broker needs new logins, or a new access list.
        """
        inventory, folder = self.inventory, self.folder
        register = folder.read_or_begin(inventory.urls)
        before = (dict(register.passwords), register.network, register.is_unsealed)
        register.network, register.hosted = inventory.network, not inventory.broker_machines
        register.trusted = Path(inventory.broker_ca).read_text() if inventory.broker_ca else None
        register.settings = self.settings.record()
        kept = {*inventory.hosts} if renew_operator else {*inventory.hosts, OPERATOR}
        register.revoke(register.passwords.keys() - kept)
        register.invite(inventory.hosts)
        register.invite([OPERATOR], as_operators=True)
        folder.write(register)
        np.savez(self._outline_file, **self._outline._asdict())
        return before != (register.passwords, register.network, register.is_unsealed)

    def host_service(self, machine: str, host: str, release: Release) -> Service:
        command = (
            f"{release.python} -m gossipknn node {SHARDS}/{host}"
            f" --broker {invitation_path(host)} --set naming={self.settings.naming}"
        )
        if first_port := self.inventory.monitor_port:
            command += f" --monitor {first_port + self.inventory.hosts_on(machine).index(host)}"
        environment = release.environment | {DIALECT: self.dialect}
        service = Service(
            HOST_SERVICE + host, HOST_USER, command, environment, CACHE, restart_signal="USR1"
        )
        # Without the roster, which a running host gets through the broker.
        invitation = json.loads(self.folder.invitation(host).read_bytes())
        del invitation["keys"]["roster"]
        return service.reading(json.dumps(invitation).encode())

    @property
    def dialect(self) -> str:
        return digest_of(self.inventory.network, str(self.settings.fingerprint), str(VERSION))

    def broker_files(self, machine: str, supervisor: Supervisor = SYSTEMD) -> dict[str, bytes]:
        """By name: those that the broker reads only when it starts."""
        inventory, folder = self.inventory, self.folder
        route_port, aliases = inventory.broker_port + 1, self._broker_aliases(supervisor)
        config = TEMPLATES.get_template(f"{inventory.broker}.conf.j2").render(
            name=machine,
            folder=aliases.get(BROKER_FILES, BROKER_FILES),
            store=aliases.get(BROKER_STORE, BROKER_STORE),
            interface="",
            port=inventory.broker_port,
            route_port=route_port,
            routes=inventory.broker_urls("nats", route_port),
        )
        paths = folder.authority, folder.certificate, folder.key, folder.mosquitto_access_list
        return {"broker.conf": config.encode()} | {path.name: path.read_bytes() for path in paths}

    @property
    def broker_logins(self) -> Path:
        """The file that the broker reads again on SIGHUP."""
        is_nats = self.inventory.broker == "nats"
        return self.folder.nats_authorization if is_nats else self.folder.mosquitto_passwords

    def broker_service(
        self, machine: str, program: str, supervisor: Supervisor = SYSTEMD
    ) -> Service:
        aliases = self._broker_aliases(supervisor)
        command = f"{program} -c {aliases.get(BROKER_FILES, BROKER_FILES)}/broker.conf"
        service = Service(BROKER_SERVICE, BROKER_USER, command, {}, BROKER_STORE, aliases)
        return service.reading(*self.broker_files(machine, supervisor).values())

    def _broker_aliases(self, supervisor: Supervisor) -> dict[str, str]:
        applies = self.inventory.broker == "mosquitto" and supervisor == SYSTEMD
        return MOSQUITTO_ALIASES if applies else {}

    def _check_whole(self, dataset: Dataset, allow_shrink: bool) -> None:
        try:
            if (source := Path(self.inventory.ratings)).exists():
                table.check_ending(table.table_file(source).read_bytes())
            before = None
            if self._outline_file.exists() and not allow_shrink:
                with np.load(self._outline_file) as last:
                    before = table.Outline(**last)
            table.check_table(dataset, before)
        except InputError as error:
            cause = str(error).replace("`gossipknn apply --allow-shrink`", "--allow-shrink")
            raise InputError(f"{self.inventory.ratings} was not deployed: {cause}") from None


def _keys_beside_the_broker(inventory: Inventory) -> str:
    both = [
        name
        for name in inventory.broker_machines
        if inventory.hosts_on(name) or inventory.machine(name).operator
    ]
    if not both:
        return ""
    return (
        f"The broker can read nothing, but root on {', '.join(both)} can read what a member can:"
        " to keep keys off a broker's machine, give it `hosts = 0` and no operator."
    )


def invitation_path(login: str) -> str:
    return f"{SECRETS}/{login}.invitation"
