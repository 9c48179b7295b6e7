"""`gossipknn export`."""

from pathlib import Path
from typing import Annotated

import typer

from gossipknn.cli import options, reaching
from gossipknn.cli.configuring import Config
from gossipknn.cli.destinations import check_outputs
from gossipknn.cli.output import notice, print_json, say
from gossipknn.cli.queries import ask_network
from gossipknn.errors import NetworkError

Partial = Annotated[
    bool, typer.Option("--partial", help="Save it even if some hosts refuse or do not answer.")
]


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
