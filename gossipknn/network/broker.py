"""The embedded broker."""

import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from amqtt.broker import Broker
from amqtt.errors import BrokerError

from gossipknn.errors import NetworkError

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


@asynccontextmanager
async def embedded_broker(port: int = 0) -> AsyncIterator[str]:
    """Serve on loopback, with no logins, and yield the URL. Port 0 takes any that is free."""
    for talkative in "amqtt", "transitions":  # They log every client's coming and going.
        logging.getLogger(talkative).setLevel(logging.CRITICAL)
    address = f"{LOOPBACK}:{port or free_port()}"
    broker = Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": address}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {}},
        }
    )
    try:
        await broker.start()
    except BrokerError as error:
        raise NetworkError(
            f"cannot listen on {address} ({error.__cause__ or error}): choose another --port"
        ) from None
    try:
        yield f"mqtt://{address}"
    finally:
        await broker.shutdown()
