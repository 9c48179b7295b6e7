"""Sealed networks, and brokers for them that are set up from the deployment's own templates."""

import asyncio
import getpass

from conftest import GOSSIPKNN, PATIENCE_S, BrokerProgram, call_command, eventually, system_program

from deploy.rehearsal.loopback import broker_config, nats_configs
from gossipknn.broker.folder import NetworkFolder
from gossipknn.broker.register import Register
from gossipknn.broker.server import free_port
from gossipknn.transport.access import LOOPBACK
from gossipknn.transport.connection import Connection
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
    done = call_command("revoke", folder.path, *names)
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


class Listener:
    """A bare connection, and all that it has been handed."""

    def __init__(self, access, name=None, patient=False):
        self.heard, self.notes, self.gone = [], [], []
        name = name or access.name
        self.connection = Connection(access, name, self._hear, patient)
        self.connection.notes.on_note = lambda note: self.notes.append((note.sender, note.body))
        self.connection.on_roster.append(self.gone.extend)
        self.dropped = self.connection.dropped

    async def __aenter__(self):
        await self.connection.listen([self.connection.name, "all", "meet-3"], "talk")
        await self.connection.notes.follow()
        await self.connection.__aenter__()
        await self.connection.caught_up()
        return self

    async def __aexit__(self, *_):
        await self.connection.__aexit__()

    async def tell(self, other, payload, recipient=None):
        self.connection.send(recipient or other.connection.name, payload)
        await eventually(lambda: (self.connection.name, payload) in other.heard)

    async def leave(self, body, keep_s=3_600):
        self.connection.notes.leave(body, keep_s)
        await asyncio.wait_for(self.connection.notes.confirmed(), PATIENCE_S)

    def _hear(self, packet):
        self.heard.append((packet.sender, packet.payload))
