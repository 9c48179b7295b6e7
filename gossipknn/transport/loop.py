"""Running an event loop that MQTT can use, and that Ctrl-C and SIGTERM end in good order."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Result = TypeVar("Result")

# Python's own 5 ms would be paid at each of the many times that a query gives way to the gossip.
SWITCH_INTERVAL_S = 0.0005


def run(main: Coroutine[Any, Any, Result]) -> Result:
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    # The default loop of Windows cannot watch a socket.
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        return runner.run(main)


@contextmanager
def on_interrupt(stop: Callable[[], object]) -> Iterator[None]:
    """Call `stop` in the running loop on Ctrl-C or SIGTERM. A second one ends the process."""
    loop = asyncio.get_running_loop()

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop)

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def on_restart_signal(stop: Callable[[], object]) -> None:
    """Call `stop` in the running loop on SIGUSR1, where there is such a signal."""
    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, stop)


async def until_interrupted(work: Coroutine[Any, Any, object]) -> bool:
    """Returns whether the work was cut short."""
    task = asyncio.create_task(work)
    with on_interrupt(task.cancel):
        await asyncio.wait([task])
    if not task.cancelled():
        task.result()
    return task.cancelled()
