"""Child processes that talk to the launcher through a pipe, and end when it closes."""

import asyncio
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cache
from typing import Any

from gossipknn.errors import InputError, NetworkError
from gossipknn.transport.loop import run

EXIT_WAIT_S = 15.0  # Long enough for a host's goodbyes.


class Parent:
    """The launcher, as a child sees it."""

    def __init__(self, orders: Any, news: Any) -> None:
        self._orders, self._news = orders, news

    def tell(self, news: object) -> None:
        with suppress(OSError):
            self._news.send(news)

    def obey(self, on_order: Callable[[str], None]) -> None:
        """Call `on_order` from another thread. The last order is "end", when the pipe closes."""

        def listen() -> None:
            with suppress(EOFError, OSError):
                while True:
                    on_order(self._orders.recv())
            with suppress(RuntimeError):  # The event loop has ended already.
                on_order("end")
            time.sleep(EXIT_WAIT_S)
            os._exit(1)

        threading.Thread(target=listen, daemon=True).start()


class Child:
    """Runs `main(parent, *arguments)`. `on_news` gets what it tells, and then None as it ends."""

    def __init__(
        self,
        main: Callable[..., Coroutine[Any, Any, None]],
        arguments: tuple[object, ...],
        on_news: Callable[["Child", Any], None],
        *,
        with_kernels: bool,
    ) -> None:
        context: Any = _kernel_context() if with_kernels else multiprocessing.get_context("spawn")
        # One pipe each way, so that closing one tells the child to end while the other is read.
        orders, self._orders = context.Pipe(duplex=False)
        self._news, news = context.Pipe(duplex=False)
        self._process = context.Process(target=_begin, args=(main, arguments, orders, news))
        self._loop, self._on_news = asyncio.get_running_loop(), on_news
        self._childs_ends = orders, news

    def start(self) -> None:
        """The first may take seconds, so call it off the event loop."""
        self._process.start()
        for end in self._childs_ends:
            end.close()
        threading.Thread(target=self._listen, daemon=True).start()

    def order(self, order: str) -> None:
        with suppress(OSError):
            self._orders.send(order)

    def end(self) -> None:
        self._orders.close()

    def kill(self) -> None:
        if self._process.pid:
            self._process.kill()

    def join(self) -> None:
        if self._process.pid:
            self._process.join(EXIT_WAIT_S)
            self.kill()
            self._process.join()

    def _listen(self) -> None:
        with suppress(RuntimeError), self._news:  # The launcher's loop may have ended.
            with suppress(EOFError, OSError):
                while True:
                    self._loop.call_soon_threadsafe(self._on_news, self, self._news.recv())
            self._loop.call_soon_threadsafe(self._on_news, self, None)


def prepare_for_hosts() -> None:
    """Begin loading the kernels that host processes will share, while the caller goes on."""
    if _kernel_context().get_start_method() == "forkserver":
        from multiprocessing import forkserver

        forkserver.ensure_running()


@cache
def _kernel_context() -> Any:
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    # Each child runs its parent's main module again, which is quick if that is loaded too.
    multiprocessing.set_forkserver_preload(
        ["gossipknn.node.launching.preload", "gossipknn.cli.app"]
    )
    return multiprocessing.get_context("forkserver")


def _begin(
    main: Callable[..., Coroutine[Any, Any, None]], arguments: tuple[Any, ...], *pipes: Any
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the launcher, which ends us.
    parent = Parent(*pipes)
    try:
        run(main(parent, *arguments))
    except (InputError, NetworkError) as error:
        parent.tell(error)
