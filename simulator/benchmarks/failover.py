"""How soon recall is back after one node of a three-node NATS cluster is killed.

Six host processes gossip over TLS. Each node is killed in turn, so one of them is the leader.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

from deploy.rehearsal.loopback import nats_configs
from deploy.rehearsal.referee import PAUSE_S, Referee
from gossipknn.broker.folder import NetworkFolder
from gossipknn.broker.register import Register
from gossipknn.broker.server import free_port
from gossipknn.core.settings import Settings
from gossipknn.data.load import load
from gossipknn.node.warming import warm_up
from gossipknn.transport.access import LOOPBACK
from gossipknn.transport.client import Client
from gossipknn.transport.connection import Connection
from gossipknn.transport.invitation import read_invitation
from gossipknn.transport.loop import run
from simulator.benchmarks.running import Processes, system_program

HOSTS = [f"host-{number}" for number in range(6)]
TARGET = 0.95
# Neighbors are given up some rounds after they fall silent, so a good first look proves nothing.
STEADY_S = 10
PATIENCE_S = 180


async def seconds_to_recover(referee: Referee) -> tuple[float, float]:
    """Until the start of a steady stretch at the target, and the recall at the end of that."""
    killed_at, steady_from = time.monotonic(), None
    while (now := time.monotonic()) < killed_at + PATIENCE_S:
        if (recall := await referee.await_recall(TARGET, 0)) < TARGET:
            steady_from = None
        elif now > (steady_from := steady_from or time.monotonic()) + STEADY_S:
            return steady_from - killed_at, recall
        await asyncio.sleep(PAUSE_S)
    return float("inf"), recall


async def measure(source: str, folder: NetworkFolder, processes: Processes) -> None:
    ports, ratings = [free_port() for _ in range(3)], load(source).ratings
    register = Register([f"mqtts://{LOOPBACK}:{port}" for port in ports])
    register.invite(HOSTS)
    register.invite(["operator"], as_operators=True)
    folder.write(register)
    access = read_invitation(folder.invitation("operator"))
    referee, configs = Referee(access, ratings, Settings()), nats_configs(folder, ports)
    warm_up()  # Once, rather than in each host.

    program = system_program("nats-server")
    brokers = {port: processes.start(program, "-c", configs[port]) for port in ports}
    async with Connection(access, "operator", lambda _: None, patient=True) as connection:
        await connection.is_up.wait()
    for shard, host in enumerate(HOSTS):
        options = "--shard", f"{shard}/{len(HOSTS)}", "--broker", folder.invitation(host)
        processes.gossipknn("node", source, *options)
    print(f"Recall before: {await referee.await_recall(0.98, PATIENCE_S):.4f}\n")

    print(f"| Node killed | Hosts that moved | Seconds to {TARGET} | Recall then | Peers lost |")
    print("|---|---|---|---|---|")
    connections = dict.fromkeys(HOSTS, 1)
    for number, port in enumerate(ports, 1):
        brokers[port].kill()
        seconds, recall = await seconds_to_recover(referee)
        async with Client(access) as client:
            hosts = await client.hosts()
        before, connections = connections, {one.host: one.counts["connections"] for one in hosts}
        moved = sum(count != before.get(host) for host, count in connections.items())
        lost = len(ratings.users) - sum(one.peers for one in hosts)
        print(f"| {number} | {moved} | {seconds:.1f} | {recall:.4f} | {lost} |", flush=True)
        brokers[port] = processes.start(program, "-c", configs[port])
        await asyncio.sleep(STEADY_S / 2)  # For it to catch up with the cluster.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", help="such as the folder of ml-1m")
    source = parser.parse_args().ratings
    with tempfile.TemporaryDirectory() as path, Processes() as processes:
        run(measure(source, NetworkFolder(Path(path)), processes))


if __name__ == "__main__":
    main()
