"""What each address of the page shows or does."""

import asyncio
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.typedefs import Handler
from jinja2 import Environment, PackageLoader, StrictUndefined

from gossipknn.core.addresses import host_in, name_in
from gossipknn.core.neighborhood import Neighborhood
from gossipknn.data.catalog import Film
from gossipknn.data.titles import exact_films, find_films, identify_film, split_year
from gossipknn.errors import InputError
from gossipknn.personal.archive import KEEP_DAYS
from gossipknn.personal.collection import STARS
from gossipknn.personal.consent import disclosure
from gossipknn.personal.member import Member
from gossipknn.personal.membership import audience_of
from gossipknn.personal.page.server import TOKEN
from gossipknn.recommend.answers import Filter
from gossipknn.recommend.recommender import recommend

Number = TypeVar("Number", int, float)

RECOMMENDATIONS, FILMS_PER_PAGE, FILMS_IN_COMMON = 20, 50, 30
_KEPT_IN_ADDRESS = ("genre", "from", "to", "q", "page")

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Neighbor(NamedTuple):
    name: str
    host: str
    similarity: float
    last_seen: date | None  # None while it is online.
    rated: int
    common: list[tuple[str, float, float]]  # Item, own stars and theirs; the best for both first.


class Views:
    def __init__(self, member: Member) -> None:
        self._member = member

    def routes(self) -> list[web.AbstractRouteDef]:
        return [
            web.get("/", self._explaining_errors(self._recommendations)),
            web.get("/films", self._explaining_errors(self._films)),
            web.get("/neighbors", self._neighbors),
            web.get("/sharing", self._sharing),
            web.get("/status", self._status),
            web.post("/rate", self._explaining_errors(self._rate)),
            web.static("/static", Path(__file__).with_name("static")),
        ]

    async def _recommendations(self, request: web.Request) -> web.Response:
        query = request.query
        years = (_number(query.get(end, ""), int) for end in ("from", "to"))
        only = Filter(query.get("genre") or None, *years)
        view, catalog = await self._member.own_view(), self._member.own_catalog()
        films = await asyncio.to_thread(recommend, view, catalog, RECOMMENDATIONS, only)
        in_view = (catalog[item] for item in view.profiles.items if item in catalog)
        genres = sorted({genre for film in in_view for genre in film.genres})
        return self._render(
            request,
            "recommendations",
            films=films,
            only=only,
            genres=genres,
            peers=len(view.profiles.users) - 1,
        )

    async def _films(self, request: web.Request) -> web.Response:
        text, catalog = request.query.get("q", "").strip(), self._member.own_catalog()
        page, new = max(_number(request.query.get("page", ""), int) or 1, 1), None
        if text:
            items = await asyncio.to_thread(find_films, catalog, text)
            if split_year(text)[1] and not exact_films(catalog, text):
                new = _typed_film(catalog, text)[1]
        else:
            profile, private = (
                self._member.collection.profile,
                self._member.collection.private,
            )
            items = sorted(
                profile.keys() | private.keys(),
                key=lambda item: (-profile.get(item, 0), catalog[item].title),
            )
        return self._render(
            request,
            "films",
            text=text,
            items=items[(page - 1) * FILMS_PER_PAGE : page * FILMS_PER_PAGE],
            count=len(items),
            new=new,
            page=page,
            has_more=page * FILMS_PER_PAGE < len(items),
        )

    async def _neighbors(self, request: web.Request) -> web.Response:
        view, live = await self._member.own_view(), self._member.live_neighborhood()
        online = live.profiles.users if live else []
        last_seen = {
            address: date.fromtimestamp(entry.seen)
            for address, entry in self._member.archive.entries.items()
            if address not in online
        }
        return self._render(
            request,
            "neighbors",
            neighbors=_neighbors_in(view, last_seen),
            most_in_common=FILMS_IN_COMMON,
            keep_days=KEEP_DAYS,
        )

    async def _sharing(self, request: web.Request) -> web.Response:
        member, access = self._member, self._member.driver.connection.access
        return self._render(
            request,
            "sharing",
            audience=audience_of(access),
            disclosure=disclosure(member.name, access, member.collection),
        )

    async def _status(self, request: web.Request) -> web.Response:
        return self._render(request, "status")

    async def _rate(self, request: web.Request) -> web.Response:
        form = {name: str(value) for name, value in (await request.post()).items()}
        catalog, item = self._member.own_catalog(), form.get("item", "")
        if item in catalog:
            film = catalog[item]
        elif item in (await self._member.own_view()).profiles.items:
            film = Film(item)
        else:
            item, film = _typed_film(catalog, form.get("title", ""))
        stars = 0 if "remove" in form else _number(form.get("stars", ""), float)
        row = _number(form.get("row", ""), int) or 1
        # Only what was changed on the form counts, or an old tab could share a private film.
        is_private = "private" in form
        if stars is not None and stars != _number(form.get("had_stars", ""), float):
            self._member.collection.change(item, film, stars=stars)
        if is_private != ("was_private" in form):
            self._member.collection.change(item, film, is_private=is_private)
        await self._member.share()
        path = "/" if form.get("back") == "/" else "/films"
        query = urlencode({**_kept(request), "saved": item})
        raise web.HTTPSeeOther(f"{path}?{query}#row-{row}")

    def _explaining_errors(self, handler: Handler) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                return await handler(request)
            except (InputError, OSError) as error:
                status = 400 if isinstance(error, InputError) else 500
                return self._render(request, "problem", status, problem=str(error))

        return handle

    def _render(
        self, request: web.Request, template: str, status: int = 200, **values: object
    ) -> web.Response:
        member, live = self._member, self._member.live_neighborhood()
        html = _TEMPLATES.get_template(f"{template}.html").render(
            member=member,
            catalog=member.own_catalog(),
            profile=member.collection.profile,
            state=member.collection.state,
            neighbors_online=live.neighbor_count if live else 0,
            path=request.path,
            kept=_kept(request),
            saved=request.query.get("saved"),
            token=request.app[TOKEN],
            star_choices=STARS,
            **values,
        )
        body = html.encode(errors="replace")  # A file's name need not be valid Unicode.
        return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")


def _neighbors_in(view: Neighborhood, last_seen: dict[str, date]) -> list[Neighbor]:
    own, neighbors = view.profiles.profile(0), []
    for row in range(1, 1 + view.neighbor_count):
        address, theirs = view.profiles.users[row], view.profiles.profile(row)
        common = [(item, own[item], stars) for item, stars in theirs.items() if item in own]
        common.sort(key=lambda film: -film[1] * film[2])
        name, host, similarity = name_in(address), host_in(address), float(view.similarities[row])
        neighbors.append(
            Neighbor(name, host, similarity, last_seen.get(address), len(theirs), common)
        )
    return neighbors


def _typed_film(catalog: dict[str, Film], text: str) -> tuple[str, Film]:
    if "\0" in text:
        raise InputError("a title cannot hold the character NUL")
    return identify_film(catalog, text)


def _kept(request: web.Request) -> dict[str, str]:
    """The filter, search and page number, which outlast a rating."""
    return {name: request.query[name] for name in _KEPT_IN_ADDRESS if request.query.get(name)}


def _number(text: str, kind: Callable[[str], Number]) -> Number | None:
    try:
        return kind(text) if text.strip() else None
    except ValueError:
        raise InputError(f"{text[:40]!r} is not a number that fits there") from None
