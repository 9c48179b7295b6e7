"""Turning what a view has found into HTML, with all that every page shows."""

import hashlib
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple, Self

from aiohttp import web
from aiohttp.typedefs import Handler
from jinja2 import Environment, PackageLoader, StrictUndefined

from gossipknn.data.catalog import Film
from gossipknn.data.matching import Matcher
from gossipknn.data.personal import Entry, Outcome
from gossipknn.data.titles import natural_title, split_year
from gossipknn.personal.person import Person
from gossipknn.recommend.scale import off_scale

PERSON = web.AppKey("person", Person)
TOKEN = web.AppKey("token", str)  # Every form must bring it back.
MAX_UPLOAD_BYTES = 100_000_000
MAX_PAGE = 10_000
_STAMPS = ContextVar[dict[str, str]]("stamps")  # Of the request in hand.


class Screenful(NamedTuple):
    """One screenful of a list."""

    rows: Sequence[Any]
    number: int
    has_more: bool
    total: int = 0  # With `last`, 0 if it is not known.
    last: int = 0

    @classmethod
    def of(cls, rows: Sequence[Any], request: web.Request, size: int) -> Self:
        last = max(-(-len(rows) // size), 1)
        number = min(page_number(request), last)
        return cls(rows[(number - 1) * size :][:size], number, number < last, len(rows), last)


def page_number(request: web.Request) -> int:
    text = request.query.get("page", "")[:9]
    return min(max(int(text), 1), MAX_PAGE) if text.isdecimal() else 1


def plural(count: float, one: str, many: str = "") -> str:
    return f"{count:,g} {one if count == 1 else many or one + 's'}"


def sentence(text: object) -> str:
    text = str(text).strip()
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _name_and_rest(title: str) -> tuple[str, str]:
    """Cuts "Amelie (Le fabuleux destin d'Amélie Poulain) (2001)" before the first bracket."""
    name, bracket, rest = natural_title(title).partition(" (")
    return name, bracket + rest


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "plural": plural,
    "sentence": sentence,
    "natural": natural_title,
    "reason": lambda film: replace(
        film, because=tuple(_name_and_rest(title)[0] for title in film.because)
    ).reason(),
    "name": lambda title: _name_and_rest(title)[0],
    "rest": lambda title: _name_and_rest(title)[1],
}


def render(request: web.Request, template: str, status: int = 200, **values: Any) -> web.Response:
    """`problems` gives what went wrong, by the name of the form to show it beside."""
    person = request.app[PERSON]
    collection, state, entries = person.collection, person.collection.state, person.export.entries
    catalog, profile, standing = person.catalog(), collection.profile, person.standing
    others = person.member.others() if person.member else {}
    online = sorted(address for address, other in others.items() if other.is_online)

    def link(**changes: object) -> str:
        kept = [(name, value) for name, value in request.query.items() if name not in changes]
        added = [(name, str(value)) for name, value in changes.items() if value is not None]
        return str(request.rel_url.with_query(kept + added))

    shared = {
        "person": person,
        "standing": standing,
        "preferences": person.preferences,
        "members": len(others),
        "online": online,
        "last_seen": lambda address: _since(others[address].seen) if address in others else "",
        "stamps": _STAMPS.get(),
        "profile": profile,
        "notes": state.notes.rows,
        "exported": state.exported.rows,
        "choices": state.choices.rows,
        "held": [item for item, note in state.notes.rows.items() if note.held_for],
        "doubts": sum(entry.outcome is Outcome.DOUBTFUL for entry in entries),
        "off_scale": _off_scale(person, profile),
        "film_of": lambda item: catalog.get(item) or values.get("typed") or Film(item),
        "path": request.path,  # Unless a view answers for another's form.
        "request_path": request.path,
        "query": request.query,
        "link": link,
        "token": request.app[TOKEN],
        "most_bytes": MAX_UPLOAD_BYTES,
        "problems": {},
        "receipt": None,
    }
    html = _TEMPLATES.get_template(f"{template}.html").render(shared | values)
    body = html.encode(errors="replace")  # A file's name need not be valid Unicode.
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")


@web.middleware
async def stamping(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Before a list is worked out, so that news which comes meanwhile is not taken as shown."""
    _STAMPS.set(_stamps(request.app[PERSON]))
    return await handler(request)


def _stamps(person: Person) -> dict[str, str]:
    """They change when the lists would. The script asks for them every few seconds."""
    state, member = person.collection.state, person.member
    own = frozenset(state.notes.rows.items()), person.export.entries, person.preferences
    club = (
        person.standing,
        member and frozenset((who, one.is_online) for who, one in member.others().items()),
        member and (member.problem, member.is_mismatched),
        person.export.problem,
        person.background_problem,
        frozenset(
            (address, frozenset(kept.profile.items()), frozenset(kept.films.items()))
            for address, kept in state.archive.rows.items()
        ),
    )
    return {"own": f"{hash(own):x}", "club": f"{hash(club):x}"}


def _off_scale(person: Person, profile: dict[str, float]) -> list[Entry]:
    """The export's slips, such as 45 for 4.5, but for those that were mended on the page."""
    odd, notes = set(off_scale(profile)), person.collection.state.notes.rows
    mended = Matcher({item: note.film for item, note in notes.items() if note.stars})
    return [
        entry
        for entry in person.export.entries
        if (entry.outcome is Outcome.OFF_SCALE or entry.item in odd)
        and not mended.match([split_year(entry.film.title)[0]], entry.film.year).item
    ]


def _since(seen: float) -> str:
    days = (date.today() - date.fromtimestamp(seen)).days
    return ", last here " + (
        ("today", "yesterday")[max(days, 0)] if days < 2 else f"{days} days ago"
    )
