"""All that a person's node remembers, in one SQLite file. A change is on disk when it returns."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any, Generic, TypeVar

import msgspec
from filelock import FileLock, Timeout
from platformdirs import user_data_path

from gossipknn.core.addresses import host_name_for
from gossipknn.data.catalog import Film
from gossipknn.errors import InputError
from gossipknn.transport.access import Access

Value = TypeVar("Value")

# Raise it for any change to the tables, or to the records below, that this code would misread.
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"gknn")
_TABLES = ("exported", "rated", "private", "archive", "facts")
_SUFFIX = ".sqlite"


class Rating(msgspec.Struct, frozen=True):
    film: Film  # An id alone would mean another film under another catalog.
    stars: float | None  # None takes back a rating in the export.


class Archived(msgspec.Struct, frozen=True):
    profile: dict[str, float]
    films: dict[str, Film]  # Those that the network's catalog lacks.
    similarity: float
    seen: float  # Seconds since 1970.


class Membership(msgspec.Struct, frozen=True):
    """The network that the person last agreed to share with."""

    name: str
    access: Access
    settings: dict[str, int | str]
    has_left: bool = False


def state_path(host: str, folder: Path | None = None) -> Path:
    return _folder(folder) / (host_name_for(host) + _SUFFIX)


def state_paths(folder: Path | None = None) -> list[Path]:
    return sorted(_folder(folder).glob("*" + _SUFFIX))


def _folder(folder: Path | None) -> Path:
    return folder.expanduser() if folder else user_data_path("gossipknn", appauthor=False)


class State:
    """Each table maps a key to JSON. Only the process that has made a `claim` may change one."""

    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self.path, self._database = path, database
        self.exported = Table(database, "exported", Rating)  # By item, as are the next two.
        self.rated = Table(database, "rated", Rating)  # On the page.
        self.private = Table(database, "private", Film)
        self.archive = Table(database, "archive", Archived)  # By address.

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the changes within are kept, or none."""
        try:
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                yield
        except BaseException as error:
            for table in self.exported, self.rated, self.private, self.archive:
                table.load()
            if isinstance(error, sqlite3.OperationalError):  # Such as a full disk.
                raise OSError(f"cannot save to {self.path}: {error}") from error
            raise

    # Facts are read afresh each time: `leave` changes the membership from another process.

    @property
    def membership(self) -> Membership | None:
        return self._fact("membership", Membership)

    @membership.setter
    def membership(self, membership: Membership | None) -> None:
        _write(self._database, "facts", {"membership": membership})

    @property
    def naming(self) -> str | None:
        """Stands for the catalog that the stored ids refer to."""
        return self._fact("naming", str)

    @naming.setter
    def naming(self, naming: str | None) -> None:
        _write(self._database, "facts", {"naming": naming})

    def _fact(self, key: str, kind: type[Value]) -> Value | None:
        rows = self._database.execute("SELECT value FROM facts WHERE key = ?", [key]).fetchall()
        return msgspec.json.decode(rows[0][0], type=kind) if rows else None


class Table(Generic[Value]):
    """Read `rows` at any time, and change them within a transaction."""

    def __init__(self, database: sqlite3.Connection, name: str, kind: type[Value]) -> None:
        self._database, self._name, self._kind = database, name, kind
        self.load()

    @property
    def rows(self) -> Mapping[str, Value]:
        return MappingProxyType(self._rows)

    def load(self) -> None:
        stored = self._database.execute(f"SELECT key, value FROM {self._name}").fetchall()
        self._rows = {key: msgspec.json.decode(value, type=self._kind) for key, value in stored}

    def update(self, changes: Mapping[str, Value | None]) -> None:
        """None deletes a row."""
        changes = {key: value for key, value in changes.items() if value != self._rows.get(key)}
        _write(self._database, self._name, changes)
        rows = {**self._rows, **changes}
        self._rows = {key: value for key, value in rows.items() if value is not None}

    def replace(self, rows: Mapping[str, Value]) -> None:
        self.update({**dict.fromkeys(self._rows), **rows})


@contextmanager
def opened_state(path: Path) -> Iterator[State]:
    """Made if it is missing, for its owner's eyes only."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(0o600)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        try:
            _prepare(database, path)
            state = State(path, database)
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            raise InputError(
                f"cannot use the node's state at {path} ({error}): restore it from a backup, or"
                " move it away to start afresh, without your private marks and the page's ratings"
            ) from error
        yield state


@contextmanager
def claim(path: Path, wait_s: float = 0) -> Iterator[None]:
    """Be the one process that works on a state. Even a killed process lets go of its claim."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(path.with_suffix(".lock"), mode=0o600).acquire(wait_s)
    except Timeout:
        raise InputError(
            f"a node is running already with the state at {path}: stop it first. A second node"
            " needs its own --name or --data"
        ) from None
    with lock:
        yield


def _prepare(database: sqlite3.Connection, path: Path) -> None:
    # With these and the default journal, a power cut loses nothing, and what is deleted is gone.
    database.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON")
    [(application, version, tables)] = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchall()
    if not tables:
        database.executescript(
            f"BEGIN IMMEDIATE; PRAGMA application_id = {_APPLICATION_ID};"
            f"PRAGMA user_version = {FORMAT_VERSION};"
            + "".join(
                f"CREATE TABLE IF NOT EXISTS {name} (key TEXT PRIMARY KEY, value TEXT NOT NULL);"
                for name in _TABLES
            )
            + "COMMIT"
        )
    elif application != _APPLICATION_ID:
        raise InputError(f"{path} is another program's file: choose another --data folder")
    elif version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this gossipknn reads only up to {FORMAT_VERSION}:"
            " upgrade gossipknn"
        )


def _write(database: sqlite3.Connection, table: str, changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if value is None:
            database.execute(f"DELETE FROM {table} WHERE key = ?", [key])
        else:
            text = msgspec.json.encode(value).decode()
            database.execute(f"REPLACE INTO {table} VALUES (?, ?)", [key, text])
