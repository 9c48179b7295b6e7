"""A host's answers to questions about its peers."""

from collections.abc import Awaitable, Callable

from gossipknn.core.addresses import host_in, name_in
from gossipknn.core.neighborhood import Neighborhood
from gossipknn.node.driver import Driver
from gossipknn.node.titles import Library
from gossipknn.recommend.answers import Filter, Recommendation
from gossipknn.recommend.asking import neighbors_in, predict_film
from gossipknn.recommend.recommender import recommend
from gossipknn.transport.questions import Locate, Neighbor, Neighbors, Predict, Recommend

View = Callable[[str], Awaitable[Neighborhood]]


def serve_queries(
    driver: Driver, library: Library, neighborhood_of: View, advisers_of: View
) -> None:
    async def locate(question: Locate, sender: str) -> bool | None:
        return driver.host.has_peer(question.peer) or None

    async def recommend_films(question: Recommend, sender: str) -> list[Recommendation]:
        only = Filter(question.genre, question.min_year, question.max_year)
        return recommend(await advisers_of(question.peer), library.catalog, question.n, only)

    async def predict(question: Predict, sender: str) -> Recommendation:
        return predict_film(await advisers_of(question.peer), library.catalog, question.film)

    async def list_neighbors(question: Neighbors, sender: str) -> list[Neighbor]:
        return [
            Neighbor(name_in(address), host_in(address), similarity, shared)
            for address, similarity, shared in neighbors_in(await neighborhood_of(question.peer))
        ]

    driver.answerer.serve(Locate, locate, public=True)
    driver.answerer.serve(Recommend, recommend_films)
    driver.answerer.serve(Predict, predict)
    driver.answerer.serve(Neighbors, list_neighbors)
