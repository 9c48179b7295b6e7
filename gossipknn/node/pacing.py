"""When a live round ends. Rounds stretch for a slow broker or host, but not for a dead one."""

import asyncio
import time
from contextlib import suppress

from gossipknn.errors import InputError
from gossipknn.node.driver import Driver
from gossipknn.node.identity import Identity
from gossipknn.transport.questions import Busy

SEARCHING_ROUND_S, SETTLED_ROUND_S = 0.1, 1.0  # At least.
# After this long with no answer, ask those who owe some whether they are busy, and give them as
# long again to say so.
LULL_S = 0.5
LONGEST_ROUND_S = 60.0  # So that a host that always says it is busy cannot stop another.


async def finish_round(driver: Driver, identity: Identity) -> bool:
    """Wait for the round's answers. Returns whether those still missing were really not sent."""
    missed_before, give_up_at = _chances_to_miss_mail(driver), time.monotonic() + LONGEST_ROUND_S
    is_heard = True
    while not await _all_answered(driver):
        owed = driver.awaited
        checks = [asyncio.create_task(_is_busy(driver, host)) for host in owed]
        # The echo queues behind the same traffic, so the others' time to answer starts after it.
        is_heard = await identity.echo()
        await asyncio.wait(checks, timeout=LULL_S if is_heard else 0)
        is_any_busy = any(check.done() and check.result() for check in checks)
        for check in checks:
            check.cancel()
        await driver.work(lambda: None)
        is_stuck = not is_any_busy and driver.awaited == owed
        if is_stuck or not is_heard or time.monotonic() > give_up_at:
            break
    return is_heard and _chances_to_miss_mail(driver) == missed_before


async def _all_answered(driver: Driver) -> bool:
    """False after a lull."""
    await driver.connection.flush()
    owed, lull_ends = None, 0.0
    while driver.awaited or driver.has_local_mail:
        if owed != driver.awaited or driver.has_local_mail:
            owed, lull_ends = driver.awaited, time.monotonic() + LULL_S
        if time.monotonic() >= lull_ends:
            return False
        driver.worked.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(lull_ends - time.monotonic()):
                await driver.worked.wait()
    return True


async def _is_busy(driver: Driver, host: str) -> bool:
    with suppress(InputError):
        return bool(await driver.caller.call(host, Busy(), bool, LONGEST_ROUND_S))
    return False


def _chances_to_miss_mail(driver: Driver) -> tuple[int, ...]:
    counts = driver.connection.counts
    return counts["connections"], counts["unsent"], driver.dropped["shed"]
