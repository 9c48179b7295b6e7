"""`gossipknn status`."""

from typing import TYPE_CHECKING, Annotated

import typer

from gossipknn.cli import options, reaching
from gossipknn.cli.configuring import Config
from gossipknn.cli.output import print_json, print_table, say
from gossipknn.cli.queries import ask_network

if TYPE_CHECKING:
    from gossipknn.admin.overview import Overview

Sample = Annotated[
    int, typer.Option(min=0, max=10_000, help="Peers to estimate recall from; 0 for no estimate.")
]


def status(
    brokers: reaching.Brokers = None,
    network: reaching.Network = None,
    sample: Sample = 200,
    json: options.Json = False,
    config: Config = None,
) -> None:
    """The hosts, peers, traffic and estimated recall of a running network."""
    from msgspec import to_builtins

    from gossipknn.admin.overview import overview

    found = ask_network(brokers, network, lambda client: overview(client, sample))
    print_json(to_builtins(found)) if json else _print(found)


def _print(found: "Overview") -> None:
    from rich.filesize import decimal

    headers = ["Host", ">Peers", ">Settled", ">Round", ">Sent", ">Received", ">Dropped", "Version"]
    rows = [
        (
            host.host,
            f"{host.peers:,}",
            f"{host.settled:,}",
            f"{host.round:,}",
            decimal(host.counts.get("bytes_sent", 0)),
            decimal(host.counts.get("bytes_received", 0)),
            f"{sum(host.dropped.values()):,}",
            host.version,
        )
        for host in found.hosts
    ]
    print_table(headers, rows)
    say(f"\nHosts    {len(found.hosts):,}")
    if found.silent_hosts:
        say(f"Silent   {', '.join(found.silent_hosts)}: their peers are counted as gone")
    say(f"Peers    {found.peers:,}, of which {found.settled:.0%} have settled")
    packets, size = found.traffic["packets_sent"], decimal(found.traffic["bytes_sent"])
    say(f"Traffic  {size} sent in {packets:,} packets")
    drops = ", ".join(f"{count:,} {reason}" for reason, count in found.dropped.items())
    say(f"Dropped  {drops or 'nothing'}")
    if found.recall is None:
        say(f"Recall   unknown: {found.why_no_recall}")
    elif found.sampled == found.peers:
        say(f"Recall   {found.recall:.3f}, from every peer")
    else:
        estimate = f"{found.recall:.3f} ± {found.recall_margin:.3f}"
        say(f"Recall   {estimate}, estimated from {found.sampled:,} peers")
