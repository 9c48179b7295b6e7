"""Writing a graph to a file."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gossipknn.disk import replacing
from gossipknn.errors import InputError

HEADER = ("user", "neighbor", "similarity")
DESCRIPTION = "gossipknn"  # The key of what a list of edges leaves out: all ids, k and the metric.

# A spreadsheet would run an id that starts like this, unless an apostrophe comes first. One that
# already has apostrophes there gets one more, so that loading can always take one off.
FORMULA = r"'*(?:\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])"

_GRAPHML_START = """<?xml version="1.0" encoding="utf-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="k" for="graph" attr.name="k" attr.type="long"/>
<key id="metric" for="graph" attr.name="metric" attr.type="string"/>
<key id="weight" for="edge" attr.name="weight" attr.type="double"/>
<graph edgedefault="directed">
<data key="k">{k}</data>
<data key="metric">{metric}</data>
"""
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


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
    """Written as text, since networkx takes over fifty times as long."""
    if unfit := next(filter(_NOT_IN_XML.search, graph.ids), None):
        raise InputError(f"GraphML cannot hold the id {unfit!r}: save as .csv, .parquet or .npz")
    ids = pl.Series(map(quoteattr, graph.ids), dtype=pl.String)
    node = pl.format("<node id={}/>", pl.first())
    edge = pl.format('<edge source={} target={}><data key="weight">{}</data></edge>', *HEADER)
    edges = edges_of(graph, ids).cast({"similarity": pl.Float64})
    with path.open("wb") as file:
        file.write(
            _GRAPHML_START.format(k=graph.indices.shape[1], metric=graph.metric or "").encode()
        )
        for lines in ids.to_frame().select(node), edges.select(edge):
            lines.write_csv(file, include_header=False, quote_style="never")
        file.write(b"</graph>\n</graphml>\n")


def _description(graph: Contents) -> str:
    return json.dumps({"ids": list(graph.ids), "k": graph.indices.shape[1], "metric": graph.metric})
