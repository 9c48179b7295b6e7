"""The one file that describes a deployment."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import SplitResult, urlsplit

import msgspec
from msgspec import Meta

from gossipknn.core.addresses import DEFAULT_NETWORK, is_host_name
from gossipknn.data.files import small_text_in
from gossipknn.errors import InputError
from gossipknn.transport.access import Endpoint

MAX_HOSTS_PER_MACHINE = 256
NATS_CLUSTER_SIZE = 3  # The fewest that can lose one and still have a majority.

Hosts = Annotated[int, Meta(ge=0, le=MAX_HOSTS_PER_MACHINE)]
Port = Annotated[int, Meta(ge=1024, le=65_000)]  # Nothing here runs as root.

# These end up in commands and in configuration files, so nothing else gets through.
_ADDRESS = re.compile(r"[A-Za-z0-9:][A-Za-z0-9._:-]*")
_MACHINE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")


class Machine(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    ssh: str  # [USER@]HOST[:PORT]
    address: str = ""  # Where the other machines reach it, if not at its SSH host.
    hosts: Hosts | None = None
    operator: bool = False  # It gets the login that may query every peer.

    @property
    def login(self) -> SplitResult:
        return urlsplit(f"//{self.ssh}")

    @property
    def place(self) -> tuple[str | None, int]:
        return self.login.hostname, self.login.port or 22

    @property
    def hostname(self) -> str:
        return self.address or self.login.hostname or ""


class Inventory(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    ratings: str
    columns: str | None = None
    network: str = DEFAULT_NETWORK
    # With fewer than six hosts in all, restarting one takes away too much of the graph.
    hosts_per_machine: Hosts = 2
    broker: Literal["mosquitto", "nats"] | list[str] = "mosquitto"  # Or a given broker's URLs.
    broker_on: list[str] = []
    broker_port: Port = 8883
    broker_ca: str | None = None  # For a given broker that the system does not trust.
    monitor_port: Port | None = None
    ssh_config: str | None = None
    settings: dict[str, int | str] = {}
    machines: dict[str, str | Machine]

    def machine(self, name: str) -> Machine:
        given = self.machines[name]
        return Machine(given) if isinstance(given, str) else given

    def hosts_on(self, machine: str) -> list[str]:
        count = self.machine(machine).hosts
        return [f"{machine}-{n}" for n in range(self.hosts_per_machine if count is None else count)]

    @property
    def hosts(self) -> list[str]:
        return [host for machine in self.machines for host in self.hosts_on(machine)]

    @property
    def broker_machines(self) -> list[str]:
        if isinstance(self.broker, list):
            return []
        return (
            self.broker_on or [*self.machines][: NATS_CLUSTER_SIZE if self.broker == "nats" else 1]
        )

    @property
    def urls(self) -> list[str]:
        if isinstance(self.broker, list):
            return self.broker
        return self.broker_urls("mqtts", self.broker_port)

    def broker_urls(self, scheme: str, port: int) -> list[str]:
        hostnames = (self.machine(name).hostname for name in self.broker_machines)
        return [str(Endpoint(scheme, hostname, port, "", None, None)) for hostname in hostnames]


def read_inventory(path: Path) -> Inventory:
    """Paths in it are taken from its own folder."""
    if not path.exists():
        raise InputError(f"there is no inventory at {path}: copy deploy/example.toml")
    text = small_text_in(path)
    try:
        inventory = msgspec.toml.decode(text, type=Inventory)
        _check(inventory)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"cannot use {path}: {error}") from None
    for field in "ratings", "broker_ca", "ssh_config":
        if given := getattr(inventory, field):
            if (found := path.parent / Path(given).expanduser()).exists():
                setattr(inventory, field, str(found))
            elif field != "ratings":  # Which may be a data set's name.
                raise InputError(f"cannot use {path}: its {field}, {found}, is not there")
    return inventory


def _check(inventory: Inventory) -> None:
    machines = {name: inventory.machine(name) for name in inventory.machines}
    for name, machine in machines.items():
        if not _MACHINE_NAME.fullmatch(name) or not is_host_name(f"{name}-0"):
            raise InputError(f"{name!r} cannot name a machine: use up to 40 of a-z, 0-9, - and _")
        hostnames = machine.hostname, machine.login.hostname or ""
        if machine.login.netloc != machine.ssh or not all(map(_ADDRESS.fullmatch, hostnames)):
            raise InputError(f"{name} has no usable address: write [USER@]HOST[:PORT]")
    places = Counter(machine.place for machine in machines.values())
    for (hostname, _), count in places.items():
        if count > 1:
            raise InputError(f"{hostname} is listed twice: list it once, with more hosts")
    if not inventory.hosts:
        raise InputError("it has no hosts: list a machine under [machines]")
    brokers = inventory.broker_machines
    if unknown := [name for name in brokers if name not in machines]:
        raise InputError(f"broker_on names {unknown[0]!r}, which is not under [machines]")
    if inventory.broker == "mosquitto" and len(brokers) > 1:
        raise InputError('Mosquitto runs on one machine: for a cluster, set broker = "nats"')
    if inventory.broker == "nats" and len(set(brokers)) < NATS_CLUSTER_SIZE:
        raise InputError(f"a NATS cluster needs {NATS_CLUSTER_SIZE} machines or more")
    if not inventory.urls:
        raise InputError('broker is empty: give "mosquitto", "nats" or a list of URLs')
