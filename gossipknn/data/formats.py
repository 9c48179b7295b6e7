"""What kind of file it is, by its first bytes. A gzip or a workbook becomes what it holds."""

import gzip
import io
import re
import zipfile
import zlib
from enum import Enum, auto
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gossipknn.data.files import (
    MAX_UNZIPPED_BYTES,
    File,
    check_members,
    check_unpacked_size,
    packed_size,
)
from gossipknn.errors import InputError

MAX_WORKBOOK_CELLS = 50_000_000  # From A1 to a sheet's last cell: each takes memory, even if empty.

_HEAD_BYTES = 256
_BLOCK_BYTES = 1_000_000
_JSON = re.compile(rb"""(\xef\xbb\xbf)?\s*(\[\s*\]|(\[\s*)?\{\s*["'])""")
_UNREAD = {
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook, or one with a password: save it as .xlsx or CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x1f\x8b": "packed in a way that is "
    "not read: unpack it first",
    rb"SQLite format 3": "an SQLite database: export its ratings as CSV",
    rb"%PDF-": "a PDF: save the table as CSV",
    rb"\x93NUMPY|ARROW1|\x89HDF": "a saved array: open it in Python, and pass it to gossipknn.load",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html)": "a web page or XML: save the table as CSV",
}


class FileKind(Enum):
    TEXT = auto()
    PARQUET = auto()
    JSON_LINES = auto()
    JSON_LIST = auto()


class Content(NamedTuple):
    format: FileKind
    source: Path | bytes  # A path where polars can read the file in place.
    is_unpacked: bool = False
    notices: tuple[str, ...] = ()


def content_in(file: File | bytes, most_bytes: int | None = None) -> Content:
    """With `most_bytes`, it unpacks no more than that and a block."""
    source = file if isinstance(file, Path | bytes) else file.read_bytes()
    if is_gzip := head_of(source).startswith(b"\x1f\x8b"):
        source = _gunzipped(source, packed_size(file), most_bytes or MAX_UNZIPPED_BYTES)
    head = head_of(source)
    if head.startswith(b"PK\x03\x04"):
        return _workbook(bytes_of(source), packed_size(file))
    for magic, what in _UNREAD.items():
        if re.match(magic, head):
            raise InputError(f"it is {what}")
    if json := _JSON.match(head):
        return Content(FileKind.JSON_LINES if json[2][:1] == b"{" else FileKind.JSON_LIST, source)
    return Content(FileKind.PARQUET if head.startswith(b"PAR1") else FileKind.TEXT, source, is_gzip)


def opened_bytes(source: Path | bytes) -> BinaryIO:
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


def head_of(source: Path | bytes, length: int = _HEAD_BYTES) -> bytes:
    with opened_bytes(source) as stream:
        return stream.read(length)


def bytes_of(source: Path | bytes) -> bytes:
    return source.read_bytes() if isinstance(source, Path) else source


def _gunzipped(source: Path | bytes, packed: int, most_bytes: int) -> bytes:
    with opened_bytes(source) as stream, gzip.open(stream) as gunzip, io.BytesIO() as unpacked:
        try:  # The size that it declares proves nothing.
            while unpacked.tell() <= most_bytes and unpacked.write(gunzip.read(_BLOCK_BYTES)):
                check_unpacked_size(unpacked.tell(), packed, "it")
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"it is a damaged gzip file ({error}): fetch it again") from error
        return unpacked.getvalue()


def _workbook(source: bytes, packed: int) -> Content:
    """Its largest sheet as CSV, in which a line is a row."""
    import fastexcel  # With polars, slow to import.

    try:
        with zipfile.ZipFile(io.BytesIO(source)) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                raise InputError(
                    "it is a zip archive, or a document other than an Excel workbook: "
                    "save it as .xlsx or CSV, or give an archive a name that ends in .zip"
                )
            check_members(archive, packed, "it")
            _check_cells(archive, packed)
        book = fastexcel.read_excel(source)
        sheets = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in book.sheet_names
        )
        filled = [sheet for sheet in sheets if sheet.height and sheet.visible == "visible"]
        largest = max(filled, key=lambda sheet: sheet.height * sheet.width, default=None)
        text = largest.to_polars().write_csv(include_header=False) if largest else ""
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"it is a damaged workbook ({cause}): save it again") from error
    if largest and filled[1:]:
        notice = f"read only the largest of its {len(filled)} sheets, {largest.name!r}"
        return Content(FileKind.TEXT, text.encode(), True, (notice,))
    return Content(FileKind.TEXT, text.encode(), True)


def _check_cells(archive: zipfile.ZipFile, packed: int) -> None:
    """A small workbook can still name a far corner, or one long text in very many cells."""
    parts = [archive.read(name) for name in archive.namelist()]
    texts = (text for part in parts for text in re.split(rb"<(?:\w+:)?si[\s>/]", part)[1:])
    lengths = dict(enumerate(map(len, texts)))
    cells = size = 0
    for part in parts:
        columns = set(re.findall(rb"""\sr\s*=\s*["']([A-Za-z]+)\d""", part))
        rows = re.findall(rb"""\sr\s*=\s*["'][A-Za-z]*(\d{1,12})""", part)
        cells += max(map(_column_number, columns), default=0) * max(map(int, rows), default=0)
        used = re.findall(rb"""\st=["']s["'][^<]*<(?:\w+:)?v>(\d{1,12})""", part)
        size += sum(lengths.get(int(number), 0) for number in used)
    check_unpacked_size(size, packed, "it")
    if cells > MAX_WORKBOOK_CELLS:
        raise InputError(
            f"its sheets span {cells:,} cells, past the limit of {MAX_WORKBOOK_CELLS:,}: "
            "save the one with the ratings as CSV"
        )


def _column_number(letters: bytes) -> int:
    return sum((code - ord("A") + 1) * 26**at for at, code in enumerate(letters.upper()[:-9:-1]))
