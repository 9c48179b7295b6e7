"""Finding files in a folder or a zip, and reading them as text."""

import fnmatch
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer

from gossipknn.errors import InputError

File = Path | zipfile.Path

MAX_UNZIPPED_BYTES = 4_000_000_000  # ml-32m unzips to under 1 GB.
MAX_SETTINGS_BYTES = 1_000_000
MAX_EXPANSION = 100  # Rating tables shrink 3 to 10 times.
_HARMLESS_BYTES = 10_000_000  # Below this, any expansion is fine.

TITLE_FILES = (
    "movies.csv",
    "movies.tsv",
    "movies.dat",
    "u.item",
    "items.csv",
    "titles.csv",
    "*.item",
)
_PLAIN_SUFFIXES = (".csv", ".tsv", ".dat", ".parquet", ".txt", ".inter", ".xlsx", ".jsonl", ".json")
_TABLE_SUFFIXES = (*_PLAIN_SUFFIXES, *(f"{suffix}.gz" for suffix in _PLAIN_SUFFIXES))
_RATINGS_FILES = (*(f"ratings{end}" for end in _TABLE_SUFFIXES), "u.data", "ratings-movies.json")
_OTHER_FILES = (*TITLE_FILES, "links.csv", "tags.csv", "readme.txt", "license.txt")


@contextmanager
def opened(path: Path) -> Iterator[File]:
    """A file or folder as it is, and a zip as a folder. Failing to read it is bad input."""
    path = path.expanduser()
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"there is no file or folder at {path}: check the path")
    try:
        if path.is_dir() or path.suffix.lower() != ".zip":
            yield path
        else:
            with zipfile.ZipFile(path) as archive:
                check_members(archive, path.stat().st_size, str(path))
                yield zipfile.Path(archive)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from error
    except (zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        raise InputError(f"cannot unzip {path} ({error}): fetch or zip it again") from error


def content_of(folder: File) -> File:
    """The folder itself or, if all that it holds is one folder, as zips often do, that one."""
    entries = _entries(folder)
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else folder


def find(folder: File, names: Sequence[str]) -> File | None:
    """The first of `names` that the folder holds, in any letter case. A * stands for any text."""
    files = {entry.name.lower(): entry for entry in _entries(folder) if entry.is_file()}
    return next((files[one] for name in names for one in fnmatch.filter(sorted(files), name)), None)


def folder_of(source: File) -> File:
    """Where to look for the files that go with the ratings in a file, a folder or a zip."""
    return content_of(source) if source.is_dir() else Path(str(source)).parent


def ratings_file(source: File) -> File:
    """The file itself, or the one in a folder that holds the ratings."""
    if not source.is_dir():
        return source
    folder = content_of(source)
    if named := find(folder, _RATINGS_FILES):
        return named
    tables = [
        entry
        for entry in _entries(folder)
        if entry.name.lower().endswith(_TABLE_SUFFIXES) and entry.name.lower() not in _OTHER_FILES
    ]
    # An application's settings or notes often lie beside a table.
    tables = [one for one in tables if not one.name.endswith(".json")] or tables
    if not tables:
        raise InputError(f"{source} holds no ratings file, such as ratings.csv or u.data")
    if len(tables) > 1:
        names = ", ".join(sorted(table.name for table in tables)[:8])
        raise InputError(
            f"{source} holds several tables ({names}): pass one of them, or name it ratings.csv"
        )
    return tables[0]


def text_of(content: bytes) -> str:
    """Text from UTF-8, UTF-16 or cp1252, with every line ending in a bare line feed."""
    # Left to choose among all encodings, it reads MovieLens as cp1250.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100
    )
    # Valid UTF-8 is no accident, even where a control character makes cp1252 look tidier.
    match = min(matches, key=lambda one: one.encoding != "utf_8", default=None)
    if match is None or "\0" in str(match):
        raise InputError("it is not text in UTF-8, UTF-16 or cp1252: save it as CSV in UTF-8")
    return str(match).replace("\r\n", "\n").replace("\r", "\n")


def small_text_in(path: Path) -> str:
    """For a file of settings, which a slip of the hand could make a file of ratings."""
    if not path.is_file() or path.stat().st_size > MAX_SETTINGS_BYTES:
        raise InputError(f"there is no file of up to 1 MB at {path}: check the path")
    try:
        return text_of(path.read_bytes())
    except InputError:
        raise InputError(f"{path} is not text: save it in UTF-8") from None


def packed_size(file: File | bytes) -> int:
    """The bytes that it takes on disk."""
    if isinstance(file, zipfile.Path):
        return file.root.getinfo(file.at).compress_size
    return file.stat().st_size if isinstance(file, Path) else len(file)


def check_members(archive: zipfile.ZipFile, packed: int, name: str) -> None:
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise InputError(f"{name} has a password: unzip it and pass the folder")
    # The declared sizes are safe to go by, as zipfile never gives out more.
    check_unpacked_size(sum(member.file_size for member in archive.infolist()), packed, name)


def check_unpacked_size(size: int, packed: int, name: str) -> None:
    if size > min(MAX_UNZIPPED_BYTES, max(_HARMLESS_BYTES, MAX_EXPANSION * packed)):
        raise InputError(
            f"{name} unpacks to {size:,} bytes or more, past the limit of {MAX_EXPANSION} times its"
            f" size or {MAX_UNZIPPED_BYTES:,} bytes: if you trust it, unpack it or save it as CSV"
        )


def _entries(folder: File) -> list[File]:
    return [
        entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$", "__MACOSX"))
    ]
