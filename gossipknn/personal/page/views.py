"""What each address of the page shows."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from aiohttp import web

from gossipknn.core.addresses import host_in, name_in
from gossipknn.core.neighborhood import Neighborhood
from gossipknn.data.matching import find_films, match_film, new_film
from gossipknn.data.personal import Entry, Outcome
from gossipknn.data.titles import normalized, split_year
from gossipknn.errors import InputError
from gossipknn.node.absence import KEEP_DAYS
from gossipknn.personal.consent import disclosure
from gossipknn.personal.likeness import likenesses
from gossipknn.personal.page.rendering import PERSON, Screenful, digest, page_number, render
from gossipknn.personal.person import Person
from gossipknn.recommend.answers import Filter
from gossipknn.recommend.recommender import for_group, recommend

SUGGESTIONS, ROWS = 20, 50  # To a page.
MOST_HELD = 100  # Shown at once. Settling those brings up the next.


async def for_you(request: web.Request) -> web.Response:
    person, view = request.app[PERSON], await _view(request)
    suggest = partial(recommend, view, person.catalog())
    return await _suggesting(request, "recommendations", suggest, person.collection.on("watchlist"))


async def tonight(request: web.Request) -> web.Response:
    person, view = request.app[PERSON], await _view(request)
    own, names = view.profiles.users[0], _names_in(view)
    ticked = request.query.getall("with", []) if "asked" in request.query else [own]
    coming = [address for address in names if address in ticked]
    suggest = partial(for_group, view, person.catalog(), coming) if coming else None
    return await _suggesting(request, "tonight", suggest, [], names=names, coming=coming)


async def films(request: web.Request) -> web.Response:
    if text := request.query.get("q", "").strip():
        return await _search(request, text)
    shelves, watched = _shelves(request.app[PERSON]), _watched(request.app[PERSON])
    if (shelf := request.query.get("shelf", "")) not in shelves:
        shelf = "rated"
    page = Screenful.of(shelves[shelf], request, ROWS)
    return render(
        request,
        "films",
        text="",
        new=None,
        shelves=shelves,
        shelf=shelf,
        page=page,
        watched=watched,
    )


async def export(request: web.Request, problem: str = "") -> web.Response:
    person, groups = request.app[PERSON], defaultdict[Outcome, list[Entry]](list)
    for entry in person.export.entries:
        if entry.outcome not in (Outcome.MATCHED, Outcome.OFF_SCALE):
            groups[entry.outcome].append(entry)
    doubtful = groups.pop(Outcome.DOUBTFUL, [])
    causes = [outcome for outcome in Outcome if outcome in groups]
    wanted = (one for one in causes if one.name.lower() == request.query.get("rows"))
    shown = next(wanted, causes[0] if causes else Outcome.MATCHED)
    return render(
        request,
        "export",
        400 if problem else 200,
        problems={"export": problem} if problem else {},
        watched=len(_watched(person)),
        doubtful=doubtful[:MOST_HELD],
        most_held=MOST_HELD,
        groups={outcome: groups[outcome] for outcome in causes},
        shown=shown,
        page=Screenful.of(groups.get(shown, []), request, ROWS),
    )


async def neighbors(request: web.Request) -> web.Response:
    view = await _view(request)
    everyone = await asyncio.to_thread(likenesses, view.profiles)
    page = Screenful.of(sorted(everyone, key=lambda one: (one.grade, one.gap)), request, ROWS)
    return render(request, "neighbors", page=page, names=_names_in(view), keep_days=KEEP_DAYS)


async def neighbor(request: web.Request) -> web.Response:
    view, address = await _view(request), request.query.get("who", "")
    everyone = await asyncio.to_thread(likenesses, view.profiles)
    one = next((one for one in everyone if one.address == address), None)
    if one is None:
        return render(request, "neighbor", name="a former member", one=None)
    lists = {
        "common": one.common,
        "agree": one.agreements,
        "disagree": one.disagreements,
        "tips": [item for item in one.favorites if item not in view.seen],
    }
    if (shown := request.query.get("films", "")) not in lists:
        shown = "common" if one.common else "tips"
    page, name = Screenful.of(lists[shown], request, ROWS), _names_in(view)[address]
    return render(request, "neighbor", name=name, one=one, lists=lists, shown=shown, page=page)


async def sharing(request: web.Request) -> web.Response:
    person = request.app[PERSON]
    if not person.member:
        raise web.HTTPSeeOther("/join")
    return render(request, "sharing", disclosure=terms_for(person))


async def join(request: web.Request, **problems: str) -> web.Response:
    person = request.app[PERSON]
    if person.member:
        raise web.HTTPSeeOther("/")
    status, shown = 400 if problems else 200, offer_to(person)
    return render(
        request,
        "join",
        status,
        path="/join",
        problems=problems,
        disclosure=terms_for(person),
        digest=shown,
    )


async def status(request: web.Request) -> web.Response:
    return render(request, "layout")


ROUTES = [
    web.get("/", for_you),
    web.get("/tonight", tonight),
    web.get("/films", films),
    web.get("/export", export),
    web.get("/neighbors", neighbors),
    web.get("/neighbor", neighbor),
    web.get("/sharing", sharing),
    web.get("/join", join),
    web.get("/status", status),
]


def terms_for(person: Person) -> dict[str, str]:
    members = person.member.driver.connection.members if person.member else None
    return disclosure(person.name, person.access, person.collection, members)


def offer_to(person: Person) -> str:
    """Stands for what a yes would share, and with whom."""
    return digest((terms_for(person), sorted(person.collection.shared_profile)))


async def _view(request: web.Request) -> Neighborhood:
    if member := request.app[PERSON].member:
        return await member.own_view()
    raise web.HTTPSeeOther("/join")


async def _suggesting(
    request: web.Request,
    template: str,
    suggest: Callable[..., Sequence[object]] | None,
    exclude: list[str],
    **values: Any,
) -> web.Response:
    person, number, problems = request.app[PERSON], page_number(request), {}
    found: Sequence[object] = []
    try:
        years = [_year(request.query.get(end, "")) for end in ("from", "to")]
        only = Filter(request.query.get("genre") or None, years[0], years[1], tuple(exclude))
        if suggest:
            count, variety = number * SUGGESTIONS + 1, person.preferences.variety
            found = await asyncio.to_thread(suggest, count, only, variety=variety)
    except InputError as error:
        problems["filter"] = str(error)
    rows = found[(number - 1) * SUGGESTIONS :]
    values["page"] = Screenful(rows[:SUGGESTIONS], number, len(rows) > SUGGESTIONS)
    genres = {genre for film in person.catalog().values() for genre in film.genres}
    values["genres"] = sorted(genres - {"IMAX"})
    return render(request, template, 400 if problems else 200, problems=problems, **values)


async def _search(request: web.Request, text: str) -> web.Response:
    person = request.app[PERSON]
    catalog, own = person.catalog(), person.collection.films
    items = await asyncio.to_thread(find_films, catalog, text, None)
    items.sort(key=lambda item: item not in own)
    new, typed, problems = None, None, {}
    if split_year(text)[1] and not (await asyncio.to_thread(match_film, catalog, text)).item:
        try:
            new, typed = new_film(text)
        except InputError as error:
            problems["search"] = str(error)
    return render(
        request,
        "films",
        problems=problems,
        text=text,
        page=Screenful.of(items, request, SUGGESTIONS),
        own=sum(item in own for item in items),
        new=None if new in catalog else new,
        typed=typed,
        watched=_watched(person),
    )


def _shelves(person: Person) -> dict[str, list[str]]:
    collection, films = person.collection, person.collection.films
    profile = collection.profile
    by_title = partial(sorted, key=lambda item: normalized(films[item].title))
    known = [item for item in person.well_known if item not in films]
    shelves = {
        "watchlist": set(collection.on("watchlist")),
        "seen": {*collection.on("seen"), *_watched(person)},
        "dismissed": set(collection.on("dismissed")),
    }
    return {
        "rated": sorted(by_title(profile), key=lambda item: -profile[item]),
        **{name: by_title(items - profile.keys()) for name, items in shelves.items()},
        "private": by_title(collection.private),
        **({"known": known} if known else {}),
    }


def _watched(person: Person) -> set[str]:
    """A doubtful row's candidates are not recommended either, but most were never seen."""
    doubtful = (entry for entry in person.export.entries if entry.outcome is Outcome.DOUBTFUL)
    guesses = {item for entry in doubtful for item in entry.candidates}
    return person.collection.state.watched.rows.keys() - guesses


def _names_in(view: Neighborhood) -> dict[str, str]:
    """By address, the person first. Anyone may take any name, so namesakes get their host's."""
    own, *others = view.profiles.users
    counts = Counter(["You", *map(name_in, view.profiles.users)])
    names = {
        one: name if counts[name := name_in(one)] == 1 else f"{name} ({host_in(one)})"
        for one in sorted(others, key=lambda address: name_in(address).casefold())
    }
    return {own: "You", **names}


def _year(text: str) -> int | None:
    if not (text := text.strip()):
        return None
    if len(text) == 4 and text.isdecimal():
        return int(text)
    raise InputError(f"“{text[:20]}” is not a year: write four digits, such as 1995")
