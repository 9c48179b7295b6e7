"""Brokers with TLS, logins and the access list, set up from the deployment's own templates."""

import getpass

from conftest import GOSSIPKNN, BrokerProgram, system_program

from deploy.rehearsal.loopback import broker_config, nats_configs
from gossipknn.broker.roster import NetworkFolder, Roster
from gossipknn.transport.access import LOOPBACK


def new_network(path, members, ports, operators=()):
    folder, roster = NetworkFolder(path), Roster([f"mqtts://{LOOPBACK}:{port}" for port in ports])
    roster.invite(members)
    roster.invite(operators, as_operators=True)
    folder.write(roster)
    return folder


def embedded(folder, port):
    return BrokerProgram([*GOSSIPKNN, "broker", folder.path, "--listen", LOOPBACK], port)


def mosquitto(folder, port, listener_options=""):
    config = broker_config("mosquitto", folder, port)
    # Started by root, it would change to a user that cannot read the keys.
    config.write_text(f"{config.read_text()}{listener_options}\nuser {getpass.getuser()}\n")
    return BrokerProgram([system_program("mosquitto"), "-c", config], port)


def nats(folder, port):
    return nats_cluster(folder, [port])[0]


def nats_cluster(folder, ports):
    program, configs = system_program("nats-server"), nats_configs(folder, ports)
    return [BrokerProgram([program, "-c", configs[port]], port) for port in ports]
