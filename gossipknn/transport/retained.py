"""Having the broker retain something, and putting it back whenever the broker has lost it."""

import asyncio
import logging
from collections.abc import Callable, Collection
from typing import NoReturn

from gossipknn.transport.line import Line, is_set_within
from gossipknn.transport.parts import count_of, join_exactly, retained_parts
from gossipknn.transport.topics import whole_of

log = logging.getLogger(__name__)

FIRST_WAIT_S, LONGEST_WAIT_S = 0.1, 600.0  # Between tries, doubling.
WARNING_WAIT_S = 5.0
MAX_PARTS = 1_000


class Retained:
    """`correct` gets what the broker has, if anything. It returns what belongs there instead, or
    None if that will do.
    """

    def __init__(self, topic: str, correct: Callable[[bytes | None], bytes | None]) -> None:
        self.topic, self.filter = topic, f"{topic}/+"
        self.is_kept = asyncio.Event()  # The broker has handed it back.
        self._correct = correct
        self._is_due, self._is_new = asyncio.Event(), asyncio.Event()

    def doubt(self) -> None:
        """Have the broker's copy looked at again."""
        self.is_kept.clear()
        self._is_due.set()

    async def check(self, line: Line) -> None:
        self._is_due.clear()
        parts = await parts_of(line, [self.topic])
        if not parts and not line.needs_exact_topics:
            parts = await _by_exact_topics(line, [self.topic])
            line.needs_exact_topics |= bool(parts)
        # Not with parts left over from a longer one, which would still show what that said.
        if (payload := self._correct(join_exactly(parts.values()))) is None:
            if not self._is_due.is_set():
                self.is_kept.set()
            return
        self.is_kept.clear()
        room = await line.room_for(len(payload))
        await line.retain(retained_parts(self.topic, payload, room, before=parts))

    def renew(self) -> None:
        """What belongs there has changed."""
        self._is_new.set()
        self.doubt()

    async def keep(self, line: Line) -> NoReturn:
        wait_s = FIRST_WAIT_S
        while True:
            if self.is_kept.is_set():
                await self._is_due.wait()
                wait_s = FIRST_WAIT_S
            self._is_new.clear()
            await self.check(line)
            if self.is_kept.is_set():
                continue
            if WARNING_WAIT_S <= wait_s < 2 * WARNING_WAIT_S:
                log.warning("the broker does not retain %s: see to its settings", self.filter)
            is_new = await is_set_within(self._is_new, wait_s)
            wait_s = FIRST_WAIT_S if is_new else min(2 * wait_s, LONGEST_WAIT_S)


async def parts_of(line: Line, topics: Collection[str]) -> dict[str, bytes]:
    """Have the broker send all the parts that it retains of these. Returns them by topic."""
    if line.needs_exact_topics:
        return await _by_exact_topics(line, topics)
    return _among(await line.look(f"{topic}/+" for topic in topics), topics)


async def _by_exact_topics(line: Line, topics: Collection[str]) -> dict[str, bytes]:
    firsts = _among(await line.look(f"{topic}/0" for topic in topics), topics)
    others = (
        f"{whole_of(topic)}/{place}"
        for topic, first in firsts.items()
        for place in range(1, min(count_of(first), MAX_PARTS))
    )
    return firsts | _among(await line.look(others), topics)


def _among(parts: dict[str, bytes], topics: Collection[str]) -> dict[str, bytes]:
    return {topic: part for topic, part in parts.items() if whole_of(topic) in topics}
