"""What each form of the page does."""

from typing import Any, NamedTuple, get_args
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from gossipknn.data.catalog import Film
from gossipknn.data.matching import new_film
from gossipknn.errors import InputError
from gossipknn.personal.page import views
from gossipknn.personal.page.rendering import PERSON, plural, render
from gossipknn.personal.state import Annotation, Preferences, Shelf

# A NetworkError is an OSError too, as is a full disk.
MENDABLE = (InputError, OSError)
_SHELVED = {
    "": "off that list",
    "seen": "marked as seen",
    "dismissed": "not interested",
    "watchlist": "on your watchlist",
}


class Receipt(NamedTuple):
    row: str
    text: str
    undo: tuple[str, str] | None = None  # A button's name and value. None if nothing was saved.


async def change_film(request: web.Request) -> web.Response:
    person, form = request.app[PERSON], await _form(request)
    item, film = form.get("item", ""), None
    try:
        item, film = await _film_in(request, item, form.get("title", ""))
        changes, text, undo = _change_in(form, person.collection.note_of(item, film))
        person.collection.change(item, film, **changes)
        await person.share()
    except MENDABLE as error:
        return _row(request, Receipt(item, f"not saved: {error}"), entry=None, typed=film)
    return _row(request, Receipt(item, text, undo), entry=None, typed=film)


async def choose_film(request: web.Request) -> web.Response:
    """The choice is "=" and an item, "=" alone for none of the candidates, or empty to undo."""
    person, form = request.app[PERSON], await _form(request)
    key, choice = form.get("key", ""), form.get("choice", "")
    entry = next((one for one in person.export.entries if one.key == key and one.candidates), None)
    if entry is None or choice[1:] not in ("", *entry.candidates):
        return _problem(request, "your export has changed since this page was made: reload it")
    before = person.collection.state.choices.rows.get(key)
    try:
        await person.export.choose(key, choice[1:] if choice else None)
        await person.share()
    except MENDABLE as error:
        return _row(request, Receipt(key, f"not saved: {error}"), entry=entry)
    undo = "choice", "" if before is None else f"={before}"
    entry = next((one for one in person.export.entries if one.key == key), entry)
    return _row(request, Receipt(key, "settled" if choice else "as it was", undo), entry=entry)


async def settle_held(request: web.Request) -> web.Response:
    person, form = request.app[PERSON], await request.post()
    for item, note in person.collection.private.items():
        if note.held_for and item in form.getall("item", []):
            person.collection.change(item, note.film, is_private=form.get("private") != "")
    await person.share()
    raise web.HTTPSeeOther("/export")


async def receive_export(request: web.Request) -> web.Response:
    person, file = request.app[PERSON], (await request.post()).get("export")
    try:
        if not (isinstance(file, web.FileField) and person.takes_drops):
            raise InputError("no export came with that: choose the file again")
        with file.file:
            await person.export.receive(file.filename, file.file.read())
        await person.share()
    except MENDABLE as error:
        if person.member:
            return await views.export(request, str(error))
        return await views.join(request, export=str(error))
    raise web.HTTPSeeOther("/export" if person.member else "/join")


async def prefer(request: web.Request) -> web.Response:
    person, form = request.app[PERSON], await _form(request)
    person.prefer(
        **{name: bool(form[name]) for name in Preferences.__struct_fields__ & form.keys()}
    )
    await person.share()
    raise web.HTTPSeeOther(_back(request))


async def agree(request: web.Request) -> web.Response:
    person, form = request.app[PERSON], await _form(request)
    try:
        if form.get("shown") != views.offer_to(person):
            raise InputError("what would be shared has changed since you looked: check it again")
        await person.agree()
    except MENDABLE as error:
        return await views.join(request, join=f"nothing was shared, because {error}")
    raise web.HTTPSeeOther("/")


async def leave(request: web.Request) -> web.Response:
    try:
        await request.app[PERSON].leave()
    except MENDABLE as error:
        return await views.join(request, leave=str(error))
    raise web.HTTPSeeOther("/join")


ROUTES = [
    web.post("/film", change_film),
    web.post("/choice", choose_film),
    web.post("/held", settle_held),
    web.post("/export", receive_export),
    web.post("/preferences", prefer),
    web.post("/join", agree),
    web.post("/leave", leave),
]


@web.middleware
async def explaining_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except MENDABLE as error:
        return _problem(request, str(error))


async def _form(request: web.Request) -> dict[str, str]:
    return {name: str(value) for name, value in (await request.post()).items()}


async def _film_in(request: web.Request, item: str, title: str) -> tuple[str, Film]:
    """The title must fit too: after a change of catalog, an old tab's ids mean other films."""
    person = request.app[PERSON]
    film = person.catalog().get(item)
    if film and film.title.split() == title.split():
        return item, film
    is_untitled = not film and title == item
    if is_untitled and person.member and item in (await person.member.own_view()).profiles.items:
        return item, Film(item)
    if (new := new_film(title))[0] == item:
        return item, film or new[1]
    raise InputError("this page is out of date, so reload it")


def _change_in(
    form: dict[str, str], before: Annotation
) -> tuple[dict[str, Any], str, tuple[str, str]]:
    """The fields of the note to set, what to say of that, and the button that takes it back."""
    if "stars" in form:
        undo = "stars", "" if before.stars is None else f"{before.stars:g}"
        if not form["stars"]:
            return {"stars": None}, "as it was", undo
        try:
            stars = float(form["stars"])
        except ValueError:
            raise InputError("that is no number of stars") from None
        return {"stars": stars}, plural(stars, "star") if stars else "rating removed", undo
    if "private" in form:
        is_private = bool(form["private"])
        text = "private" if is_private else "no longer private"
        return {"is_private": is_private}, text, ("private", "yes" * before.is_private)
    if (shelf := form.get("shelf")) in get_args(Shelf):
        return {"shelf": shelf}, _SHELVED[str(shelf)], ("shelf", before.shelf)
    raise InputError("no button was pressed")


def _row(request: web.Request, receipt: Receipt, **values: Any) -> web.Response:
    status = 200 if receipt.undo else 400
    return render(request, "row", status, receipt=receipt, back=_back(request), **values)


def _problem(request: web.Request, problem: str) -> web.Response:
    return render(request, "problem", 400, problems={"page": problem})


def _back(request: web.Request) -> str:
    """The list that the form was on."""
    referrer = urlsplit(request.headers.get("Referer", ""))
    lists = {route.path for route in views.ROUTES}
    return f"{referrer.path}?{referrer.query}".rstrip("?") if referrer.path in lists else "/"
