"""Saying, once, that hosts which cannot gossip with this one are trying to."""

import logging

from gossipknn.node.driver import Driver

log = logging.getLogger(__name__)

_ADVICE = {
    "other settings": "another metric, protocol or film catalog: give all hosts the same, or give"
    " those hosts another --network",
    "other version": "another version of gossipknn's protocol: upgrade the older hosts",
}


class Mismatches:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._unsaid = driver, dict(_ADVICE)

    async def report(self) -> None:
        host = self._driver.host
        for reason in list(self._unsaid):
            if self._driver.dropped[reason] or host.refused[reason]:
                advice = self._unsaid.pop(reason)
                log.warning("%s is dropping the gossip of hosts that use %s", host.name, advice)
