"""`gossipknn status`."""

from typing import TYPE_CHECKING

from gossipknn.cli import options, reaching
from gossipknn.cli.output import print_json, print_table

if TYPE_CHECKING:
    from gossipknn.network.questions import HostStatus


def status(
    brokers: reaching.Brokers = None, network: reaching.Network = None, json: options.Json = False
) -> None:
    """The hosts and peers of a running network."""
    from msgspec import to_builtins

    from gossipknn.network.client import Client
    from gossipknn.network.loop import run

    async def ask() -> "list[HostStatus]":
        async with Client(reaching.access_from(brokers, network)) as client:
            return await client.hosts()

    hosts = run(ask())
    if json:
        print_json({"peers": sum(host.peers for host in hosts), "hosts": to_builtins(hosts)})
    else:
        rows = [(host.host, host.peers, host.settled, host.round) for host in hosts]
        print_table(["Host", ">Peers", ">Settled", ">Round"], rows)
