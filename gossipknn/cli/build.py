"""`gossipknn build`: the exact graph."""

import time
from pathlib import Path
from typing import Annotated

import typer

from gossipknn.cli.destinations import check_outputs
from gossipknn.cli.options import (
    DEFAULTS,
    USUAL_METRIC,
    Changes,
    Columns,
    Json,
    K,
    MetricOption,
    Source,
    settings_from,
)
from gossipknn.cli.output import print_json, say, stderr
from gossipknn.cli.reading import note_if_k_is_cut, read


def build(
    source: Source,
    out: Annotated[Path, typer.Option(help="Where to save it: .csv, .parquet, .npz or .graphml.")],
    k: K = DEFAULTS.k,
    metric: MetricOption = USUAL_METRIC,
    columns: Columns = None,
    changes: Changes = None,
    json: Json = False,
) -> None:
    """Compute the exact graph on this machine, with no gossip."""
    from gossipknn.graph.exact import exact_graph
    from gossipknn.graph.graph import check_destination

    settings = settings_from(changes, k=k, metric=metric)
    check_destination(out)
    check_outputs([out], source)
    ratings = read(source, columns, titles=False).ratings
    started = time.perf_counter()
    with stderr.status(f"Comparing {len(ratings.users):,} users"):
        graph = exact_graph(ratings, settings.k, settings.metric)
    seconds = time.perf_counter() - started
    note_if_k_is_cut(settings.k, len(ratings.users))
    graph.save(out)
    if json:
        sizes = {"peers": len(graph), "edges": graph.edge_count, "k": graph.k}
        print_json({**sizes, "metric": graph.metric, "seconds": seconds, "out": str(out)})
    else:
        say(
            f"Found {graph.edge_count:,} edges among {len(graph):,} users in {seconds:.2f} s: {out}"
        )
