"""Reading a rating table from text or Parquet."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path

import polars as pl

from gossipknn.data.columns import Roles, choose_roles, is_header, is_known_name
from gossipknn.data.files import File, text_of
from gossipknn.data.frame import OVERFLOW, Table
from gossipknn.data.layout import (
    DOUBLE_COLON,
    HEAD_LENGTH,
    Layout,
    find_header,
    guess_layout,
    quote_for,
)
from gossipknn.errors import InputError

_BLOCK_BYTES = 262_144  # Stays in the processor's cache.
_NUMBER_TYPES = {"rating": pl.Float32, "time": pl.Int64}


def read_table(file: File, columns: str | None) -> Table:
    with file.open("rb") as stream:
        head = stream.read(HEAD_LENGTH)
    return _read_parquet(file, columns) if head[:4] == b"PAR1" else _read_text(file, head, columns)


def _read_parquet(file: File, columns: str | None) -> Table:
    try:
        scan = pl.scan_parquet(file if isinstance(file, Path) else file.read_bytes(), glob=False)
        header = scan.collect_schema().names()
        roles = choose_roles(header, len(header), columns)
        frame = scan.select(pl.nth(*roles.values())).collect()
    except pl.exceptions.PolarsError as error:
        raise InputError(f"it is damaged ({error}): export it again") from error
    return Table(frame, {role: position for position, role in enumerate(roles)})


def _read_text(file: File, head: bytes, columns: str | None) -> Table:
    content: Path | bytes
    if isinstance(file, Path) and b"\n" in head and _is_ascii(file):
        content, text = file, text_of(head, "it")  # Polars then reads it in place.
    else:
        text = text_of(file.read_bytes(), "it")
        content, text = text.encode(), text[:HEAD_LENGTH]
    if not text.strip():
        raise InputError("it is empty")
    layout = find_header(text, partial(is_header, columns=columns))
    layout = layout or guess_layout(text, is_known_name)
    if layout is None:
        raise InputError(
            "it is not a table: put a user, an item and a rating on each line, between commas"
        )
    roles = choose_roles(layout.header, layout.width, columns)
    if layout.separator == DOUBLE_COLON:
        content = _bytes_of(content).replace(b"::", DOUBLE_COLON.encode())
    elif layout.separator == " ":
        content = re.sub(rb"(?m)^ +|(?<= ) +", b"", _bytes_of(content))
    return Table(_parse(content, layout, roles), roles, layout.skipped_lines + 1)


def _parse(content: Path | bytes, layout: Layout, roles: Roles) -> pl.DataFrame:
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
    numbers = {str(roles[role]): type_ for role, type_ in _NUMBER_TYPES.items() if role in roles}
    with suppress(pl.exceptions.PolarsError):
        return read(schema=texts | numbers)
    try:  # Not every row is clean, so keep the fields as written, to mend or to report.
        return read(
            schema=texts | {OVERFLOW: pl.String}, truncate_ragged_lines=True, extra_columns="ignore"
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"{_place_of_stray_quote(_bytes_of(content), layout)} has a stray quote: "
            'put the whole field in quotes, and write a quote inside it as ""'
        ) from error


def _place_of_stray_quote(content: bytes, layout: Layout) -> str:
    separator = re.escape(layout.separator.encode())
    quoted = rb'(?<![^%b\n])"(?:[^"]|"")*+"(?![^%b\r\n])' % (separator, separator)
    for match in re.finditer(quoted + b'|(")', content):
        if match[1]:
            return "line " + str(content.count(b"\n", 0, match.start()) + 1)
    return "a line"


def _is_ascii(path: Path) -> bool:
    with path.open("rb") as stream:
        return all(block.isascii() for block in iter(partial(stream.read, _BLOCK_BYTES), b""))


def _bytes_of(content: Path | bytes) -> bytes:
    return content.read_bytes() if isinstance(content, Path) else content
