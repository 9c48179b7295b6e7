"""A host's answers to questions about its peers, and about films."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import numpy as np

from gossipknn.core.addresses import host_in, name_in
from gossipknn.core.neighborhood import Neighborhood
from gossipknn.errors import UnknownPeer
from gossipknn.node.driver import Driver
from gossipknn.node.titles import Library
from gossipknn.node.warming import Tuner
from gossipknn.recommend import asking
from gossipknn.recommend.answers import Recommendation
from gossipknn.transport import questions
from gossipknn.transport.answering import Noted
from gossipknn.transport.paging import first_page
from gossipknn.transport.questions import FilmPage, Neighbor

View = Callable[[str], Awaitable[Neighborhood]]

_PEERS_PER_PAGE, _FILMS_PER_PAGE = 100, 2_000  # Under a second of work, and about what fits.


def serve_queries(
    driver: Driver, library: Library, neighborhood_of: View, advisers_of: View
) -> None:
    host, tuner = driver.host, Tuner()

    async def advisers(peer: str) -> Neighborhood:
        held = await advisers_of(peer)
        await tuner.prepare(held.sample)
        return held

    async def locate(question: questions.Locate, sender: str) -> bool | None:
        return host.has_peer(question.peer) or None

    async def recommend(question: questions.Recommend, sender: str) -> Noted:
        held = await advisers(question.peer)
        return await _noting(asking.films_for, held, library.catalog, question)

    async def predict(question: questions.Predict, sender: str) -> Recommendation:
        given = await advisers(question.peer), library.catalog, question.film, question.by_title
        return await asyncio.to_thread(asking.predict_film, *given)

    async def audience() -> asking.Audience:
        if sample := await asyncio.to_thread(host.sample):
            await library.fetch_for(Neighborhood(sample, np.zeros(0, np.float32), 0))
            await tuner.prepare(sample)
        return asking.Audience(sample, host.raters_of)

    async def visitor(question: questions.Visitor, sender: str) -> Noted:
        given = await audience(), library.catalog, question.liked, question.disliked, question
        return await _noting(asking.films_for_visitor, *given)

    async def similar(question: questions.Similar, sender: str) -> Noted:
        given = await audience(), library.catalog, question.film, question
        return await _noting(asking.films_like, *given)

    async def everybody(question: questions.Everybody, sender: str) -> Noted:
        """Pages go by row: a peer never changes its row, so none is missed while others change."""
        wishes, notices = await _noting(asking.with_ids, question, library.catalog)
        rows = host.rows()
        rows = rows[rows >= question.start].tolist()
        count, lists = min(_PEERS_PER_PAGE, _FILMS_PER_PAGE // question.n), {}
        for row in rows[:count]:
            with suppress(UnknownPeer):  # It has just left.
                peer, _ = host.neighbors_at(row) or ("", None)
                given = await advisers(peer), library.catalog, wishes
                lists[row] = peer, await asyncio.to_thread(asking.films_for, *given)
        page = first_page(lists.values())
        unsent = [*lists][len(page) :] + rows[count:]
        return Noted(FilmPage(dict(page), unsent[0] if unsent else None), notices)

    async def neighbors(question: questions.Neighbors, sender: str) -> list[Neighbor]:
        found = asking.neighbors_in(await neighborhood_of(question.peer))
        return [
            Neighbor(name_in(address), host_in(address), similarity, shared)
            for address, similarity, shared in found
        ]

    driver.answerer.serve(questions.Locate, locate, public=True)
    driver.answerer.serve(questions.Recommend, recommend)
    driver.answerer.serve(questions.Predict, predict)
    driver.answerer.serve(questions.Visitor, visitor)
    driver.answerer.serve(questions.Similar, similar)
    driver.answerer.serve(questions.Everybody, everybody)
    driver.answerer.serve(questions.Neighbors, neighbors)


async def _noting(work: Callable[..., object], *given: object) -> Noted:
    notices: list[str] = []
    return Noted(await asyncio.to_thread(work, *given, tell=notices.append), notices)
