"""`gossipknn gateway`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from gossipknn.cli import logs, reaching
from gossipknn.cli.configuring import Config

Listen = Annotated[
    str,
    typer.Option(
        "--listen", "--port", metavar="[HOST:]PORT", help="On loopback unless a host is given."
    ),
]
TokenFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Holds the token that clients must send; or set GOSSIPKNN_TOKEN."
    ),
]
Cache = Annotated[
    int,
    typer.Option(
        min=0,
        max=86_400,
        metavar="SECONDS",
        help="The longest that an unchanged user's films are reused.",
    ),
]


def gateway(
    brokers: reaching.Brokers = None,
    network: reaching.Network = None,
    listen: Listen = "8080",
    token_file: TokenFile = None,
    cache: Cache = 120,
    log_format: logs.LogFormat = logs.Format.TEXT,
    log_level: logs.LogLevel = logs.Level.INFO,
    config: Config = None,
) -> None:
    """Serve recommendations and neighbors as a read-only JSON API."""
    import asyncio
    import logging

    from gossipknn.admin.gateway import gateway
    from gossipknn.data.files import small_text_in
    from gossipknn.transport.http import Address
    from gossipknn.transport.loop import run, until_interrupted

    async def serve() -> None:
        token = os.environ.get("GOSSIPKNN_TOKEN") or None
        if token_file:
            token = small_text_in(token_file).strip()
        access, address = reaching.access_from(brokers, network), Address.parse(listen)
        async with gateway(access, address, token, cache) as url:
            logging.getLogger(__name__).info("serving at %s/peers/NAME/recommendations", url)
            await asyncio.Event().wait()

    with logs.logged(log_format, log_level):
        run(until_interrupted(serve()))
