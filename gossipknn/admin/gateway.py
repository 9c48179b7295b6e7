"""A read-only JSON API in front of a network, for a web back end."""

import asyncio
import random
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from cachetools import TLRUCache

from gossipknn.admin.finding import AmbiguousPeer, Finder, Place
from gossipknn.admin.overview import settled_share
from gossipknn.errors import InputError, NetworkError, UnknownPeer
from gossipknn.recommend.answers import Recommendation
from gossipknn.transport.access import Access
from gossipknn.transport.client import Client
from gossipknn.transport.http import Address, listening, only_by_loopback_name, refusal
from gossipknn.transport.questions import Neighbor, Neighbors, Question, Recommend

Asked = TypeVar("Asked", bound=Question)

MAX_OPEN_REQUESTS = 1_000  # More would only wait.
CACHE_BYTES = 200_000_000  # Ten films take about 2.5 kB.
MIN_TOKEN_LENGTH = 16
_STATUSES = {UnknownPeer: 404, AmbiguousPeer: 409, InputError: 400, NetworkError: 503}


@asynccontextmanager
async def gateway(
    access: Access, address: Address, token: str | None, cache_s: float
) -> AsyncIterator[str]:
    """Serve while inside, and give the URL."""
    guard = _guard_for(address, token)
    async with Client(access) as client:
        finder = Finder(client)
        await finder.take_census()
        api = _Api(finder, cache_s)
        app = web.Application(middlewares=[guard, api.explain_failures])
        app.router.add_get("/peers/{peer:.+}/recommendations", api.recommendations)
        app.router.add_get("/peers/{peer:.+}/neighbors", api.neighbors)
        app.router.add_get("/ready", api.ready)
        chores = asyncio.gather(finder.keep_census(), api.keep_expiring())
        try:
            async with listening(app, address) as url:
                yield url
        finally:
            chores.cancel()
            await asyncio.gather(chores, return_exceptions=True)


class _Api:
    def __init__(self, finder: Finder, cache_s: float) -> None:
        self._finder, self._open = finder, 0

        def expiry(_: object, __: bytes, now: float) -> float:
            return now + cache_s * random.uniform(0.5, 1)  # Or a rush would come back in waves.

        # By the peer's place, which its host has just confirmed and which includes its version: so
        # nothing that is kept for an erased peer, or for an older profile, can be found again.
        self._films = TLRUCache[tuple[Place, Recommend], bytes](CACHE_BYTES, expiry, getsizeof=len)

    async def recommendations(self, request: web.Request) -> web.Response:
        question = _question_in(request, Recommend)

        async def answer(place: Place) -> bytes:
            if kept := self._films.get((place, question)):
                return kept
            films = await place.line.ask(_put_to(place, question), list[Recommendation])
            body = msgspec.json.encode({"peer": question.peer, "recommendations": films})
            if films:  # A new peer has none for a moment.
                self._films[place, question] = body
            return body

        return await self._respond(question.peer, answer)

    async def neighbors(self, request: web.Request) -> web.Response:
        question = _question_in(request, Neighbors)

        async def answer(place: Place) -> bytes:  # Never kept, as it names other users.
            found = await place.line.ask(_put_to(place, question), list[Neighbor])
            return msgspec.json.encode({"peer": question.peer, "neighbors": found})

        return await self._respond(question.peer, answer)

    async def ready(self, _: web.Request) -> web.Response:
        problem, hosts = self._finder.problem, list(self._finder.hosts.values())
        peers, settled = sum(host.peers for host in hosts), settled_share(hosts)
        figures = {"hosts": len(hosts), "peers": peers, "settled": settled}
        body = {"ready": not problem, "problem": problem or None, **figures}
        return web.json_response(body, status=503 if problem else 200)

    async def keep_expiring(self) -> None:
        while True:  # Or an idle gateway would keep an erased user's films in its memory.
            await asyncio.sleep(1)
            self._films.expire()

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
            paths = "/peers/NAME/recommendations, /peers/NAME/neighbors or /ready"
            return refusal(error.status, f"{error.reason}: GET {paths}")
        finally:
            self._open -= 1

    async def _respond(
        self, peer: str, answer: Callable[[Place], Awaitable[bytes]]
    ) -> web.Response:
        place = await self._finder.find(peer)
        try:
            body = await answer(place)
        except InputError:  # It may have moved, or been erased, since it was found.
            body = await answer(await self._finder.find(peer))
        headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
        return web.Response(body=body, content_type="application/json", headers=headers)


def _question_in(request: web.Request, kind: type[Asked]) -> Asked:
    known = [field for field in kind.__struct_fields__ if field != "peer"]
    if unknown := sorted(request.query.keys() - known):
        choices = f": choose from {', '.join(known)}" if known else ""
        raise InputError(f"there is no parameter {unknown[0]!r}{choices}")
    fields: dict[str, Any] = {**request.query, **request.match_info}
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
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
