"""A host's answers to operators: its part of the graph, and of an estimate of recall."""

import asyncio
import secrets
from collections.abc import Iterator, Sequence

import numpy as np

from gossipknn.compute.arrays import NONE
from gossipknn.core.addresses import address_of
from gossipknn.core.host.host import Host
from gossipknn.core.measures.built_in import Metric
from gossipknn.core.ratings import Ratings, offsets_of
from gossipknn.graph.exact import nearest
from gossipknn.node.driver import Driver
from gossipknn.transport import questions
from gossipknn.transport.paging import PAGE_BYTES, first_page, size_of
from gossipknn.transport.questions import Comparison, Listing, Page, Probe

EDGES_PER_PAGE = 25_000  # About what fits, with ids of a usual length.


def serve_operators(driver: Driver) -> None:
    """None is a job for the host's own thread, where it would wait for a part of a round."""
    host, instance, one_at_a_time = driver.host, secrets.token_hex(8), asyncio.Lock()

    async def versions(question: questions.Versions, sender: str) -> dict[str, int]:
        return host.versions(question.peers)

    async def lists(question: questions.Lists, sender: str) -> Page:
        return Page(*await asyncio.to_thread(_listings_from, host, question.start), instance)

    async def sample(question: questions.Sample, sender: str) -> list[Probe | None]:
        return await asyncio.to_thread(first_page, _probes_at(host, question.places))

    async def compare(question: questions.Compare, sender: str) -> list[Comparison]:
        async with one_at_a_time:  # Each copies the host's ratings, so that gossip can go on.
            own = await asyncio.to_thread(host.own_ratings)
            return await asyncio.to_thread(_compare, question, own, host.name, host.settings.metric)

    driver.answerer.serve(questions.Versions, versions)
    driver.answerer.serve(questions.Lists, lists)
    driver.answerer.serve(questions.Sample, sample)
    driver.answerer.serve(questions.Compare, compare)


def _listings_from(host: Host, start: int) -> tuple[list[Listing], int | None]:
    """Pages go by row: a peer never changes its row, so none is missed while others come and go."""
    rows = host.rows()
    rows = rows[rows >= start].tolist()
    found = {row: host.neighbors_at(row) for row in rows[: EDGES_PER_PAGE // host.settings.k]}
    listings = {row: Listing(*each) for row, each in found.items() if each}
    page = first_page(listings.values())
    unsent = [*listings][len(page) :] + rows[len(found) :][:1]
    return page, unsent[0] if unsent else None


def _probes_at(host: Host, places: Sequence[float]) -> Iterator[Probe | None]:
    line = host.rows_by_length()
    for place in places:
        row = int(line[min(int(place * len(line)), len(line) - 1)]) if len(line) else NONE
        if row == NONE or not (found := host.neighbors_at(row)):
            yield None
            continue
        name, neighbors = found
        probe = Probe(address_of(host.name, name), host.profile_at(row), [*neighbors])
        yield probe if size_of(probe) < PAGE_BYTES else None


def _compare(
    question: questions.Compare, own: Ratings, host: str, metric: Metric
) -> list[Comparison]:
    table, count = _with_probes(own, question.probes), len(own.users)
    row_of = {address_of(host, name): row for row, name in enumerate(own.users)}
    probe_rows = np.arange(count, len(table.users))
    found = nearest(table, probe_rows, question.k + 1, metric, among=count)  # One may be itself.
    comparisons = []
    for probe, row, others, similarities in zip(question.probes, probe_rows, *found, strict=True):
        is_other = (others != NONE) & (others != row_of.get(probe.address, NONE))
        # What a peer believes of its neighbors may be out of date, and they may have gone.
        held = [row_of[address] for address in probe.neighbors if address in row_of]
        afresh = nearest(table.take([int(row), *held]), np.zeros(1, np.int64), len(held), metric)
        best = similarities[is_other][: question.k]
        comparisons.append(Comparison(best.tolist(), afresh.similarities[0].tolist()))
    return comparisons


def _with_probes(own: Ratings, probes: Sequence[Probe]) -> Ratings:
    column_of = {item: column for column, item in enumerate(own.items)}
    pairs = [pair for probe in probes for pair in probe.ratings.items()]
    columns = [column_of.setdefault(item, len(column_of)) for item, _ in pairs]
    return Ratings(
        [*own.users, *(probe.address for probe in probes)],
        list(column_of),
        offsets_of([*own.lengths.tolist(), *(len(probe.ratings) for probe in probes)]),
        np.append(own.columns, np.array(columns, np.int32)),
        np.append(own.values, np.array([value for _, value in pairs], np.float32)),
    )
