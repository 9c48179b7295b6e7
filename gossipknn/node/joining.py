"""Joining a network: taking up its settings, and making sure that no other host has this name."""

import asyncio
import logging
import secrets
import time
from collections.abc import Mapping
from typing import NoReturn

from gossipknn.core.addresses import EVERYONE, JOIN_CHANNEL
from gossipknn.core.settings import SHARED_SETTINGS, Settings
from gossipknn.errors import InputError
from gossipknn.node.driver import Driver
from gossipknn.transport.access import Access
from gossipknn.transport.client import Client
from gossipknn.transport.questions import HostStatus, Rival, Seniority, Status

log = logging.getLogger(__name__)

ADOPTED = ("k", "metric", "protocol")
KEEPER_WAIT_S = 0.7  # All of it is spent only by a network's first node.
ECHO_WAIT_S = 10.0
RIVAL_WAIT_S = 0.3  # After its own echo.

_MISMATCHES = {
    "other settings": "another metric, protocol or film catalog: give all hosts the same, or give"
    " those hosts another --network",
    "other version": "another version of gossipknn's protocol: upgrade the older hosts",
}


async def settings_to_join(
    access: Access, chosen: Mapping[str, object], ask_all: bool = False
) -> Settings:
    """What the user chose, or else the invitation, or else what the network uses."""
    Settings().changed(chosen)  # A slip is reported before an absent broker.
    return adopted(access, await settings_of_network(access, ask_all), chosen)


async def settings_of_network(access: Access, ask_all: bool = False) -> Mapping[str, object]:
    """Empty if no host is there."""
    async with Client(access) as client:
        host = await client.any_host(KEEPER_WAIT_S)
        if ask_all and not host:
            host = await client.caller.call(EVERYONE, Status(), HostStatus, KEEPER_WAIT_S)
    return host.settings if host else {}


def adopted(access: Access, theirs: Mapping[str, object], chosen: Mapping[str, object]) -> Settings:
    return Settings().changed(
        {name: theirs[name] for name in ADOPTED if name in theirs} | {**access.settings, **chosen}
    )


async def check_settings(driver: Driver, wait_s: float) -> bool:
    """Raises InputError if the network's differ. Returns whether a host was there to ask."""
    ours = driver.host.settings.record()
    if keeper := await driver.caller.call(JOIN_CHANNEL, Status(), HostStatus, wait_s):
        for name, remedy in SHARED_SETTINGS.items():
            if (theirs := keeper.settings.get(name)) != ours[name]:
                raise InputError(
                    f"this network's {name} is {theirs!r}, but this node's is"
                    f" {str(ours[name])!r}: {remedy}, or choose another --network"
                )
    return keeper is not None


class Mismatches:
    """Hosts that start apart cannot check each other's settings. This says so, once, later."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._unsaid = driver, dict(_MISMATCHES)

    async def report(self) -> None:
        name = self._driver.host.name
        for reason in self._unsaid.keys() & self._driver.drops().keys():
            advice = self._unsaid.pop(reason)
            log.warning("%s is dropping the gossip of hosts that use %s", name, advice)


class Identity:
    """A host's check, through the broker, that it can be heard and that it alone has its name."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._seniority = Seniority(True, time.time(), secrets.token_hex(8))
        self._is_outranked = asyncio.Event()
        driver.answerer.serve(Rival, self._answer)

    async def claim(self, wait_s: float = RIVAL_WAIT_S) -> None:
        """Call it on each new connection. Raises InputError if the name is taken."""
        await self._ask(wait_s)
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
