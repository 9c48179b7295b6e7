"""Names at the edges, small numbers inside."""

import zlib
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, Records, grown, record_of
from gossipknn.core.addresses import SHARD_CHANNELS, THIS_HOST, address_of, host_in, name_in

ADDRESS = record_of(
    key=np.uint32,  # A hash of the name, the same on every host.
    host=np.int32,
    row=np.int32,  # If the peer lives on this host.
    profile=np.int32,  # The one stored last, so that it is not stored again.
)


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
            new = {name: self._new_id(name) for name in dict.fromkeys(new_names)}
            ids[unknown] = [new[name] for name in new_names]
            self._added(ids[unknown], new_names)
            self._ids |= new  # Last, as another thread may be looking one up.
        return ids

    def names_of(self, ids: NDArray[Any]) -> list[str]:
        return list(map(self.names.__getitem__, ids.tolist()))

    def keep_only(self, used: NDArray[np.bool_]) -> None:
        self._free = np.flatnonzero(~used[: len(self.names)]).tolist()[::-1]
        for freed in self._free:
            self._ids.pop(self.names[freed], None)
            self.names[freed] = ""

    def _new_id(self, name: str) -> int:
        if not self._free:
            self._free.append(len(self.names))
            self.names.append("")
        self.names[new_id := self._free.pop()] = name
        return new_id

    def _added(self, ids: Ids, names: list[str]) -> None:
        """For a subclass that keeps more about each name."""


class Directory(Vocabulary):
    """The address, `host/name`, of every peer that a host's tables mention."""

    def __init__(self, host: str) -> None:
        super().__init__()
        self.hosts = Vocabulary()
        self.entries: Records = np.zeros(0, ADDRESS)
        self.ids([address_of(channel, "") for channel in (*SHARD_CHANNELS, host)])

    def keep_only(self, used: NDArray[np.bool_]) -> None:
        used[: THIS_HOST + 1] = True
        super().keep_only(used)
        used_hosts = np.zeros(len(self.hosts.names), np.bool_)
        used_hosts[self.entries["host"][np.flatnonzero(used[: len(self.names)])]] = True
        self.hosts.keep_only(used_hosts)

    def _added(self, ids: Ids, names: list[str]) -> None:
        entries = grown(self.entries, len(self.names))
        entries["key"][ids] = keys_of([name_in(address) for address in names])
        entries["host"][ids] = self.hosts.ids([host_in(address) for address in names])
        entries["row"][ids] = entries["profile"][ids] = NONE
        self.entries = entries
