"""`gossipknn node`."""

from typing import Annotated

import typer

from gossipknn.cli import logs, options, personal, reaching
from gossipknn.cli.configuring import Config
from gossipknn.core.addresses import host_name_for
from gossipknn.errors import InputError

Name = Annotated[
    str | None, typer.Option(help="Unique in the network; as in the invitation unless given.")
]
Shard = Annotated[
    str | None, typer.Option(metavar="I/N", help="Carry one Nth of the table, from 0/N up.")
]
K = Annotated[int | None, typer.Option("--k", help="Neighbors; as the network's unless given.")]
MetricOption = Annotated[
    str | None,
    typer.Option("--metric", metavar="MEASURE", help="As the network's unless given."),
]
Monitor = Annotated[
    str | None,
    typer.Option(
        metavar="[HOST:]PORT",
        help="Serve /metrics and /health, on loopback unless a host is given.",
    ),
]


def node(
    source: options.Source,
    name: Name = None,
    brokers: reaching.Brokers = None,
    network: reaching.Network = None,
    shard: Shard = None,
    k: K = None,
    metric: MetricOption = None,
    columns: options.Columns = None,
    changes: options.Changes = None,
    monitor: Monitor = None,
    log_format: logs.LogFormat = logs.Format.TEXT,
    log_level: logs.LogLevel = logs.Level.INFO,
    config: Config = None,
    catalog_folder: personal.CatalogOption = None,
    web: personal.Web = False,
    port: personal.Port = None,
    data: personal.Data = None,
    private: personal.Private = None,
    yes: personal.Yes = False,
    variety: personal.Variety = None,
    background: personal.UsesBackground = None,
) -> None:
    """Run one long-lived host until Ctrl-C or SIGTERM. It follows changes to its file."""
    from gossipknn.node.sharding import parse_shard
    from gossipknn.transport.loop import run

    with logs.logged(log_format, log_level):
        access = reaching.access_from(brokers, network)
        chosen = options.changes_from(changes, k=k, metric=metric)
        if not (name := name or access.name):
            raise InputError("a node needs a name: pass --name NAME")
        wishes = personal.PersonalOptions(
            catalog_folder, web, port, data, private, yes, variety, background
        )
        if wishes.is_for(source):
            if shard or columns or monitor:
                raise InputError(
                    "--shard, --columns and --monitor are for a table, not for one person's export"
                )
            personal.run_personal_node(source, name, access, chosen, wishes)
            return
        from gossipknn.node.table.following import Follower
        from gossipknn.node.table.serving import serve_table
        from gossipknn.transport.http import Address

        follower = Follower(source, columns, parse_shard(shard or "0/1"))
        address = Address.parse(monitor) if monitor else None
        run(serve_table(follower, host_name_for(name), access, chosen, address))
