"""Reading a graph from a file. Every format becomes a list of edges, which is checked once."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gossipknn.core.limits import MAX_K
from gossipknn.data.files import MAX_EXPANSION
from gossipknn.data.frame import OVERFLOW
from gossipknn.data.table import read_table
from gossipknn.errors import InputError
from gossipknn.graph import SUFFIXES, graphml
from gossipknn.graph.saving import DESCRIPTION, FORMULA, HEADER, Contents, edges_of

Description = dict[str, Any]  # Whichever of "ids", "k" and "metric" a file holds.

# What the libraries raise for a damaged file. An XML error is a SyntaxError.
_DAMAGE = (ValueError, TypeError, LookupError, SyntaxError, RecursionError, MemoryError)


def load(path: Path, metric: str | None) -> Contents:
    read = {".csv": _csv, ".parquet": _parquet, ".npz": _npz, ".graphml": _graphml}
    if not path.is_file() or path.suffix.lower() not in read:
        raise InputError(f"no graph at {path}: pass a file that ends in {', '.join(SUFFIXES)}")
    try:
        edges, description = read[path.suffix.lower()](path)
        stated = str(description["metric"]) if description.get("metric") else metric
        if metric not in (None, stated):
            raise InputError(f"its metric is {stated}, not {metric}: pass no metric")
        ids = pl.Series(description.get("ids", []), dtype=pl.String)
        return _assembled(edges, ids, int(description.get("k", 0)), stated)
    except InputError as error:
        raise InputError(f"cannot load {path}: {error}") from error
    except (*_DAMAGE, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path} is damaged or not a graph ({error}): save it again") from error


def _csv(path: Path) -> tuple[pl.DataFrame, Description]:
    try:
        table = read_table(path, ",".join(HEADER))
    except InputError as error:
        cause = str(error).partition(": ")[0]
        raise InputError(f"{cause}: a graph is a table headed {','.join(HEADER)}") from error
    cells = dict(zip(HEADER, map(table.column, table.roles), strict=True))
    cells[OVERFLOW] = table.frame.get_column(OVERFLOW, default=None)
    edges = (
        pl.DataFrame(cells)
        .select(pl.all().cast(pl.String).str.strip_chars().replace("", None))
        .with_row_index("row")
        .filter(pl.any_horizontal(pl.exclude("row").is_not_null()))
        .with_columns(
            pl.col("user", "neighbor").str.replace(f"^'({FORMULA})", "${1}"),
            pl.col("similarity").str.replace(",", ".").cast(pl.Float32, strict=False),
        )
    )
    overflowing = {"has too many fields": pl.col(OVERFLOW).is_not_null()}
    _check(edges, lambda at: table.places_of([edges["row"][at]])[0], overflowing)
    return edges, {}


def _parquet(path: Path) -> tuple[pl.DataFrame, Description]:
    with path.open("rb") as stream:  # Polars would take a name with brackets for a pattern.
        description = json.loads(pl.read_parquet_metadata(stream).get(DESCRIPTION, "{}"))
    edges = pl.read_parquet(path, columns=list(HEADER), glob=False)
    edges = edges.with_columns(pl.col("user", "neighbor").cast(pl.String))
    _check(edges, lambda at: f"row {at + 1}")
    return edges, dict(description)


def _npz(path: Path) -> tuple[pl.DataFrame, Description]:
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_EXPANSION * path.stat().st_size:
            raise InputError(f"it unzips to over {MAX_EXPANSION} times its size: save it unzipped")
    with np.load(path, allow_pickle=False) as arrays:
        description = json.loads(arrays[DESCRIPTION].tobytes())
        graph = Contents(description["ids"], arrays["indices"], arrays["similarities"], None)
    edges = edges_of(graph, pl.Series(graph.ids, dtype=pl.String))
    _check(edges, lambda at: f"edge {at + 1}")
    return edges, description


def _graphml(path: Path) -> tuple[pl.DataFrame, Description]:
    edges, description = graphml.read(path)
    _check(edges, lambda at: f"edge {at + 1}")
    return edges, description


def _check(
    edges: pl.DataFrame, place_of: Callable[[int], str], faults: dict[str, pl.Expr] | None = None
) -> None:
    user, neighbor, similarity = map(pl.col, HEADER)
    faults = {
        **(faults or {}),
        "lacks a user or a neighbor": user.is_null() | neighbor.is_null(),
        "has no similarity of 0 or more": ~similarity.is_between(0, np.inf, "left").fill_null(
            False
        ),
        "makes a user their own neighbor": user == neighbor,
        "repeats an earlier edge": ~pl.struct(user, neighbor).is_first_distinct(),
    }
    for fault, test in faults.items():
        if len(found := edges.select(test.arg_true())):
            raise InputError(f"{place_of(found.item(0, 0))} {fault}: mend or remove it")


def _assembled(edges: pl.DataFrame, ids: pl.Series, k: int, metric: str | None) -> Contents:
    """Ids, and neighbors that tie, keep the order that the file gives them."""
    ids = pl.concat([ids, edges["user"], edges["neighbor"]]).unique(maintain_order=True)
    ranked = (
        edges.select(pl.col("user", "neighbor").cast(pl.Enum(ids)).to_physical(), "similarity")
        .sort("similarity", descending=True, maintain_order=True)
        .with_columns(place=pl.int_range(pl.len()).over("user"))
    )
    rows, neighbors, values, places = (column.to_numpy() for column in ranked)
    k = max(k, int(places.max(initial=-1)) + 1)
    if k > MAX_K:
        raise InputError(f"it has {k:,} neighbors for one user, past the limit of {MAX_K:,}")
    indices = np.full((len(ids), k), -1, np.int32)
    similarities = np.zeros((len(ids), k), np.result_type(values, np.float32))
    indices[rows, places], similarities[rows, places] = neighbors, values
    return Contents(ids.to_list(), indices, similarities, metric)
