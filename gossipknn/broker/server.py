"""The embedded broker: open to all on loopback, and anywhere else only with TLS and logins."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NoReturn

from gossipknn.broker.relay import LOGIN_WAIT_S, Relay
from gossipknn.broker.roster import NetworkFolder, Roster
from gossipknn.errors import InputError, NetworkError
from gossipknn.transport.access import LOOPBACK

log = logging.getLogger(__name__)

ROSTER_CHECK_S = 0.1


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


@asynccontextmanager
async def embedded_broker(port: int = 0) -> AsyncIterator[str]:
    """Serve on loopback, with no logins, and yield the URL. Port 0 takes any that is free."""
    async with _listening(Relay(), LOOPBACK, port, tls=None) as server:
        yield f"mqtt://{LOOPBACK}:{server.sockets[0].getsockname()[1]}"


@asynccontextmanager
async def secure_broker(
    folder: NetworkFolder, port: int, interface: str | None = None
) -> AsyncIterator[None]:
    """Serve the folder's members, as they change, on one interface or on all."""
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder.certificate, folder.key)
    relay = Relay(folder.read())
    async with _listening(relay, interface, port, tls):
        following = asyncio.create_task(_follow(folder, relay))
        try:
            yield
        finally:
            following.cancel()


@asynccontextmanager
async def _listening(
    relay: Relay, interface: str | None, port: int, tls: ssl.SSLContext | None
) -> AsyncIterator[asyncio.Server]:
    try:
        server = await asyncio.start_server(
            relay.serve,
            interface,
            port,
            backlog=1_024,  # All of a launch's hosts come at once.
            ssl=tls,
            ssl_handshake_timeout=LOGIN_WAIT_S if tls else None,
        )
    except OSError as error:
        raise NetworkError(
            f"cannot listen on {interface or '*'}:{port} ({error}): choose another --port"
        ) from None
    try:
        yield server
    finally:
        server.close()
        await relay.close()


async def _follow(folder: NetworkFolder, relay: Relay) -> NoReturn:
    nobody, current = Roster(urls=[]), None
    while True:
        try:
            roster = folder.read()
        except (InputError, OSError) as error:
            roster = nobody
            if current is not nobody:
                log.error("no one can log in: %s", error)
        if roster != current:
            relay.follow(current := roster)
        await asyncio.sleep(ROSTER_CHECK_S)
