"""A host's memory and the broker's traffic, for peers with about 40 ratings over 20,000 items."""

import psutil

from gossipknn.core.settings import Settings
from gossipknn.data.generate import generate
from gossipknn.node.launching.launch import launch
from gossipknn.transport.loop import run
from simulator.benchmarks.running import print_row

NETWORKS = ((2_000, 2), (12_000, 2), (12_000, 8))  # Peers and hosts.
CALM_ROUNDS = 5


async def measure(peers: int, hosts: int) -> None:
    async with launch(generate(peers, 20_000, 40), Settings(k=30), processes=hosts) as launched:
        await launched.settle()
        settled = launched.rounds[-1]
        for _ in range(CALM_ROUNDS):
            last = await launched.step()
        largest = max(child.memory_info().rss for child in psutil.Process().children(True))
        print_row(
            f"{peers:,}",
            f"{peers // hosts:,}",
            f"{largest / 1e6:.0f} MB",
            f"{settled.bytes / 1e3:.1f} kB",
            f"{(last.bytes - settled.bytes) / CALM_ROUNDS:.0f} B",
        )


if __name__ == "__main__":
    print(
        "| Peers | On each host | A host's memory | Sent by a peer until settled | Then, a round |"
    )
    print("|--:|--:|--:|--:|--:|")
    for network in NETWORKS:
        run(measure(*network))
