"""Reading a rating table from text or Parquet."""

import io
import re
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars.datatypes import DataTypeClass

from gossipknn.compute.compiling import kernel
from gossipknn.compute.cores import in_shares
from gossipknn.data.columns import Roles, choose_roles, is_header, is_known_name
from gossipknn.data.files import File, text_of
from gossipknn.data.frame import OVERFLOW, Table
from gossipknn.data.layout import (
    DOUBLE_COLON,
    HEAD_LENGTH,
    Layout,
    find_header,
    guess_layout,
    head_rows,
    quote_for,
)
from gossipknn.errors import InputError

_BLOCK_BYTES = 262_144  # Stays in the processor's cache.
_PLUS, _POINT, _ZERO, _NINE = np.frombuffer(b"+.09", np.uint8)
_NUMBER_TYPES: dict[str, DataTypeClass] = {"rating": pl.Float32, "time": pl.Int64}


class _Survey(NamedTuple):
    is_ascii: bool
    has_padded_numbers: bool  # As in 007 or +7: read as numbers, both ids would become 7.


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
    content: Path | bytes = file if isinstance(file, Path) else file.read_bytes()
    survey = _survey(content)
    if survey.is_ascii and b"\n" in head:  # Polars then reads it in place.
        text = text_of(head)
    else:
        text = text_of(_bytes_of(content))
        content, text = text.encode(), text[:HEAD_LENGTH]
        survey = _survey(content)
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
    frame = _parse(content, layout, _types(text, layout, roles, survey))
    return Table(frame, roles, layout.skipped_lines + 1)


def _survey(content: Path | bytes) -> _Survey:
    size = content.stat().st_size if isinstance(content, Path) else len(content)
    starts = range(0, size, _BLOCK_BYTES)

    def survey(share: slice) -> list[tuple[bool, bool]]:
        found = []
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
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


def _types(text: str, layout: Layout, roles: Roles, survey: _Survey) -> dict[int, DataTypeClass]:
    """The columns to try as numbers, which are far quicker to read than text."""
    types = {roles[role]: type_ for role, type_ in _NUMBER_TYPES.items() if role in roles}
    rows = (row for line, row in head_rows(text, layout.separator) if line > layout.skipped_lines)
    first = dict(enumerate(next(rows, [])))
    for position in (roles["user"], roles["item"]):
        if first.get(position, "").isdecimal() and not survey.has_padded_numbers:
            types[position] = pl.UInt32 if len(first[position]) < 8 else pl.UInt64
    return types


def _parse(content: Path | bytes, layout: Layout, types: dict[int, DataTypeClass]) -> pl.DataFrame:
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


def _bytes_of(content: Path | bytes) -> bytes:
    return content.read_bytes() if isinstance(content, Path) else content
