"""The files that a command is asked to write. Each may replace only an earlier one of its kind."""

import os
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gossipknn.errors import InputError

_LOOK_BYTES = 65_536


class Kind(NamedTuple):
    name: str
    is_in: Callable[[Path], bool]  # Whether an existing file is of this kind.


class Output(NamedTuple):
    path: Path | None
    kind: Kind


def table_of(name: str, *columns: str) -> Kind:
    """A CSV or Parquet file that always has these columns."""
    return Kind(f"a table of {name}", lambda path: {*columns} <= {*_columns_in(path)})


def _is_graph(path: Path) -> bool:
    from gossipknn.graph.saving import DESCRIPTION, HEADER

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return f"{DESCRIPTION}.npy" in archive.namelist()
    return _columns_in(path) == [*HEADER] or b'<key id="metric" for="graph"' in _ends_of(path)[0]


GRAPH = Kind("a graph", _is_graph)
REPORT = Kind("a report", lambda path: b"Made by gossipknn" in _ends_of(path)[1])
RESULTS = table_of("results", "protocol", "seed", "checksum")


def check_outputs(
    outputs: Iterable[Output | Path | None], source: str | None = None, *inputs: Path | None
) -> None:
    """Call it before the long work, so that a slip loses neither that work nor a file.

    A bare path is for a report if it ends in .html, and otherwise for a graph.
    """
    taken = [*_files_read_for(source), *(path.expanduser() for path in inputs if path)]
    for output in filter(None, outputs):
        if isinstance(output, Path):
            output = Output(output, REPORT if output.suffix.lower() == ".html" else GRAPH)
        if output.path:
            path = output.path.expanduser()
            if problem := _problem_with(path, output.kind, taken):
                raise InputError(f"cannot save to {path}{problem}")
            taken.append(path)


def _problem_with(path: Path, kind: Kind, taken: list[Path]) -> str | None:
    if path.is_dir() or not path.parent.is_dir():
        return ": name a file in a folder that exists"
    if not os.access(path.resolve().parent, os.W_OK):
        return ": choose a folder that you may write in"
    if any(_is_same(path, other) for other in taken):
        return ", which this command uses: choose another name"
    if not path.exists():
        return None
    if not (path.is_file() and os.access(path, os.R_OK | os.W_OK)):
        return ", which is no writable file: choose another name"
    if path.stat().st_size and not kind.is_in(path):
        return f", as what it holds is not {kind.name} of ours: choose another name, or delete it"
    return None


def _files_read_for(source: str | None) -> list[Path]:
    """With the title files that would be read if they were there."""
    from gossipknn.data.files import TITLE_FILES, ratings_file

    if not source or not (given := Path(source).expanduser()).exists():
        return []
    table = Path(str(ratings_file(given)))
    return [table, *map(table.with_name, TITLE_FILES)]


def _is_same(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()


def _columns_in(path: Path) -> list[str]:
    import polars as pl

    head = _ends_of(path)[0]
    with suppress(pl.exceptions.PolarsError):
        if head.startswith(b"PAR1"):
            return pl.scan_parquet(path, glob=False).collect_schema().names()
    return head.decode("utf-8-sig", "replace").partition("\n")[0].strip().split(",")


def _ends_of(path: Path) -> tuple[bytes, bytes]:
    with path.open("rb") as file:
        head = file.read(_LOOK_BYTES)
        file.seek(max(path.stat().st_size - _LOOK_BYTES, 0))
        return head, file.read()
