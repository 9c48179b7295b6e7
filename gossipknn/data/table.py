"""Reading a rating table: from text, Parquet or JSON, or from a data frame."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars.datatypes import DataTypeClass

from gossipknn.compute.compiling import kernel
from gossipknn.compute.cores import in_shares
from gossipknn.data.columns import (
    Reading,
    Roles,
    choose_roles,
    is_header,
    is_known_name,
    named_roles,
)
from gossipknn.data.files import File, text_of
from gossipknn.data.formats import Content, FileKind, bytes_of, content_in, head_of, opened_bytes
from gossipknn.data.frame import OVERFLOW, READING, Table
from gossipknn.data.grid import grid_table, is_grid_header, may_be_grid
from gossipknn.data.layout import (
    DOUBLE_COLON,
    HEAD_LENGTH,
    Layout,
    are_times,
    find_header,
    first_line_of,
    guess_layout,
    head_rows,
    quote_for,
    rows_of,
)
from gossipknn.errors import InputError

_EXPECTED = "put a user, an item and perhaps a rating on each line, between commas"
_BLOCK_BYTES = 262_144  # Stays in the processor's cache.
_PLUS, _POINT, _ZERO, _NINE = np.frombuffer(b"+.09", np.uint8)
_NUMBER_TYPES: dict[str, DataTypeClass] = {"rating": pl.Float32, "time": pl.Int64}


class _Survey(NamedTuple):
    is_ascii: bool
    has_padded_numbers: bool  # As in 007 or +7: read as numbers, both ids would become 7.


def read_table(file: File | bytes, columns: str | None) -> Table:
    reading, content = Reading.of(columns), content_in(file)
    if content.format is FileKind.TEXT:
        table = _read_text(content.source, reading)
        layout = None if content.is_unpacked else table.layout
        return replace(table, layout=layout, notices=content.notices + table.notices)
    try:
        return _read_records(content, reading)
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0][:200]
        if content.format is FileKind.PARQUET:
            raise InputError(f"it is damaged ({cause}): export it again") from error
        raise InputError(
            f"it is JSON, but not one record for each rating ({cause}): write a line such as "
            '{"user": "ann", "item": "heat", "rating": 4} for each'
        ) from error


def more_rows(table: Table, text: bytes, first_line: int) -> Table:
    """Further whole lines, in UTF-8, of a table that has a `layout`."""
    assert table.layout is not None
    frame = _parse(text, replace(table.layout, skipped_lines=0), {})
    return replace(table, frame=frame, first_line=first_line)


def table_of(frame: Any, columns: str | None) -> Table:
    """From a pandas or polars frame."""
    reading = Reading.of(columns)
    if hasattr(frame, "iloc"):
        frame = _from_pandas(frame, reading)
    return _table_in(frame.lazy(), reading)


def _from_pandas(frame: Any, reading: Reading) -> pl.DataFrame:
    """Column by column, since `polars.from_pandas` needs pyarrow for text."""
    columns = [
        (str(name[-1] if isinstance(name, tuple) else name), it) for name, it in frame.items()
    ]
    if not reading.columns and not is_header([name for name, _ in columns], reading):
        columns = _index_of(frame, reading) + columns
    if len(dict(columns)) < len(columns):
        raise InputError("two of its columns have the same name: rename or drop one")
    return pl.DataFrame({name: _values_of(column) for name, column in columns})


def _index_of(frame: Any, reading: Reading) -> list[tuple[str, Any]]:
    """A pandas index as columns, unless it only counts the rows. A pivot keeps its labels there."""
    names = [str(name or "") for name in frame.index.names]
    across = named_roles([str(frame.columns.names[-1])])
    if not named_roles(names) and across.keys() & {"user", "item"}:
        names[0] = "user" if "item" in across else "item"
    if not any(names) and frame.index.dtype.kind == "i" and not reading.rows:
        return []
    return [(name, frame.index.get_level_values(at)) for at, name in enumerate(names)]


def _values_of(column: Any) -> Any:
    values = column.to_numpy()
    if values.dtype.kind in "biuf":
        return values
    return column.astype("string").to_numpy(object, na_value=None).tolist()


def _read_records(content: Content, reading: Reading) -> Table:
    source = content.source
    if content.format is FileKind.PARQUET:
        with opened_bytes(source) as stream:
            stated = Reading.of(pl.read_parquet_metadata(stream).get(READING))
        reading = stated._replace(**{part: it for part, it in reading._asdict().items() if it})
        return _table_in(pl.scan_parquet(source, glob=False), reading)
    source = bytes_of(source).removeprefix(b"\xef\xbb\xbf")
    if content.format is FileKind.JSON_LIST:
        return _table_in(pl.read_json(source, infer_schema_length=None).lazy(), reading)
    # As text, since a column that starts with 4 and 5 may go on with 4.5.
    names = pl.scan_ndjson(source).collect_schema()
    return _table_in(pl.scan_ndjson(source, schema=dict.fromkeys(names, pl.String)), reading)


def _table_in(scan: pl.LazyFrame, reading: Reading) -> Table:
    header = scan.collect_schema().names()
    if may_be_grid(header, reading) and (grid := grid_table(header, scan.collect(), reading)):
        return grid
    roles = choose_roles(header, len(header), reading)
    frame = scan.select(pl.nth(*roles.values())).collect()
    return Table(frame, {role: at for at, role in enumerate(roles)}, reading, _names(header, roles))


def _read_text(source: Path | bytes, reading: Reading) -> Table:
    head, survey = head_of(source, HEAD_LENGTH), _survey(source)
    if survey.is_ascii and b"\n" in head:  # Polars then reads it in place.
        text = text_of(head)
    else:
        text = text_of(bytes_of(source))
        source, text = text.encode(), text[:HEAD_LENGTH]
        survey = _survey(source)
    layout = _layout_of(text, reading)
    first_line = layout.skipped_lines + 1
    if layout.header and may_be_grid(layout.header, reading):
        header, cells = _grid_in(source, layout)
        if grid := grid_table(header, cells, reading, first_line):
            return grid
    rows = [row for line, row in head_rows(text, layout.separator) if line >= first_line]
    if layout.header is None:
        _check_lengths(text, rows)
    roles = choose_roles(layout.header, layout.width, reading)
    if layout.header is None and not reading.columns and are_times(_column(rows, 2)):
        roles = dict(zip(("user", "item", "time", "rating"), roles.values(), strict=False))
    table = Table(pl.DataFrame(), roles, reading, _names(layout.header, roles), first_line, layout)
    return replace(table, frame=_parse(source, layout, _types(rows, table, survey)))


def _layout_of(text: str, reading: Reading) -> Layout:
    if not text.strip():
        raise InputError("it is empty")
    layout = find_header(text, partial(is_header, reading=reading))
    if layout is None and not reading.columns:
        layout = find_header(text, is_grid_header)
    layout = layout or guess_layout(text, is_known_name, has_header=bool(reading.rows))
    if layout is None:
        raise InputError(f"it is not a table, and begins {first_line_of(text)}: {_EXPECTED}")
    return layout


def _grid_in(source: Path | bytes, layout: Layout) -> tuple[list[str], pl.DataFrame]:
    """Its header, which may be longer than the head that told the layout, and its cells."""
    rows = rows_of(bytes_of(source).decode(), layout.separator)
    header = next(row for line, row in rows if row[:2] == (layout.header or [])[:2])
    cells = _parse(source, replace(layout, width=len(header)), {})
    if OVERFLOW in cells and (too_long := cells[OVERFLOW].str.strip_chars() != "").any():
        line = layout.skipped_lines + 1 + too_long.arg_true()[0]
        raise InputError(
            f"line {line} has more fields than the header: give every column a name, and put "
            "quotes around a field that holds a separator"
        )
    return header, cells


def _check_lengths(text: str, rows: list[list[str]]) -> None:
    """With no header, only rows of one length tell that each is one rating."""
    if re.match(r"\s*\d+:\n", text):
        raise InputError(f"it comes in blocks, the first under {first_line_of(text)}: {_EXPECTED}")
    rows = rows[:-1] if len(text) >= HEAD_LENGTH // 2 else rows  # The last may be cut short.
    lengths = Counter(len(row) - (not row[-1] and len(row) > 3) for row in rows if len(row) > 1)
    if lengths and 10 * max(lengths.values()) < 9 * lengths.total():
        raise InputError(
            f"its rows differ in length, from {min(lengths)} to {max(lengths)} fields, and it "
            f"begins {first_line_of(text)}: {_EXPECTED}"
        )


def _names(header: Sequence[str] | None, roles: Roles) -> dict[str, str]:
    return {role: header[at] for role, at in roles.items()} if header else {}


def _column(rows: list[list[str]], position: int) -> list[str]:
    return [row[position] for row in rows if position < len(row)]


def _survey(content: Path | bytes) -> _Survey:
    size = content.stat().st_size if isinstance(content, Path) else len(content)
    starts = range(0, size, _BLOCK_BYTES)

    def survey(share: slice) -> list[tuple[bool, bool]]:
        found = []
        with opened_bytes(content) as stream:
            for start in starts[share]:  # Each with a byte before it and after it.
                stream.seek(max(start - 1, 0))
                block = (b"" if start else b"\n") + stream.read(_BLOCK_BYTES + 2) + b"\n"
                found.append(_survey_block(np.frombuffer(block, np.uint8)))
        return found

    blocks = [*chain.from_iterable(in_shares(survey, len(starts), _BLOCK_BYTES // 100))]
    return _Survey(all(block[0] for block in blocks), any(block[1] for block in blocks))


@kernel
def _survey_block(codes: NDArray[np.uint8]) -> tuple[bool, bool]:
    """The fields of a `_Survey`, for all but the first code and the last."""
    is_ascii, is_padded = True, False
    for at in range(len(codes) - 2):  # With no branch, it looks at many bytes at once.
        before, first, second = codes[at], codes[at + 1], codes[at + 2]
        starts = (before < _POINT) | (before > _NINE)
        is_padded |= starts & (first == _ZERO) & (second >= _ZERO) & (second <= _NINE)
        is_padded |= first == _PLUS
        is_ascii &= first < 128
    return is_ascii, is_padded


def _types(rows: list[list[str]], table: Table, survey: _Survey) -> dict[int, DataTypeClass]:
    """The columns to try as numbers, which are far quicker to read than text."""
    roles = table.roles
    types = {roles[role]: type_ for role, type_ in _NUMBER_TYPES.items() if role in roles}
    if table.holds_whole_counts:
        types[roles["rating"]] = pl.Int64
    first = dict(enumerate(rows[0] if rows else []))
    for position in (roles["user"], roles["item"]):
        if first.get(position, "").isdecimal() and not survey.has_padded_numbers:
            types[position] = pl.UInt32 if len(first[position]) < 8 else pl.UInt64
    return types


def _parse(content: Path | bytes, layout: Layout, types: dict[int, DataTypeClass]) -> pl.DataFrame:
    if layout.separator == DOUBLE_COLON:
        content = bytes_of(content).replace(b"::", DOUBLE_COLON.encode())
    elif layout.separator == " ":
        content = re.sub(rb"(?m)^ +|(?<= ) +", b"", bytes_of(content))
    read = partial(
        pl.read_csv,
        content,
        has_header=False,
        skip_lines=layout.skipped_lines,
        separator=layout.separator,
        quote_char=quote_for(layout.separator),
        missing_columns="insert",
        raise_if_empty=False,
        glob=False,
    )
    texts = {str(position): pl.String for position in range(layout.width)}
    numbers = {str(position): type_ for position, type_ in types.items()}
    with suppress(pl.exceptions.PolarsError):
        return read(schema=texts | numbers)
    try:  # Not every row is clean, so keep the fields as written, to mend or to report.
        return read(
            schema=texts | {OVERFLOW: pl.String}, truncate_ragged_lines=True, extra_columns="ignore"
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"{_place_of_stray_quote(bytes_of(content), layout)} has a stray quote: "
            'put the whole field in quotes, and write a quote inside it as ""'
        ) from error


def _place_of_stray_quote(content: bytes, layout: Layout) -> str:
    separator = re.escape(layout.separator.encode())
    quoted = rb'(?<![^%b\n])"(?:[^"]|"")*+"(?![^%b\r\n])' % (separator, separator)
    for match in re.finditer(quoted + b'|(")', content):
        if match[1]:
            return "line " + str(content.count(b"\n", 0, match.start()) + 1)
    return "a line"
