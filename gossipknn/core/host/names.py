"""Names at the edges, small numbers inside."""

import re
import zlib
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, Records, grown, record_of
from gossipknn.core.addresses import SHARD_CHANNELS, THIS_HOST, address_of, host_in, name_in
from gossipknn.core.host.spellings import Spellings
from gossipknn.core.limits import MAX_ITEM_NUMBER

ADDRESS = record_of(
    key=np.uint32,  # A hash of the name, the same on every host.
    host=np.int32,
    row=np.int32,  # If the peer lives on this host.
    profile=np.int32,  # The one stored last, so that it is not stored again.
)
_NUMBER = re.compile(rf"0|[1-9][0-9]{{0,{len(str(MAX_ITEM_NUMBER)) - 1}}}")


def keys_of(names: Sequence[str]) -> NDArray[np.uint32]:
    return np.fromiter((zlib.crc32(name.encode()) for name in names), np.uint32, len(names))


class Vocabulary:
    """Numbers names as they come, and reuses the numbers of those that it was told to free."""

    def __init__(self) -> None:
        self.names: list[str] = []  # By id. A freed id has an empty name.
        self._ids: dict[str, int] = {}
        self._free: list[int] = []

    def __len__(self) -> int:
        return len(self._ids)

    def find(self, names: Sequence[str]) -> Ids:
        return np.fromiter(map(self._ids.get, names, repeat(NONE)), np.int32, len(names))

    def ids(self, names: Sequence[str]) -> Ids:
        ids = self.find(names)
        unknown = np.flatnonzero(ids == NONE)
        if len(unknown):
            new_names = [names[at] for at in unknown.tolist()]
            new = self._numbered(list(dict.fromkeys(new_names)))
            ids[unknown] = list(map(new.__getitem__, new_names))
            self._added(np.fromiter(new.values(), np.int32), list(new))
            self._ids |= new  # Last, as another thread may be looking one up.
        return ids

    def names_of(self, ids: NDArray[Any]) -> list[str]:
        return list(map(self.names.__getitem__, ids.tolist()))

    def keep_only(self, used: NDArray[np.bool_]) -> None:
        self._free = np.flatnonzero(~used[: len(self.names)]).tolist()[::-1]
        for freed in self._free:
            self._ids.pop(self.names[freed], None)
            self.names[freed] = ""

    def _numbered(self, names: list[str]) -> dict[str, int]:
        reused = [self._free.pop() for _ in range(min(len(names), len(self._free)))]
        for freed, name in zip(reused, names, strict=False):
            self.names[freed] = name
        first = len(self.names)
        self.names += names[len(reused) :]
        return dict(zip(names, chain(reused, range(first, len(self.names))), strict=True))

    def _added(self, ids: Ids, names: list[str]) -> None:
        """For a subclass that keeps more about each name."""


class Items(Vocabulary):
    def __init__(self) -> None:
        super().__init__()
        self.numbers: Ids = np.zeros(0, np.int32)  # By id: the number that a name spells, or NONE.

    def _added(self, ids: Ids, names: list[str]) -> None:
        self.numbers = grown(self.numbers, len(self.names))
        self.numbers[ids] = [int(name) if _NUMBER.fullmatch(name) else NONE for name in names]


class Directory(Vocabulary):
    """The address, `host/name`, of every peer that a host's tables mention."""

    def __init__(self, host: str) -> None:
        super().__init__()
        self.hosts, self.spellings = Vocabulary(), Spellings()
        self.entries: Records = np.zeros(0, ADDRESS)
        self.ids([address_of(channel, "") for channel in (*SHARD_CHANNELS, host)])

    def keep_only(self, used: NDArray[np.bool_]) -> None:
        used[: THIS_HOST + 1] = True
        super().keep_only(used)
        kept = np.flatnonzero(used[: len(self.names)])
        used_hosts = np.zeros(len(self.hosts.names), np.bool_)
        used_hosts[self.entries["host"][kept]] = True
        self.hosts.keep_only(used_hosts)
        self.spellings = Spellings()
        self.spellings.add(kept.astype(np.int32), self.names_of(kept))

    def _added(self, ids: Ids, names: list[str]) -> None:
        entries = grown(self.entries, len(self.names))
        entries["key"][ids] = keys_of([name_in(address) for address in names])
        entries["host"][ids] = self.hosts.ids([host_in(address) for address in names])
        entries["row"][ids] = entries["profile"][ids] = NONE
        self.entries = entries
        self.spellings.add(ids, names)
