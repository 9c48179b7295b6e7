"""Which columns of a table hold the user, the item, the rating and the time."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from gossipknn.data.layout import number_in, plain
from gossipknn.errors import InputError

Roles = dict[str, int]  # "user", "item" and perhaps "rating", "time" and "year", by position.


def _with_ids(nouns: str) -> list[str]:
    return [noun + ending for ending in ("id", "", "s", "name") for noun in nouns.split()]


# As `plain` spells them. Where a header has several, the earliest counts.
TITLE_NAMES = [
    *("title", "movietitle", "filmtitle", "gametitle", "booktitle"),
    *("movie", "film", "movies", "films", "moviename", "filmname"),
]
ITEM_ID_NAMES = [
    *_with_ids("item movie film product book anime artist song track game business"),
    *("iid", "asin", "parentasin", "isbn"),
]
STAR_NAMES = [
    *("yourrating", "yourated", "myrating", "rating", "ratings", "userrating", "bookrating"),
    *("rating10", "stars", "score", "overall"),
]
WHOLE_COUNT_NAMES = [
    *("plays", "playcount", "listens", "listencount", "scrobbles", "count", "counts"),
    *("clicks", "views", "purchases"),
]
COUNT_NAMES = [
    *WHOLE_COUNT_NAMES,
    "weight",
    "hours",
    "hoursplayed",
    "minutes",
    "playtime",
    "quantity",
]
NAMES = {
    "user": [*_with_ids("user customer reviewer member person peer viewer rater"), "uid"],
    "item": [*ITEM_ID_NAMES, *(name for name in TITLE_NAMES if name not in ITEM_ID_NAMES)],
    "rating": [*STAR_NAMES, *COUNT_NAMES],
    "time": [
        *("timestamp", "time", "datetime", "date", "ratedat", "daterated", "createdat", "ts"),
        "unixreviewtime",
    ],
}
_KNOWN = {"", "index", "unnamed", "year", "genres"}.union(*NAMES.values())
_REMEDY = "name the columns with --columns USER,ITEM[,RATING[,TIME]], by header or number from 1"
_OPTIONS = {
    "values": ("stars", "counts"),
    "unrated": ("none", "NUMBER"),
    "rows": ("users", "items"),
}


class Reading(NamedTuple):
    """What the user says of a table in `--columns`. Whatever is empty is guessed."""

    columns: tuple[str, ...] = ()  # Of the user, item, rating and time: by header, or from "1".
    values: str = ""  # "stars" or "counts"
    unrated: str = ""  # The number that means "seen but not rated", or "none".
    rows: str = ""  # In a grid, "users" or "items".

    @classmethod
    def of(cls, text: str | None) -> Self:
        """From text such as "who,song,n,values=counts"."""
        if not isinstance(text, str | None):
            raise InputError(f"columns is {text!r}: write it as text, such as 'who,film,stars'")
        columns, options = [], {}
        for part in map(str.strip, text.split(",") if text else ()):
            name, equals, value = map(_key, part.partition("="))
            if not equals or name not in _OPTIONS:
                columns.append(part)
            elif ("NUMBER" if number_in(value) is not None else value) in _OPTIONS[name]:
                options[name] = value
            else:
                choices = " or ".join(f"{name}={choice}" for choice in _OPTIONS[name])
                raise InputError(f"cannot use {part!r} in --columns: write {choices}")
        if columns and (not 2 <= len(columns) <= len(NAMES) or not all(columns[:2])):
            raise InputError(
                f"cannot use --columns {text!r}: give USER,ITEM[,RATING[,TIME]], by header or "
                "number from 1, or any of values=, unrated= and rows="
            )
        if columns and "rows" in options:
            raise InputError(f"cannot use --columns {text!r}: for a grid, give rows= alone")
        return cls(tuple(columns), **options)


def is_known_name(name: str) -> bool:
    return plain(name) in _KNOWN


def named_roles(header: Sequence[str]) -> Roles:
    """The roles that a header's names tell."""
    names = [plain(name) for name in header]
    roles = {}
    for role, candidates in NAMES.items():
        if name := next((name for name in candidates if name in names), None):
            roles[role] = names.index(name)
    if "user" not in roles and "item" in roles and "name" in names:  # As a web form writes it.
        return {"user": names.index("name"), **roles}
    return roles


def is_header(fields: Sequence[str], reading: Reading) -> bool:
    if wanted := {_key(name) for name in reading.columns if name and not name.isdecimal()}:
        return wanted <= set(map(_key, fields))
    return {"user", "item"} <= named_roles(fields).keys()


def choose_roles(header: Sequence[str] | None, width: int, reading: Reading) -> Roles:
    """By the `--columns` option, else by the header, else by position."""
    if reading.columns:
        return _given_roles(header or [], width, reading.columns)
    if header is None:
        if width > len(NAMES):
            raise InputError(
                f"it has {width} columns and no header: {_REMEDY} "
                "(or for a grid, --columns rows=users or rows=items)"
            )
        return dict(zip(NAMES, range(width), strict=False))

    roles = named_roles(header)
    for role in ("user", "item"):
        if role not in roles:
            raise InputError(f"no column of {listed(header)} names the {role}: {_REMEDY}")
    names = [plain(name) for name in header]
    for position in roles.values():
        if names.count(names[position]) > 1:
            raise InputError(f"two columns are called {header[position]!r}: {_REMEDY}")
    # To ignore ratings that go by another name would turn every dislike into a like.
    others = (name for at, name in enumerate(header) if at not in roles.values())
    if "rating" not in roles and (unknown := [name for name in others if not is_known_name(name)]):
        raise InputError(f"cannot tell whether {listed(unknown)} holds ratings: {_REMEDY}")
    if names[roles["item"] : roles["item"] + 2] in ([title, "year"] for title in TITLE_NAMES):
        roles["year"] = roles["item"] + 1  # Or a film and its remake would be one item.
    return roles


def listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(repr(name[:40]) for name in names[:most]) + ", ..." * (len(names) > most)


def _given_roles(header: Sequence[str], width: int, columns: Sequence[str]) -> Roles:
    names = [_key(name) for name in header]
    roles = {}
    for role, part in zip(NAMES, columns, strict=False):
        if part.isdecimal() and 1 <= int(part) <= width:
            roles[role] = int(part) - 1
        elif part and _key(part) in names:
            roles[role] = names.index(_key(part))
        elif part:
            found = listed(header) if header else f"1 to {width}"
            raise InputError(f"it has no column {part!r}: give --columns some of {found}")
    if len(set(roles.values())) < len(roles):
        raise InputError(f"--columns {','.join(columns)!r} names a column twice: {_REMEDY}")
    return roles


def _key(name: str) -> str:
    return name.strip().casefold()
