"""The embedded broker in a process of its own, so that measuring never holds up the mail."""

import asyncio
from typing import Self

from gossipknn.errors import NetworkError
from gossipknn.node.launching.processes import Child, Parent


class BrokerProcess:
    def __init__(self, port: int) -> None:
        self.url = ""
        self._port = port
        self._child: Child | None = None

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.kill()

    @property
    def is_up(self) -> bool:
        return self._child is not None

    async def start(self) -> None:
        """After a `kill`, it comes back on the same port."""
        news: asyncio.Queue[object] = asyncio.Queue()
        self._child = Child(
            _serve, (self._port,), lambda _, told: news.put_nowait(told), with_kernels=False
        )
        self._child.start()
        told = await news.get()
        if not isinstance(told, str):
            await self.kill()
            raise told if isinstance(told, Exception) else NetworkError("the broker did not start")
        self.url, self._port = told, int(told.rpartition(":")[2])

    async def kill(self) -> None:
        if child := self._child:
            self._child = None
            child.kill()
            await asyncio.to_thread(child.join)


async def _serve(parent: Parent, port: int) -> None:
    from gossipknn.broker.server import embedded_broker

    loop, ended = asyncio.get_running_loop(), asyncio.Event()

    def obey(_: str) -> None:
        loop.call_soon_threadsafe(ended.set)

    parent.obey(obey)
    async with embedded_broker(port) as url:
        parent.tell(url)
        await ended.wait()
