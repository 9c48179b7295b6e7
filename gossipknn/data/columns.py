"""Which columns of a table hold the user, the item, the rating and the time."""

from collections.abc import Sequence

from gossipknn.data.layout import plain
from gossipknn.errors import InputError

Roles = dict[str, int]  # "user", "item" and perhaps "rating", "time" and "year", by position.


def _with_ids(nouns: str) -> list[str]:
    return [noun + ending for ending in ("id", "", "s", "name") for noun in nouns.split()]


# As `plain` spells them. Where a header has several, the earliest counts.
NAMES = {
    "user": [*_with_ids("user customer reviewer member person peer viewer rater"), "uid"],
    "item": [
        *_with_ids("item movie film product book anime artist song track game business"),
        *("iid", "asin", "isbn", "title", "movietitle", "filmtitle"),
    ],
    "rating": ["rating", "ratings", "userrating", "bookrating", "stars", "score", "overall"],
    "time": ["timestamp", "time", "datetime", "date", "ratedat", "daterated", "createdat", "ts"],
}
TITLE_NAMES = ["title", "movietitle", "filmtitle", "movie", "film"]
ITEM_ID_NAMES = [name for name in NAMES["item"] if "title" not in name]
_KNOWN = {"", "index", "unnamed", "year", "genres"}.union(*NAMES.values())
_REMEDY = "name the columns with --columns USER,ITEM[,RATING[,TIME]], by header or number from 1"


def is_known_name(name: str) -> bool:
    return plain(name) in _KNOWN


def named_roles(header: Sequence[str]) -> Roles:
    """The roles that a header's names tell."""
    names = [plain(name) for name in header]
    roles = {}
    for role, candidates in NAMES.items():
        if name := next((name for name in candidates if name in names), None):
            roles[role] = names.index(name)
    return roles


def is_header(fields: Sequence[str], columns: str | None) -> bool:
    if columns and (wanted := {_key(name) for name in _parts(columns) if not name.isdecimal()}):
        return wanted - {""} <= set(map(_key, fields)) and wanted != {""}
    return {"user", "item"} <= named_roles(fields).keys()


def choose_roles(header: Sequence[str] | None, width: int, columns: str | None) -> Roles:
    """By the `--columns` option, else by the header, else by position."""
    if columns:
        return _given_roles(header or [], width, columns)
    if header is None:
        if width > len(NAMES):
            raise InputError(f"it has {width} columns and no header: {_REMEDY}")
        return dict(zip(NAMES, range(width), strict=False))

    roles = named_roles(header)
    for role in ("user", "item"):
        if role not in roles:
            raise InputError(f"no column of {_listed(header)} names the {role}: {_REMEDY}")
    names = [plain(name) for name in header]
    for position in roles.values():
        if names.count(names[position]) > 1:
            raise InputError(f"two columns are called {header[position]!r}: {_REMEDY}")
    # To ignore ratings that go by another name would turn every dislike into a like.
    unknown = [name for name in header if not is_known_name(name)]
    if "rating" not in roles and unknown:
        raise InputError(f"cannot tell whether {_listed(unknown)} holds ratings: {_REMEDY}")
    if names[roles["item"] : roles["item"] + 2] in ([title, "year"] for title in TITLE_NAMES):
        roles["year"] = roles["item"] + 1  # Or a film and its remake would be one item.
    return roles


def _given_roles(header: Sequence[str], width: int, columns: str) -> Roles:
    parts = _parts(columns)
    if not 2 <= len(parts) <= len(NAMES) or not all(parts[:2]):
        raise InputError(f"cannot use --columns {columns!r}: {_REMEDY}")
    names = [_key(name) for name in header]
    roles = {}
    for role, part in zip(NAMES, parts, strict=False):
        if part.isdecimal() and 1 <= int(part) <= width:
            roles[role] = int(part) - 1
        elif part and _key(part) in names:
            roles[role] = names.index(_key(part))
        elif part:
            found = _listed(header) if header else f"1 to {width}"
            raise InputError(f"it has no column {part!r}: give --columns some of {found}")
    if len(set(roles.values())) < len(roles):
        raise InputError(f"--columns {columns!r} names a column twice: {_REMEDY}")
    return roles


def _parts(columns: str) -> list[str]:
    return [part.strip() for part in columns.split(",")]


def _key(name: str) -> str:
    return name.strip().casefold()


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20])
