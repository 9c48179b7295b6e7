"""A slow link on loopback: a TCP proxy with a rate and a delay in each direction."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from gossipknn.transport.access import LOOPBACK

SLICE_S = 0.02  # Of the link's time, for each piece that it passes on.


class Link(NamedTuple):
    bytes_per_s: int
    delay_s: float  # One way.


@asynccontextmanager
async def throttled(port: int, link: Link) -> AsyncIterator[str]:
    """Yields a URL for the broker on this port. Each connection has a link of its own."""
    ways: list[asyncio.Task[None]] = []

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, broker = await asyncio.open_connection(LOOPBACK, port)
        ways.append(asyncio.create_task(_carry(reader, broker, link)))
        ways.append(asyncio.create_task(_carry(answers, writer, link)))

    async with await asyncio.start_server(serve, LOOPBACK, 0) as server:
        try:
            yield f"mqtt://{LOOPBACK}:{server.sockets[0].getsockname()[1]}"
        finally:
            for way in ways:
                way.cancel()
            await asyncio.gather(*ways, return_exceptions=True)


async def _carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, link: Link) -> None:
    """It takes in all that it is given, as a bloated buffer does, so TCP holds no sender back."""
    on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def take_in() -> None:
        free_at = 0.0
        with suppress(OSError):
            while piece := await reader.read(int(link.bytes_per_s * SLICE_S)):
                free_at = max(free_at, time.monotonic()) + len(piece) / link.bytes_per_s
                on_the_way.put_nowait((free_at + link.delay_s, piece))
        on_the_way.put_nowait((0, b""))

    taking = asyncio.create_task(take_in())
    try:
        while True:
            due_at, piece = await on_the_way.get()
            await asyncio.sleep(due_at - time.monotonic())
            if not piece or writer.is_closing():
                return
            writer.write(piece)
    finally:
        taking.cancel()
        writer.close()
