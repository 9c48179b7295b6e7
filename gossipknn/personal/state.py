"""All that a person's node remembers, in one SQLite file. A change is on disk when it returns."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any, Generic, Literal, TypeVar

import msgspec
from filelock import FileLock, Timeout
from platformdirs import user_data_path

from gossipknn.core.addresses import host_name_for
from gossipknn.data.catalog import Film
from gossipknn.disk import replacing
from gossipknn.errors import InputError
from gossipknn.transport.access import Access

Value = TypeVar("Value")
Shelf = Literal["", "seen", "dismissed", "watchlist"]

# Raise it for any change to the tables, or to the records below, that this code would misread.
FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"gknn")
_SUFFIX = ".sqlite"

# Each script makes the next format from the one before. A new file goes through them all.
_TABLE = "CREATE TABLE {} (key TEXT PRIMARY KEY, value TEXT NOT NULL);".format
_MIGRATIONS = (
    f"PRAGMA application_id = {_APPLICATION_ID};"
    + "".join(map(_TABLE, ("exported", "rated", "private", "archive", "facts"))),
    "".join(map(_TABLE, ("notes", "watched", "choices", "noted")))
    + """
    INSERT INTO notes SELECT key, json_object(
        'film', json(json_extract(value, '$.film')),
        'stars', coalesce(json_extract(value, '$.stars'), 0)
    ) FROM rated;
    INSERT OR IGNORE INTO notes SELECT key, json_object('film', json(value)) FROM private;
    UPDATE notes SET value = json_set(value, '$.is_private', json('true'))
        WHERE key IN (SELECT key FROM private);
    DROP TABLE rated;
    DROP TABLE private;
    """,
)


class AlreadyRunning(InputError):
    """Another process has claimed the state."""


class Exported(msgspec.Struct, frozen=True):
    """A rating in the export."""

    film: Film  # An id alone would mean another film under another catalog.
    stars: float
    key: str = ""  # The export's own name for the row, which outlasts a corrected title.


class Annotation(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the person has said of one film, beyond their export."""

    film: Film
    key: str = ""  # Of its row in the export, if it has ever had one.
    stars: float | None = None  # None leaves it to the export, and 0 takes that rating back.
    is_private: bool = False
    shelf: Shelf = ""
    held_for: str = ""  # The title of a private film that this may be, until the person decides.


class Preferences(msgspec.Struct, frozen=True):
    variety: bool = False
    background: bool = True


class Archived(msgspec.Struct, frozen=True):
    profile: dict[str, float]
    films: dict[str, Film]  # Those that the network's catalog lacks.
    similarity: float
    seen: float  # Seconds since 1970.


class Noted(msgspec.Struct, frozen=True):
    """The newest word that the broker has passed on from a host. No older one is believed."""

    serial: int
    void_at: float  # Seconds since 1970.


class Membership(msgspec.Struct, frozen=True):
    """The network that the person last agreed to share with."""

    name: str
    access: Access
    settings: dict[str, int | str]
    has_left: bool = False
    is_revoked: bool = False


def state_path(host: str, folder: Path | None = None) -> Path:
    return _folder(folder) / (host_name_for(host) + _SUFFIX)


def state_paths(folder: Path | None = None) -> list[Path]:
    return sorted(_folder(folder).glob("*" + _SUFFIX))


def _folder(folder: Path | None) -> Path:
    return folder.expanduser() if folder else user_data_path("gossipknn", appauthor=False)


class Fact(Generic[Value]):
    """An attribute of a `State`, read afresh each time: `leave` writes from another process."""

    def __init__(self, kind: type[Value]) -> None:
        self._kind = kind

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, state: "State", _: type) -> Value | None:
        found = state.database.execute("SELECT value FROM facts WHERE key = ?", [self._name])
        rows = found.fetchall()
        return msgspec.json.decode(rows[0][0], type=self._kind) if rows else None

    def __set__(self, state: "State", value: Value | None) -> None:
        with _saving(state.path):
            _write(state.database, "facts", {self._name: value})


class State:
    """Each table maps a key to JSON. Only the process that has made a `claim` may change one."""

    membership = Fact(Membership)
    naming = Fact(str)  # Stands for the catalog that the stored ids refer to.
    export_path = Fact(str)  # Percent-encoded, as a path need not be valid Unicode.
    preferences = Fact(Preferences)
    page_url = Fact(str)  # Of the process that has the claim, if it serves a page.
    token = Fact(str)  # The page's, kept so that an open tab still works after a restart.

    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self.path, self.database = path, database
        self.exported = Records(database, "exported", Exported)  # By item, as are the next two.
        self.watched = Records(database, "watched", Film)  # In the export, with no rating.
        self.notes = Records(database, "notes", Annotation)
        # The item that the person chose for a doubtful row, by its key; "" for none of them.
        self.choices = Records(database, "choices", str)
        self.archive = Records(database, "archive", Archived)  # By address.
        self.noted = Records(database, "noted", Noted)  # By a digest of the host's name.
        for name, fact in vars(State).items():
            if isinstance(fact, Fact):
                getattr(self, name)  # Damage is to show now, and not in the middle of a run.

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the changes within are kept, or none."""
        try:
            with _saving(self.path), self.database:
                self.database.execute("BEGIN IMMEDIATE")
                yield
        except BaseException:
            for table in vars(self).values():
                if isinstance(table, Records):
                    table.load()
            raise


class Records(Generic[Value]):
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
    if not path.exists():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        # In one step, so that an empty file can only be one that has lost its private marks.
        with replacing(path) as draft, _saving(path):
            draft.touch(0o600)
            with closing(sqlite3.connect(draft, isolation_level=None)) as database:
                _migrate(database, 0)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        try:
            version = _checked_version(database, path)
            _migrate(database, version)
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
        raise AlreadyRunning(
            f"a node is running already with the state at {path}: stop it first. A second node"
            " needs its own --name or --data"
        ) from None
    with lock:
        yield


def _checked_version(database: sqlite3.Connection, path: Path) -> int:
    # With these and the default journal, a power cut loses nothing, and what is deleted is gone.
    # On macOS only fullfsync reaches the disk itself.
    database.executescript(
        "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON"
    )
    [(application, version, page_size, verdict)] = database.execute(
        "SELECT * FROM pragma_application_id, pragma_user_version, pragma_page_size,"
        " pragma_quick_check(1)"
    ).fetchall()
    size = path.stat().st_size
    if size < page_size or size % page_size:  # SQLite would read the missing end as zeros.
        raise sqlite3.DatabaseError("its end is missing" if size else "it is empty")
    if verdict != "ok":
        raise sqlite3.DatabaseError("it is damaged")
    if application != _APPLICATION_ID:
        raise InputError(f"{path} is another program's file: choose another --data folder")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this gossipknn reads only up to {FORMAT_VERSION}:"
            " upgrade gossipknn"
        )
    return int(version)


def _migrate(database: sqlite3.Connection, version: int) -> None:
    if scripts := "".join(_MIGRATIONS[version:]):
        database.executescript(
            f"BEGIN IMMEDIATE; {scripts} PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
        )


@contextmanager
def _saving(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:  # Such as a full disk.
        raise OSError(f"cannot save to {path}: {error}") from error


def _write(database: sqlite3.Connection, table: str, changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if value is None:
            database.execute(f"DELETE FROM {table} WHERE key = ?", [key])
        else:
            text = msgspec.json.encode(value).decode()
            database.execute(f"REPLACE INTO {table} VALUES (?, ?)", [key, text])
