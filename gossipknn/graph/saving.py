"""Writing a graph to a file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gossipknn.disk import replacing
from gossipknn.graph import graphml

HEADER = ("user", "neighbor", "similarity")
DESCRIPTION = "gossipknn"  # The key of what a list of edges leaves out: all ids, k and the metric.

# A spreadsheet would run an id that starts like this, unless an apostrophe comes first. One that
# already has apostrophes there gets one more, so that loading can always take one off.
FORMULA = r"'*(?:\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])"


class Contents(NamedTuple):
    """The fields of a `Graph`."""

    ids: Sequence[str]
    indices: NDArray[np.int32]
    similarities: NDArray[np.floating]
    metric: str | None


def save(graph: Contents, path: Path) -> None:
    write = {".csv": _csv, ".parquet": _parquet, ".npz": _npz, ".graphml": _graphml}
    with replacing(path) as draft:
        write[path.suffix.lower()](graph, draft)


def edges_of(graph: Contents, ids: pl.Series) -> pl.DataFrame:
    held = graph.indices >= 0
    columns = (
        ids.gather(held.nonzero()[0]),
        ids.gather(graph.indices[held]),
        graph.similarities[held],
    )
    return pl.DataFrame(dict(zip(HEADER, columns, strict=True)))


def _csv(graph: Contents, path: Path) -> None:
    ids = pl.Series(graph.ids, dtype=pl.String).str.replace(f"^({FORMULA})", "'${1}")
    edges_of(graph, ids).write_csv(path)


def _parquet(graph: Contents, path: Path) -> None:
    edges = edges_of(graph, pl.Series(graph.ids, dtype=pl.String))
    edges.write_parquet(path, metadata={DESCRIPTION: _description(graph)})


def _npz(graph: Contents, path: Path) -> None:
    # As JSON, since an array of text pads every id to the longest and drops trailing NULs.
    description = np.frombuffer(_description(graph).encode(), np.uint8)
    with path.open("wb") as file:  # Given a name, numpy would add .npz to one that ends in .NPZ.
        np.savez(
            file, indices=graph.indices, similarities=graph.similarities, gossipknn=description
        )


def _graphml(graph: Contents, path: Path) -> None:
    ids = graphml.escaped(graph.ids)
    graphml.write(path, ids, edges_of(graph, ids), graph.indices.shape[1], graph.metric)


def _description(graph: Contents) -> str:
    return json.dumps({"ids": list(graph.ids), "k": graph.indices.shape[1], "metric": graph.metric})
