"""Serving a page that only this machine can reach, and that no other site can read or use."""

import secrets
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.typedefs import Handler

from gossipknn.errors import InputError
from gossipknn.transport.access import LOOPBACK
from gossipknn.transport.http import only_by_loopback_name

USUAL_PORT = 8642
MAX_FORM_BYTES = 64_000
TOKEN = web.AppKey("token", str)  # Every form must bring it back.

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
async def serving(
    routes: Iterable[web.AbstractRouteDef], listener: socket.socket
) -> AsyncIterator[str]:
    """Yields the page's URL."""
    app = web.Application(
        middlewares=[only_by_loopback_name, _guard], client_max_size=MAX_FORM_BYTES
    )
    app[TOKEN] = secrets.token_urlsafe()
    app.add_routes(routes)
    app.on_response_prepare.append(_add_headers)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield f"http://{LOOPBACK}:{listener.getsockname()[1]}/"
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
        token = ""
        if request.content_type == "application/x-www-form-urlencoded":
            with suppress(UnicodeError, LookupError):  # Of a form that is not text.
                token = str((await request.post()).get("token"))
        if not (token.isascii() and secrets.compare_digest(token, request.app[TOKEN])):
            raise web.HTTPForbidden(
                text="Nothing was saved, as that page is from before the node last started."
                " Go back, reload it, and try again."
            )
    return await handler(request)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
