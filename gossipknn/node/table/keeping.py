"""The file in which a table's node keeps its lists, from its stop until it has joined again."""

import hashlib
import logging
import time
import zlib
from contextlib import suppress
from functools import partial

import msgspec
import numpy as np
from platformdirs import user_state_path

from gossipknn.compute.arrays import NONE
from gossipknn.core.addresses import are_addresses
from gossipknn.core.host.homecoming import KeptLists
from gossipknn.core.settings import Settings
from gossipknn.disk import write_private
from gossipknn.node.heartbeats import RESTART_WAIT_S
from gossipknn.node.node import Node
from gossipknn.transport.access import Access

log = logging.getLogger(__name__)

FORMAT = 1  # The first byte. A `_Record` follows, in MessagePack, compressed with zlib.
VOID_AFTER_S = 24 * 3600


class _Record(msgspec.Struct):
    fingerprint: int
    places: int
    stopped_at: float  # Seconds since 1970.
    is_restart: bool  # It asked the others to wait.
    peers: list[str]
    addresses: list[str]
    neighbors: bytes  # <i4
    worths: bytes  # <f4


class ListFile:
    def __init__(self, host: str, access: Access) -> None:
        # One network's names must not be spoken in another.
        whose = repr((host, access.network, sorted(map(repr, access.endpoints))))
        digest = hashlib.sha256(whose.encode()).hexdigest()[:16]
        self.path = user_state_path("gossipknn") / "lists" / f"{host}.{digest}"

    def exists(self) -> bool:
        with suppress(OSError):
            return self.path.exists()
        return False

    def attach(self, node: Node) -> None:
        """Have the node take up its lists as it joins, and keep them as it stops."""
        node.before_first_round.append(partial(self._take_up, node))
        node.before_leaving.append(partial(self._keep, node))

    async def _take_up(self, node: Node) -> None:
        try:
            lists, is_awaited = _decoded(self.path.read_bytes(), node.host.settings)
        except FileNotFoundError:
            pass
        except (OSError, ValueError) as error:
            log.warning("starting with empty lists, as %s is of no use: %s", self.path, error)
        else:
            log.info("asking the neighbors that %s peers had before", f"{len(lists.peers):,}")
            await node.come_home(lists, is_awaited)
        self._clear_out()

    async def _keep(self, node: Node) -> None:
        lists = await node.driver.work(node.host.kept_lists)
        try:
            write_private(self.path, _encoded(lists, node.host.settings, node.is_restarting))
        except OSError as error:
            log.warning("cannot keep the lists, so the next start must search again: %s", error)

    def _clear_out(self) -> None:
        """A name must not stay on the disk when its peer is erased. Nor must other nodes' lists."""
        with suppress(OSError):
            self.path.unlink(missing_ok=True)
            for other in self.path.parent.iterdir():
                if other.stat().st_mtime < time.time() - VOID_AFTER_S:
                    other.unlink()


def _encoded(lists: KeptLists, settings: Settings, is_restart: bool) -> bytes:
    columns = lists.neighbors.astype("<i4").tobytes(), lists.worths.astype("<f4").tobytes()
    heading = settings.fingerprint, settings.places, time.time(), is_restart
    record = _Record(*heading, lists.peers, lists.addresses, *columns)
    return bytes([FORMAT]) + zlib.compress(msgspec.msgpack.encode(record), level=1)


def _decoded(content: bytes, settings: Settings) -> tuple[KeptLists, bool]:
    """With whether the others are still waiting. Raises ValueError with the reason."""
    if content[:1] != bytes([FORMAT]):
        raise ValueError("it is damaged, or in another version's format")
    try:
        record = msgspec.msgpack.decode(zlib.decompress(content[1:]), type=_Record)
        neighbors = np.frombuffer(record.neighbors, "<i4").reshape(len(record.peers), record.places)
        worths = np.frombuffer(record.worths, "<f4").reshape(len(record.peers))
    except (zlib.error, msgspec.DecodeError, ValueError):
        raise ValueError("it is damaged") from None
    if (record.fingerprint, record.places) != (settings.fingerprint, settings.places):
        raise ValueError("it is for another k, metric, protocol or film catalog")
    if abs(age_s := time.time() - record.stopped_at) > VOID_AFTER_S:
        raise ValueError("it is over a day old")
    is_listed = (neighbors >= NONE) & (neighbors < len(record.addresses))
    if not (is_listed.all() and are_addresses("\0".join([*record.addresses, ""]))):
        raise ValueError("it is damaged")
    lists = KeptLists(record.peers, record.addresses, neighbors, worths)
    return lists, record.is_restart and age_s < RESTART_WAIT_S
