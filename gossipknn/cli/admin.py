"""`gossipknn status`, `export`, `gateway` and `apply`: the commands of a network's operator."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gossipknn.cli import logs, options, reaching
from gossipknn.cli.configuring import Config
from gossipknn.cli.destinations import check_outputs
from gossipknn.cli.output import notice, print_json, print_table, say
from gossipknn.cli.queries import ask_network
from gossipknn.errors import NetworkError

if TYPE_CHECKING:
    from gossipknn.admin.overview import Overview

Sample = Annotated[
    int, typer.Option(min=0, max=10_000, help="Peers to estimate recall from; 0 for no estimate.")
]
Partial = Annotated[
    bool, typer.Option("--partial", help="Save it even if some hosts refuse or do not answer.")
]
Listen = Annotated[
    str,
    typer.Option(
        "--listen", "--port", metavar="[HOST:]PORT", help="On loopback unless a host is given."
    ),
]
TokenFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Holds the token that clients must send; or set GOSSIPKNN_TOKEN."
    ),
]
Cache = Annotated[
    int,
    typer.Option(
        min=0,
        max=86_400,
        metavar="SECONDS",
        help="The longest that an unchanged user's films are reused.",
    ),
]
New = Annotated[str, typer.Argument(metavar="NEW", help="The new table: a file, folder or zip.")]
To = Annotated[Path, typer.Option(metavar="FILE", help="The table that the running nodes read.")]
AllowShrink = Annotated[
    bool, typer.Option("--allow-shrink", help="It may lack over a tenth of the users or ratings.")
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
    print_json(to_builtins(found)) if json else _print_overview(found)


def _print_overview(found: "Overview") -> None:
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
    if behind := [f"{host.host} by {host.behind_s:.0f} s" for host in found.hosts if host.behind_s]:
        say(f"Behind   {', '.join(behind)}: a link or a machine is slow, so rounds take longer")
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


def export(
    out: Annotated[Path, typer.Option(help="Where to save it: .csv, .parquet, .npz or .graphml.")],
    brokers: reaching.Brokers = None,
    network: reaching.Network = None,
    partial: Partial = False,
    json: options.Json = False,
    config: Config = None,
) -> None:
    """Save the graph that a running network holds now."""
    from gossipknn.admin import exporting
    from gossipknn.graph.graph import check_destination

    check_destination(out)
    check_outputs([out])
    graph, hosts, missing = ask_network(brokers, network, exporting.export)
    reasons = "; ".join(missing.values())
    if missing and not (partial and hosts):
        raise NetworkError(
            f"nothing was saved, as the graph would lack whole hosts: {reasons}. Try again, or"
            " pass --partial to save the rest"
        )
    if missing:
        notice(f"the graph is partial: {reasons}")
    graph.save(out)
    if json:
        sizes = {"peers": len(graph), "edges": graph.edge_count, "k": graph.k}
        print_json({**sizes, "hosts": hosts, "missing": missing, "out": str(out)})
    else:
        say(f"Saved {graph.edge_count:,} edges among {len(graph):,} peers: {out}")


def gateway(
    brokers: reaching.Brokers = None,
    network: reaching.Network = None,
    listen: Listen = "8080",
    token_file: TokenFile = None,
    cache: Cache = 120,
    log_format: logs.LogFormat = logs.Format.TEXT,
    log_level: logs.LogLevel = logs.Level.INFO,
    config: Config = None,
) -> None:
    """Serve films and neighbors to a web back end, as a read-only JSON API."""
    import asyncio

    from gossipknn.admin.gateway import gateway
    from gossipknn.data.files import small_text_in
    from gossipknn.transport.http import Address
    from gossipknn.transport.loop import run, until_interrupted

    async def serve() -> None:
        token = os.environ.get("GOSSIPKNN_TOKEN") or None
        if token_file:
            token = small_text_in(token_file).strip()
        access, address = reaching.access_from(brokers, network), Address.parse(listen)
        async with gateway(access, address, token, cache) as url:
            logging.getLogger(__name__).info(
                "serving at %s, as %s/openapi.yaml describes", url, url
            )
            await asyncio.Event().wait()

    with logs.logged(log_format, log_level):
        run(until_interrupted(serve()))


def apply(
    new: New,
    to: To,
    allow_shrink: AllowShrink = False,
    columns: options.Columns = None,
    json: options.Json = False,
) -> None:
    """Check a new rating table, and swap it in while the nodes go on answering."""
    from gossipknn.node.table import applying as table

    changes, notices = table.apply(new, to, columns, allow_shrink=allow_shrink)
    for text in notices:
        notice(text)
    if json:
        print_json({what: len(users) for what, users in changes._asdict().items()})
    else:
        say(f"Replaced {to} ({changes}). Nodes that read it take it up within seconds.")
