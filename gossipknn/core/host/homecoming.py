"""How a restarted host gets its lists back: it keeps only addresses, and asks each for its profile.

So whoever has left meanwhile is simply not heard from, and whoever has changed sends the new one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids
from gossipknn.core.addresses import address_of, name_in
from gossipknn.core.host.names import Directory
from gossipknn.core.host.swarm import Swarm
from gossipknn.core.settings import Settings
from gossipknn.core.wire.messages import ASK, PING, Mail, bare_mail

# In a single one, a large host would be sent more at once than in any round of a search.
ROUNDS = 2
# A ping that claims to hold an old version gets the new one, under any protocol.
_OLD_VERSION = 1


@dataclass(frozen=True, slots=True, eq=False)
class KeptLists:
    """All that a host keeps over a restart. It holds no ratings."""

    peers: list[str]
    addresses: list[str]
    neighbors: Ids  # (peers, places) places in `addresses`, or NONE
    # (peers,) the sum of a settled peer's similarities, or NaN. It shows whether its list is back.
    worths: NDArray[np.float32]

    @classmethod
    def of(cls, swarm: Swarm, directory: Directory, settings: Settings) -> Self:
        rows = swarm.live_rows()
        neighbors, worths = _lists_at(rows, swarm, settings)
        listed, neighbors[neighbors != NONE] = np.unique(
            neighbors[neighbors != NONE], return_inverse=True
        )
        worths[~swarm.are_settled()[rows]] = np.nan
        peers = [name_in(address) for address in directory.names_of(swarm.me["id"][rows])]
        return cls(peers, directory.names_of(listed), neighbors, worths)


class Homecoming:
    """The rounds in which peers only ask their old neighbors, ahead of their first turn."""

    def __init__(
        self, host: str, lists: KeptLists, is_awaited: bool, swarm: Swarm, directory: Directory
    ) -> None:
        self.rounds_left = ROUNDS
        self._host, self._lists, self._is_awaited = host, lists, is_awaited
        self._swarm, self._directory = swarm, directory

    def next_round(self) -> Mail:
        self.rounds_left -= 1
        self._swarm.round += 1
        kept, rows = self._still_here()
        neighbors, me = self._lists.neighbors[kept], self._swarm.tables.me
        # All who want one profile ask in the same round, so that it travels once.
        is_due = (neighbors != NONE) & (neighbors % ROUNDS == self.rounds_left)
        counts = np.count_nonzero(is_due, axis=1)
        recipients = self._directory.ids(self._lists.addresses)[neighbors[is_due]]
        pings, _ = mail = bare_mail(ASK, me["id"][rows].repeat(counts), recipients)
        pings["purpose"], pings["tag"], pings["held"] = PING, self._swarm.round % 256, _OLD_VERSION
        pings["version"] = me["version"][rows].repeat(counts)
        me["pings"][rows] += counts
        if not self._is_awaited:  # The others have let these peers go.
            pings["profile"] = me["shown"][rows].repeat(counts)
            me["profiles"][rows] += counts
        return mail

    def end(self, settings: Settings) -> None:
        """A peer need not search again if all is as it was: for it, and for those who hold it."""
        if self._is_awaited:
            kept, rows = self._still_here()
            _, worths = _lists_at(rows, self._swarm, settings)
            is_as_it_was = np.isclose(worths, self._lists.worths[kept], rtol=1e-6)
            self._swarm.me["quiet"][rows[is_as_it_was]] = settings.settle_after

    def _still_here(self) -> tuple[NDArray[np.intp], Ids]:
        """Places in the kept lists, and the rows that those peers have now."""
        ids = self._directory.find([address_of(self._host, peer) for peer in self._lists.peers])
        rows = np.where(ids == NONE, NONE, self._directory.entries["row"][ids])
        return np.flatnonzero(rows != NONE), rows[rows != NONE]


def _lists_at(
    rows: NDArray[np.intp] | Ids, swarm: Swarm, settings: Settings
) -> tuple[Ids, NDArray[np.float32]]:
    """Their neighbors, spares included, and the sum of each one's similarities."""
    held = swarm.tables.held[:, : settings.places]
    similarities = held["similarity"][rows]
    in_use = (np.arange(settings.places) < swarm.me["held_count"][rows, None]) & (similarities > 0)
    return np.where(in_use, held["peer"][rows], NONE), np.where(in_use, similarities, 0).sum(axis=1)
