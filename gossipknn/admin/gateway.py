"""A read-only JSON API over HTTP, for a web back end. openapi.yaml describes it."""

import asyncio
import logging
import random
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from hashlib import blake2b
from importlib.resources import files
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from cachetools import TLRUCache

from gossipknn.admin.census import demand
from gossipknn.admin.finding import AmbiguousPeer, Finder, Place
from gossipknn.admin.overview import settled_share
from gossipknn.errors import InputError, NetworkError, UnknownPeer
from gossipknn.recommend.answers import Recommendation
from gossipknn.transport.access import Access
from gossipknn.transport.client import Client
from gossipknn.transport.http import Address, listening, only_by_loopback_name, refusal
from gossipknn.transport.questions import (
    Everybody,
    FilmPage,
    Neighbor,
    Neighbors,
    Question,
    Recommend,
    Similar,
    Visitor,
)

log = logging.getLogger(__name__)

Asked = TypeVar("Asked", bound=Question)
Films = list[Recommendation]

MAX_OPEN_REQUESTS = 1_000  # More would only wait.
MAX_BODY_BYTES = 500_000  # The question must then fit in a packet.
CACHE_BYTES = 200_000_000  # Ten films take about 3 kB.
MIN_TOKEN_LENGTH = 16
_STATUSES = {UnknownPeer: 404, AmbiguousPeer: 409, InputError: 400, NetworkError: 503}
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_LISTS = ("genre", "exclude", "liked", "disliked")  # In a query, each may be repeated.


@asynccontextmanager
async def gateway(
    access: Access, address: Address, token: str | None, cache_s: float
) -> AsyncIterator[str]:
    """Serve while inside, and give the URL."""
    guard = _guard_for(address, token)
    async with Client(access) as client:
        finder = Finder(client)
        await finder.take_census()
        api = Api(finder, cache_s)
        app = web.Application(
            middlewares=[guard, api.explain_failures], client_max_size=MAX_BODY_BYTES
        )
        app.add_routes(api.routes())
        chores = asyncio.gather(finder.keep_census(), api.keep_expiring())
        try:
            async with listening(app, address) as url:
                yield url
        finally:
            chores.cancel()
            await asyncio.gather(chores, return_exceptions=True)


class Api:
    def __init__(self, finder: Finder, cache_s: float) -> None:
        self._finder, self._open = finder, 0

        def expiry(_: object, __: bytes, now: float) -> float:
            return now + cache_s * random.uniform(0.5, 1)  # Or a rush would come back in waves.

        # By the question and the peer's place, which its host has just confirmed and which includes
        # its version: so nothing kept for an erased peer, or an older profile, can be found again.
        self._kept = TLRUCache[tuple[Place | None, bytes], bytes](
            CACHE_BYTES, expiry, getsizeof=len
        )

    def routes(self) -> list[web.RouteDef]:
        lists = {  # A long request does not fit in a URL, so these take a body too.
            "/peers/{peer:.+}/recommendations": self.recommendations,
            "/visitor/recommendations": self.for_visitor,
            "/films/{film:.+}/similar": self.similar,
        }
        return [
            *(route(*each) for each in lists.items() for route in (web.get, web.post)),
            web.get("/recommendations", self.for_everybody, allow_head=False),
            web.get("/peers/{peer:.+}/neighbors", self.neighbors),
            web.get("/ready", self.ready),
            web.get("/openapi.yaml", self.description),
        ]

    async def recommendations(self, request: web.Request) -> web.Response:
        question = await _question_in(request, Recommend)

        async def answer(place: Place) -> bytes:
            ask = partial(place.line.ask, _put_to(place, question))
            return await self._films(place, question, ask, peer=question.peer)

        return await self._from_host_of(question.peer, answer)

    async def for_visitor(self, request: web.Request) -> web.Response:
        question = await _question_in(request, Visitor)
        ask = partial(self._finder.ask_any, question.liked, question)
        return _json(await self._films(None, question, ask))

    async def similar(self, request: web.Request) -> web.Response:
        question = await _question_in(request, Similar)
        ask = partial(self._finder.ask_any, question.film, question)
        return _json(await self._films(None, question, ask, film=question.film))

    async def for_everybody(self, request: web.Request) -> web.StreamResponse:
        """A line for each peer, sent as the hosts work them out."""
        pages = self._pages(await _question_in(request, Everybody))
        first = await anext(pages)  # While a refusal can still have its status.
        response = web.StreamResponse(headers=_HEADERS | {"Content-Type": "application/jsonl"})
        await response.prepare(request)
        try:
            await response.write(first)
            async for page in pages:
                await response.write(page)
        except (InputError, ConnectionError) as error:
            log.warning("everybody's films were cut off: %s", error)
            if request.transport:
                request.transport.abort()  # Ended in good order, a part would pass for the whole.
        return response

    async def neighbors(self, request: web.Request) -> web.Response:
        question = await _question_in(request, Neighbors)

        async def answer(place: Place) -> bytes:  # Never kept, as it names other users.
            found = await place.line.ask(_put_to(place, question), list[Neighbor])
            return msgspec.json.encode({"peer": question.peer, "neighbors": found})

        return await self._from_host_of(question.peer, answer)

    async def description(self, _: web.Request) -> web.Response:
        text = files(__package__).joinpath("openapi.yaml").read_bytes()
        return web.Response(body=text, content_type="application/yaml")

    async def ready(self, _: web.Request) -> web.Response:
        problem, hosts = self._finder.problem, list(self._finder.hosts.values())
        peers, settled = sum(host.peers for host in hosts), settled_share(hosts)
        figures = {"hosts": len(hosts), "peers": peers, "settled": settled}
        body = {"ready": not problem, "problem": problem or None, **figures}
        return web.json_response(body, status=503 if problem else 200)

    async def keep_expiring(self) -> None:
        while True:  # Or an idle gateway would keep an erased user's films in its memory.
            await asyncio.sleep(1)
            self._kept.expire()

    @web.middleware
    async def explain_failures(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if self._open >= MAX_OPEN_REQUESTS:
            return refusal(503, f"over {MAX_OPEN_REQUESTS:,} requests are open: try again")
        self._open += 1
        try:
            return await handler(request)
        except (InputError, NetworkError) as error:
            return refusal(_STATUSES[type(error)], str(error))
        except web.HTTPClientError as error:
            return refusal(error.status, f"{error.reason}: /openapi.yaml tells what can be asked")
        finally:
            self._open -= 1

    async def _from_host_of(
        self, peer: str, answer: Callable[[Place], Awaitable[bytes]]
    ) -> web.Response:
        place = await self._finder.find(peer)
        try:
            return _json(await answer(place))
        except InputError:  # It may have moved, or been erased, since it was found.
            return _json(await answer(await self._finder.find(peer)))

    async def _films(
        self,
        place: Place | None,
        question: Question,
        ask: Callable[[type[Films]], Awaitable[Films]],
        **subject: str,
    ) -> bytes:
        key = place, blake2b(repr(question).encode()).digest()  # A question can be long.
        if kept := self._kept.get(key):
            return kept
        films = await ask(Films)
        body = msgspec.json.encode({**subject, "recommendations": films})
        # A new peer has no films for a moment, and a fan is a name that may have to be erased.
        if films and not any(film.fans for film in films):
            self._kept[key] = body
        return body

    async def _pages(self, question: Everybody) -> AsyncIterator[bytes]:
        for host in self._finder.hosts_now():
            start: int | None = 0
            while start is not None:
                asked = msgspec.structs.replace(question, start=start)
                page = await demand(self._finder.client, host, asked, FilmPage)
                yield msgspec.json.Encoder().encode_lines(
                    {"peer": peer, "host": host, "recommendations": films}
                    for peer, films in page.films.items()
                )
                start = page.next


def _json(body: bytes) -> web.Response:
    return web.Response(body=body, content_type="application/json", headers=_HEADERS)


async def _question_in(request: web.Request, kind: type[Asked]) -> Asked:
    """From the path, the query and the body."""
    known = [name for name in kind.__struct_fields__ if name not in (*request.match_info, "start")]
    given: list[tuple[str, Any]] = [item for item in request.query.items() if item[0] not in _LISTS]
    given += [(name, request.query.getall(name)) for name in _LISTS if name in request.query]
    try:
        given += msgspec.json.decode(await request.read() or b"{}", type=dict).items()
        for name, times in Counter(name for name, _ in given).items():
            if name not in known:
                choices = f": choose from {', '.join(known)}" if known else ""
                raise InputError(f"there is no parameter {name[:60]!r}{choices}")
            if times > 1:
                raise InputError(f"{name} is given {times} times: keep one")
        return msgspec.convert(dict(given) | request.match_info, kind, strict=False)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise InputError(f"cannot ask that: {error}") from None


def _put_to(place: Place, question: Question) -> Question:
    return msgspec.structs.replace(question, peer=place.name)


def _guard_for(address: Address, token: str | None) -> Middleware:
    if token is None and address.is_loopback:
        return only_by_loopback_name
    if token is None:
        raise InputError(
            f"others could reach {address}, so it needs a token: pass --token-file FILE, or set"
            " GOSSIPKNN_TOKEN"
        )
    if len(token) < MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
        raise InputError(
            f"the token must be one line of at least {MIN_TOKEN_LENGTH} ASCII characters: make one"
            " with `openssl rand -hex 24`"
        )

    @web.middleware
    async def only_with_token(request: web.Request, handler: Handler) -> web.StreamResponse:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and given.isascii() and secrets.compare_digest(given, token):
            return await handler(request)
        return refusal(401, "send Authorization: Bearer TOKEN", **{"WWW-Authenticate": "Bearer"})

    return only_with_token
