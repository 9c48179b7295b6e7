"""Serving a page that only this machine can reach, and that no other site can read or use."""

import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from gossipknn.errors import InputError
from gossipknn.personal.page import actions, views
from gossipknn.personal.page.rendering import MAX_UPLOAD_BYTES, PERSON, TOKEN, stamping
from gossipknn.personal.person import Person
from gossipknn.transport.access import LOOPBACK
from gossipknn.transport.http import only_by_loopback_name

USUAL_PORT = 8642
MAX_FORM_BYTES = 200_000

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def listening_socket(port: int | None) -> socket.socket:
    """With no port given, the usual one or, if another node has it, a free one."""
    if port is None:
        with suppress(OSError):
            return socket.create_server((LOOPBACK, USUAL_PORT))
    try:
        return socket.create_server((LOOPBACK, port or 0))
    except OSError as error:
        raise InputError(
            f"the page cannot listen on port {port} ({error.strerror}): choose another --port"
        ) from error


@asynccontextmanager
async def serving(person: Person, listener: socket.socket) -> AsyncIterator[str]:
    """Yields the page's URL."""
    app = web.Application(
        middlewares=[only_by_loopback_name, _guard, stamping, actions.explaining_errors],
        client_max_size=MAX_UPLOAD_BYTES + MAX_FORM_BYTES,
    )
    state = person.collection.state
    if not (token := state.token):
        token = state.token = secrets.token_urlsafe()
    app[PERSON], app[TOKEN] = person, token
    static = web.static("/static", Path(__file__).with_name("static"))
    app.add_routes([*views.ROUTES, *actions.ROUTES, static])
    app.on_response_prepare.append(_add_headers)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/"
        with suppress(OSError):  # A full disk must not keep the page from saying so.
            state.page_url = url
        yield url
    finally:
        await runner.cleanup()


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    is_followed_link = request.headers.get("Sec-Fetch-Dest") == "document"
    origin = request.headers.get("Origin")
    if origin not in (None, f"http://{request.host}") or (is_foreign and not is_followed_link):
        raise web.HTTPForbidden(text="Other sites may not use this page.")
    if request.method not in ("GET", "HEAD"):
        token, size = "", request.content_length
        if request.path != "/export" and (size is None or size > MAX_FORM_BYTES):
            raise web.HTTPRequestEntityTooLarge(MAX_FORM_BYTES, size or 0)
        with suppress(ValueError, LookupError):  # Of a form that is not text, or is cut short.
            token = str((await request.post()).get("token"))
        if not (token.isascii() and secrets.compare_digest(token, request.app[TOKEN])):
            raise web.HTTPForbidden(
                text="Not saved: this page was made for someone else. Reload it, and try again."
            )
    return await handler(request)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
