"""Sealed networks, and brokers for them that are set up from the deployment's own templates."""

import getpass

from conftest import GOSSIPKNN, BrokerProgram, run_command, system_program

from deploy.rehearsal.loopback import broker_config, nats_configs
from gossipknn.broker.folder import NetworkFolder
from gossipknn.broker.register import Register
from gossipknn.broker.server import free_port
from gossipknn.transport.access import LOOPBACK
from gossipknn.transport.invitation import read_invitation


def new_network(path, members, ports, operators=(), scheme="mqtts", **terms):
    """With the scheme mqtt it is for any broker with no logins, such as the `mosquitto` fixture."""
    urls = [f"{scheme}://{LOOPBACK}:{port}" for port in ports]
    folder, register = NetworkFolder(path), Register(urls, hosted=scheme == "mqtt", **terms)
    register.invite(members)
    register.invite(operators, as_operators=True)
    folder.write(register)
    return folder


def access_of(folder, name):
    return read_invitation(folder.invitation(name))


def revoke(folder, *names):
    done = run_command("revoke", folder.path, *names)
    assert done.returncode == 0, done.stderr


def embedded(folder, port):
    return BrokerProgram([*GOSSIPKNN, "broker", folder.for_broker.path, "--listen", LOOPBACK], port)


def mosquitto(folder, port, listener_options=""):
    config = broker_config("mosquitto", folder, port)
    # Started by root, it would change to a user that cannot read the keys.
    config.write_text(f"{config.read_text()}{listener_options}\nuser {getpass.getuser()}\n")
    return BrokerProgram([system_program("mosquitto"), "-c", config], port)


def websockets(folder, port):
    """For a network with the scheme wss."""
    # Mosquitto will not start with websockets alone.
    return mosquitto(folder, port, f"protocol websockets\nlistener {free_port()} {LOOPBACK}")


def nats(folder, port):
    return nats_cluster(folder, [port])[0]


def nats_cluster(folder, ports):
    program, configs = system_program("nats-server"), nats_configs(folder, ports)
    return [BrokerProgram([program, "-c", configs[port]], port) for port in ports]
