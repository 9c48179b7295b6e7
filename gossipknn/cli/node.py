"""`gossipknn node`."""

from typing import Annotated

import typer

from gossipknn.cli import options, personal, reaching
from gossipknn.cli.output import notice
from gossipknn.cli.reading import read
from gossipknn.core.addresses import host_name_for
from gossipknn.core.settings import Metric
from gossipknn.errors import InputError

Name = Annotated[
    str | None, typer.Option(help="Unique in the network; as in the invitation unless given.")
]
Shard = Annotated[
    str | None, typer.Option(metavar="I/N", help="Carry one Nth of the table, from 0/N up.")
]
K = Annotated[int | None, typer.Option("--k", help="Neighbors; as the network's unless given.")]
MetricOption = Annotated[
    Metric | None,
    typer.Option("--metric", case_sensitive=False, help="As the network's unless given."),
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
    catalog_folder: personal.CatalogOption = None,
    web: personal.Web = False,
    port: personal.Port = None,
    data: personal.Data = None,
    private: personal.Private = None,
    yes: personal.Yes = False,
) -> None:
    """Run one long-lived host until Ctrl-C or SIGTERM."""
    from gossipknn.data.titles import item_naming
    from gossipknn.network.loop import on_interrupt, run
    from gossipknn.node.joining import settings_to_join
    from gossipknn.node.node import Node
    from gossipknn.node.sharding import parse_shard, shard_of

    access = reaching.access_from(brokers, network)
    chosen = options.changes_from(changes, k=k, metric=metric)
    if not (name := name or access.name):
        raise InputError("a node needs a name: pass --name NAME")
    wishes = personal.Wishes(catalog_folder, web, port, data, private, yes)
    if wishes.is_for(source):
        if shard or columns:
            raise InputError("--shard and --columns are for a table, not for one person's export")
        personal.run_personal_node(source, name, access, chosen, wishes)
        return
    place = parse_shard(shard or "0/1")
    dataset = read(source, columns)
    ratings, catalog = shard_of(dataset.ratings, *place), dataset.catalog
    del dataset  # The other users' ratings are not this node's to keep.

    async def serve() -> None:
        settings = await settings_to_join(access, {"naming": item_naming(catalog), **chosen})
        host = Node(host_name_for(name), access, settings, catalog or None)
        with on_interrupt(host.stop):
            await host.put(ratings)
            notice(f"{name} is joining at {access.endpoints[0]} with {len(ratings.users):,} peers")
            await host.run()

    run(serve())
