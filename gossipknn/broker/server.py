"""The embedded broker: open to all on loopback, and anywhere else only with TLS and logins."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import NoReturn

from gossipknn.broker.folder import BrokerFolder
from gossipknn.broker.permissions import Logins
from gossipknn.broker.relay import LOGIN_WAIT_S, Relay
from gossipknn.broker.store import Store
from gossipknn.disk import Watcher
from gossipknn.errors import InputError, NetworkError
from gossipknn.transport.access import LOOPBACK

log = logging.getLogger(__name__)

LOGINS_CHECK_S = 0.05


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


@asynccontextmanager
async def embedded_broker(port: int = 0, retained: Path | None = None) -> AsyncIterator[str]:
    """Serve on loopback, with no logins, and yield the URL. Port 0 takes any that is free."""
    with closing(Store(retained)) as store:
        async with _listening(Relay(store), LOOPBACK, port, tls=None) as server:
            yield f"mqtt://{LOOPBACK}:{server.sockets[0].getsockname()[1]}"


@asynccontextmanager
async def secure_broker(
    folder: BrokerFolder, port: int, interface: str | None = None
) -> AsyncIterator[None]:
    """Serve the folder's members, as they change, on one interface or on all."""
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder.certificate, folder.key)
    with closing(Store(folder.retained)) as store:
        relay, watcher = Relay(store), Watcher(lambda: [folder.logins_file])
        relay.follow(folder.read())
        async with _listening(relay, interface, port, tls):
            following = asyncio.create_task(_follow(folder, watcher, relay))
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


async def _follow(folder: BrokerFolder, watcher: Watcher, relay: Relay) -> NoReturn:
    while True:
        await asyncio.sleep(LOGINS_CHECK_S)
        if watcher.has_come_to_rest():
            try:
                relay.follow(folder.read())
            except (InputError, OSError) as error:
                log.error("no one can log in: %s", error)
                relay.follow(Logins(url="", network="", digests={}))
