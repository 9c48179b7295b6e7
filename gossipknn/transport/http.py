"""Serving HTTP at an address that the user gave."""

import ipaddress
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from gossipknn.errors import InputError
from gossipknn.transport.access import LOOPBACK

SHUTDOWN_WAIT_S = 5.0  # For requests that are under way.


class Address(NamedTuple):
    hostname: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """`PORT`, on loopback, or `HOST:PORT`."""
        try:
            parts = urlsplit(f"//{text}" if ":" in text else f"//{LOOPBACK}:{text}")
            if parts.hostname and parts.port is not None and not parts.path:
                return cls(parts.hostname, parts.port)
        except ValueError:
            pass
        raise InputError(f"cannot listen at {text!r}: write PORT or HOST:PORT, such as 8080")

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.hostname)

    def __str__(self) -> str:
        return (
            f"[{self.hostname}]:{self.port}"
            if ":" in self.hostname
            else f"{self.hostname}:{self.port}"
        )


@asynccontextmanager
async def listening(app: web.Application, address: Address) -> AsyncIterator[str]:
    """Gives the URL. Port 0 takes a free one."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=SHUTDOWN_WAIT_S)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *address).start()
        except OSError as error:
            raise InputError(f"cannot listen at {address} ({error}): choose another") from None
        yield f"http://{address._replace(port=runner.addresses[0][1])}"
    finally:
        await runner.cleanup()


@web.middleware
async def only_by_loopback_name(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Or any web page could read the answers, by pointing a name of its own at this machine."""
    name = request.host if request.host.endswith("]") else request.host.rsplit(":", 1)[0]
    if not _is_loopback(name.strip("[]")):
        return refusal(403, "ask for it as localhost or 127.0.0.1")
    return await handler(request)


def refusal(status: int, message: str, **headers: str) -> web.Response:
    return web.json_response({"error": message}, status=status, headers=headers)


def _is_loopback(hostname: str) -> bool:
    try:
        return ipaddress.ip_address(hostname).is_loopback
    except ValueError:
        return hostname.lower() == "localhost"
