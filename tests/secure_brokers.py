"""Brokers with TLS, logins and the access list, set up from the deployment's own templates."""

import getpass
from pathlib import Path

from conftest import GOSSIPKNN, BrokerProgram, system_program
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from gossipknn.network.broker import LOOPBACK, free_port
from gossipknn.network.roster import NetworkFolder, Roster

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parents[1] / "deploy" / "templates"),
    undefined=StrictUndefined,
    keep_trailing_newline=True,
)


def new_network(path, members, ports, operators=()):
    folder, roster = NetworkFolder(path), Roster([f"mqtts://{LOOPBACK}:{port}" for port in ports])
    roster.invite(members)
    roster.invite(operators, as_operators=True)
    folder.write(roster)
    return folder


def embedded(folder, port):
    return BrokerProgram([*GOSSIPKNN, "broker", folder.path, "--listen", LOOPBACK], port)


def mosquitto(folder, port, listener_options=""):
    config = _config("mosquitto", folder, port)
    # Started by root, it would change to a user that cannot read the keys.
    config.write_text(f"{config.read_text()}{listener_options}\nuser {getpass.getuser()}\n")
    return BrokerProgram([system_program("mosquitto"), "-c", config], port)


def nats(folder, port, route_port=None, route_ports=()):
    config = _config(
        "nats",
        folder,
        port,
        name=f"nats-{port}",
        store=folder.path / f"store-{port}",
        route_port=route_port,
        routes=[f"nats://{LOOPBACK}:{other}" for other in route_ports],
    )
    return BrokerProgram([system_program("nats-server"), "-c", config], port)


def nats_cluster(folder, ports):
    route_ports = [free_port() for _ in ports]
    return [nats(folder, *pair, route_ports) for pair in zip(ports, route_ports, strict=True)]


def _config(kind, folder, port, **values):
    path, template = folder.path / f"{kind}-{port}.conf", TEMPLATES.get_template(f"{kind}.conf.j2")
    path.write_text(template.render(folder=folder.path, port=port, interface=LOOPBACK, **values))
    return path
