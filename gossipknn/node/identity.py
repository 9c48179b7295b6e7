"""A host's check, through the broker, that it can be heard and that it alone has its name."""

import asyncio
import secrets
import time
from typing import NoReturn

from gossipknn.errors import InputError
from gossipknn.node.driver import Driver
from gossipknn.transport.questions import Rival, Seniority

ECHO_WAIT_S = 10.0
RIVAL_WAIT_S = 0.3  # After its own echo.


class Identity:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._seniority = Seniority(True, time.time(), secrets.token_hex(8))
        self._is_outranked = asyncio.Event()
        driver.answerer.serve(Rival, self._answer)

    async def claim(self) -> None:
        """Call it on each new connection. Raises InputError if the name is taken."""
        await self._ask(RIVAL_WAIT_S)
        if self._is_outranked.is_set():
            await self.watch()
        self._seniority = Seniority(False, self._seniority.started, self._seniority.instance)

    async def watch(self) -> NoReturn:
        await self._is_outranked.wait()
        raise InputError(
            f"a node named {self._driver.host.name!r} is running already: stop it, or choose"
            " another --name"
        )

    async def echo(self) -> bool:
        return await self._ask(0)

    async def _ask(self, lull_s: float) -> bool:
        name, is_heard = self._driver.host.name, False
        if not self._driver.connection.is_up.is_set():
            return False
        await asyncio.sleep(0)  # Lets questions that are about to be sent go first.
        question, answers = Rival(self._seniority), self._driver.caller.answers
        async for _, seniority in answers(name, question, Seniority, ECHO_WAIT_S, lull_s):
            is_heard = True
            self._compare(seniority)
        return is_heard

    async def _answer(self, question: Rival, sender: str) -> Seniority:
        if sender == self._driver.host.name:
            self._compare(question.seniority)
        return self._seniority

    def _compare(self, other: Seniority) -> None:
        if other.instance != self._seniority.instance and other < self._seniority:
            self._is_outranked.set()
