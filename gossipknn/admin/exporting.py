"""Collecting the graph that a running network holds, a page at a time."""

import asyncio
from array import array
from collections import Counter
from typing import NamedTuple

import numpy as np

from gossipknn.admin.census import all_of, demand, hosts_of, latecomers, shared_settings
from gossipknn.core.addresses import address_of, host_in, name_in
from gossipknn.core.measures.built_in import Metric
from gossipknn.core.ratings import offsets_of
from gossipknn.errors import InputError, NetworkError
from gossipknn.graph.graph import Graph
from gossipknn.transport import questions
from gossipknn.transport.client import Client
from gossipknn.transport.questions import Listing, Page

HOSTS_AT_ONCE = 8  # Each sends a megabyte at a time, which the broker must queue.


class LiveGraph(NamedTuple):
    graph: Graph  # A name that several hosts have is written HOST/NAME.
    hosts: list[str]
    missing: dict[str, str]  # Hosts whose peers it lacks, each with the reason.


async def export(client: Client, *, edges_to_missing: bool = False) -> LiveGraph:
    """Edges to peers that have gone are left out, and so are all that touch a `missing` host.

    With `edges_to_missing`, such a host's peers stay in others' lists, and their own are empty.
    """
    edges, turns = _Edges(), asyncio.Semaphore(HOSTS_AT_ONCE)
    whole: list[str] = []
    missing: dict[str, str] = {}

    async def collect(host: str) -> None:
        try:
            async with turns:
                await _read_pages(client, host, edges)
            whole.append(host)
        except (InputError, NetworkError) as error:
            missing[host] = str(error)

    hosts = unread = await hosts_of(client)
    while unread:
        settings = shared_settings(hosts)
        await all_of(collect(host.host) for host in unread)
        unheard = edges.hosts() - {*whole, *missing}
        unread = await latecomers(client, unheard)
        hosts = [*hosts, *unread]
        for name in unheard - {host.host for host in unread}:
            missing[name] = f"{name} does not answer, though others have its peers as neighbors"
    shown = {*whole, *missing} if edges_to_missing else {*whole}
    edges.add_empty_lists(shown - {*whole})
    return LiveGraph(edges.graph(shown, settings.k, settings.metric), sorted(whole), missing)


async def _read_pages(client: Client, host: str, edges: "_Edges") -> None:
    page = first = await demand(client, host, questions.Lists(), Page)
    while page.instance == first.instance:
        for listing in page.listings:
            edges.add(host, listing)
        if page.next is None:
            return
        page = await demand(client, host, questions.Lists(page.next), Page)
    raise NetworkError(f"{host} restarted while it was being read")


class _Edges:
    """In flat arrays, as a large network has hundreds of millions."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}  # Of every address that was mentioned.
        self._list_of: dict[str, int] = {}  # Of every peer that a host has vouched for.
        self._lengths, self._targets, self._similarities = array("i"), array("i"), array("f")

    def add(self, host: str, listing: Listing) -> None:
        numbers = self._numbers
        self._list_of[address_of(host, listing.peer)] = len(self._lengths)
        self._lengths.append(len(listing.neighbors))
        self._targets.extend(numbers.setdefault(other, len(numbers)) for other in listing.neighbors)
        self._similarities.extend(listing.neighbors.values())

    def add_empty_lists(self, hosts: set[str]) -> None:
        for address in [one for one in self._numbers if host_in(one) in hosts]:
            self.add(host_in(address), Listing(name_in(address), {}))

    def hosts(self) -> set[str]:
        return set(map(host_in, self._numbers))

    def graph(self, hosts: set[str], k: int, metric: Metric) -> Graph:
        ids = _ids_of([address for address in self._list_of if host_in(address) in hosts])
        row_of = {address: row for row, address in enumerate(sorted(ids, key=ids.__getitem__))}
        rows = np.array([row_of.get(address, -1) for address in self._numbers], np.int32)
        targets, similarities = rows[np.asarray(self._targets)], np.asarray(self._similarities)
        offsets, k = offsets_of(self._lengths), max(min(k, len(ids) - 1), 0)
        indices, values = np.full((len(ids), k), -1, np.int32), np.zeros((len(ids), k), np.float32)
        for address, row in row_of.items():
            start, stop = offsets[self._list_of[address] :][:2]
            kept = start + np.flatnonzero(targets[start:stop] >= 0)[:k]
            indices[row, : len(kept)], values[row, : len(kept)] = targets[kept], similarities[kept]
        return Graph(sorted(ids.values()), indices, values, str(metric))


def _ids_of(addresses: list[str]) -> dict[str, str]:
    """Each peer's own name, unless that could be taken for another peer."""
    uses = Counter([*map(name_in, addresses), *addresses])
    return {
        address: name_in(address) if uses[name_in(address)] == 1 else address
        for address in addresses
    }
