"""Films for one person, from the profiles that their peer holds and nothing else."""

from itertools import islice

import numpy as np

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.data.catalog import Catalog, Film
from gossipknn.errors import InputError
from gossipknn.recommend.advice import Advice, Grounds
from gossipknn.recommend.answers import ANY_FILM, Filter, Recommendation, Source

_CAUSES = 2  # Own films named in a reason.


def recommend(
    neighborhood: Neighborhood, catalog: Catalog, n: int, only: Filter = ANY_FILM
) -> list[Recommendation]:
    """The n best films that the person has not rated, or fewer if no more are worth it."""
    if n < 0:
        raise InputError(f"n is {n}: it is a number of films, so it cannot be negative")
    adviser = _Adviser(neighborhood, catalog)
    ranking = adviser.advice.ranking()
    admitted = (film for film in ranking if only.admits(adviser.entry(film)))
    return adviser.explain(list(islice(admitted, min(n, len(ranking)))))


def predict(neighborhood: Neighborhood, catalog: Catalog, item: str) -> Recommendation:
    """What the person would make of one film, whether or not it would be recommended."""
    adviser = _Adviser(neighborhood, catalog)
    items = [neighborhood.profiles.items[at] for at in adviser.advice.table.columns.tolist()]
    if item in items:
        return adviser.explain([items.index(item)])[0]
    [usual_rating] = adviser.stars([len(items)])
    return Recommendation(item, catalog.get(item, Film(item)).title, 0.0, usual_rating, "none")


class _Adviser:
    """Puts names to the numbers of an `Advice`."""

    def __init__(self, neighborhood: Neighborhood, catalog: Catalog) -> None:
        self.advice = Advice(neighborhood)
        self._items, self._catalog = neighborhood.profiles.items, catalog

    def item(self, film: int) -> str:
        return self._items[int(self.advice.table.columns[film])]

    def entry(self, film: int) -> Film:
        return self._catalog.get(item := self.item(film)) or Film(item)

    def stars(self, films: list[int]) -> list[float] | list[None]:
        stars = self.advice.stars(np.array(films, np.intp))
        return [None] * len(films) if stars is None else stars.tolist()

    def explain(self, films: list[int]) -> list[Recommendation]:
        grounds = self.advice.grounds(np.array(films, np.intp), _CAUSES)
        return list(map(self._recommendation, films, self.stars(films), grounds))

    def _recommendation(self, film: int, stars: float | None, grounds: Grounds) -> Recommendation:
        otherwise: Source = "popular" if grounds.rated_by else "none"
        return Recommendation(
            item=self.item(film),
            title=self.entry(film).title,
            score=float(self.advice.scores[film]),
            predicted=stars,
            source="neighbors" if self.advice.is_personal[film] else otherwise,
            rated_by=grounds.rated_by,
            liked_by=grounds.liked_by,
            because=tuple(self.entry(cause).title for cause in grounds.causes),
        )
