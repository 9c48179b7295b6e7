"""GraphML, written and read back as lines of text, since networkx takes fifty times as long.

A file that is laid out in any other way, as by another program, is left to networkx.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape, quoteattr

import polars as pl

from gossipknn.errors import InputError

_START = """<?xml version="1.0" encoding="utf-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="k" for="graph" attr.name="k" attr.type="long"/>
<key id="metric" for="graph" attr.name="metric" attr.type="string"/>
<key id="weight" for="edge" attr.name="weight" attr.type="double"/>
<graph edgedefault="directed">
<data key="k">{}</data>
<data key="metric">{}</data>
"""
_NODE = '<node id="{}"/>'
_EDGE = '<edge source="{}" target="{}"><data key="weight">{}</data></edge>'
_END = b"</graph>\n</graphml>\n"

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_SCHEMA = pl.Schema({"user": pl.String, "neighbor": pl.String, "similarity": pl.Float64})


def escaped(ids: Sequence[str]) -> pl.Series:
    """As they stand between double quotes."""
    if unfit := next(filter(_NOT_IN_XML.search, ids), None):
        raise InputError(f"GraphML cannot hold the id {unfit!r}: save as .csv, .parquet or .npz")
    return pl.Series([quoteattr(id, {'"': "&quot;"})[1:-1] for id in ids], dtype=pl.String)


def write(path: Path, ids: pl.Series, edges: pl.DataFrame, k: int, metric: str | None) -> None:
    """The ids, those in the edges too, must be `escaped`."""
    with path.open("wb") as file:
        file.write(_START.format(k, escape(metric or "")).encode())
        for layout, rows in (_NODE, ids.to_frame("id")), (_EDGE, edges.cast(_SCHEMA)):
            lines = rows.select(pl.format(layout, *rows.columns))
            lines.write_csv(file, include_header=False, quote_style="never")
        file.write(_END)


def read(path: Path) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The edges, and whichever of "ids", "k" and "metric" the file holds."""
    with suppress(ValueError, KeyError, SyntaxError, pl.exceptions.PolarsError):
        return _read_as_written(path.read_bytes())
    import networkx

    try:
        graph = networkx.read_graphml(path).to_directed()
    except networkx.NetworkXError as error:
        raise ValueError(error) from error
    edges = pl.DataFrame(list(graph.edges(data="weight")), _SCHEMA, orient="row")
    return edges, {**graph.graph, "ids": list(graph)}


def _read_as_written(content: bytes) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Raises at the least departure from what `write` does."""
    start = re.match(_pattern(_START, "[^<&]*").encode(), content)
    if not start or not content.endswith(_END):
        raise ValueError("laid out by another program")
    first_edge = content.index(b"<edge ")
    nodes, lines = content[start.end() : first_edge], content[first_edge : -len(_END)]
    ids = [node.attrib["id"] for node in ElementTree.fromstring(b"<all>%b</all>" % nodes)]
    edges = (
        pl.read_csv(lines, has_header=False, separator="\0", quote_char=None, infer_schema=False)
        .to_series()
        .str.extract_groups("^" + _pattern(_EDGE, '[^"<]*') + "$")
        .struct.rename_fields(_SCHEMA.names())
        .struct.unnest()
        .with_columns(pl.col("user", "neighbor").replace_strict(escaped(ids), ids))
        .cast(_SCHEMA)
    )
    if edges["user"].has_nulls():
        raise ValueError("laid out by another program")
    return edges, {"ids": ids, "k": start[1].decode(), "metric": start[2].decode()}


def _pattern(layout: str, field: str) -> str:
    return f"({field})".join(map(re.escape, layout.split("{}")))
