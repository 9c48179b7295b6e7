"""Films for one person, from the profiles that their peer holds and nothing else."""

from itertools import islice

import numpy as np

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.data.catalog import Catalog, Film
from gossipknn.errors import InputError
from gossipknn.recommend.advice import Advice
from gossipknn.recommend.answers import ANY_FILM, Filter, Recommendation

_CAUSES = 2  # Own films named in a reason.


def recommend(
    neighborhood: Neighborhood, catalog: Catalog, n: int, only: Filter = ANY_FILM
) -> list[Recommendation]:
    """The n best films that the person has not rated, or fewer if no more are worth it."""
    if n < 0:
        raise InputError(f"n is {n}: it is a number of films, so it cannot be negative")
    adviser = _Adviser(neighborhood, catalog)
    ranking = adviser.advice.ranking().tolist()
    admitted = (film for film in ranking if only.admits(adviser.entry(film)))
    return adviser.explain(list(islice(admitted, min(n, len(ranking)))))


def predict(neighborhood: Neighborhood, catalog: Catalog, item: str) -> Recommendation:
    """What the person would make of one film, whether or not it would be recommended."""
    adviser = _Adviser(neighborhood, catalog)
    if item in adviser.items:
        return adviser.explain([adviser.items.index(item)])[0]
    [usual_rating] = adviser.stars([len(adviser.items)])
    return Recommendation(item, catalog.get(item, Film(item)).title, 0.0, usual_rating, "none")


class _Adviser:
    """Puts names to the numbers of an `Advice`."""

    def __init__(self, neighborhood: Neighborhood, catalog: Catalog) -> None:
        self.advice, self._catalog = Advice(neighborhood), catalog
        names = neighborhood.profiles.items
        self.items = [names[column] for column in self.advice.table.columns.tolist()]

    def entry(self, film: int) -> Film:
        return self._catalog.get(self.items[film]) or Film(self.items[film])

    def stars(self, films: list[int]) -> list[float] | list[None]:
        stars = self.advice.stars(np.array(films, np.intp))
        return [None] * len(films) if stars is None else stars.tolist()

    def explain(self, films: list[int]) -> list[Recommendation]:
        advice, stars = self.advice, self.stars(films)
        rated, liked = advice.votes()
        causes = advice.causes(np.array(films, np.intp), _CAUSES)
        return [
            Recommendation(
                item=self.items[film],
                title=self.entry(film).title,
                score=float(advice.scores[film]),
                predicted=stars[at],
                source="neighbors"
                if advice.is_personal[film]
                else ("popular" if rated[film] else "none"),
                rated_by=int(rated[film]),
                liked_by=int(liked[film]),
                because=tuple(
                    self.entry(cause).title for cause in causes[at] if advice.is_personal[film]
                ),
            )
            for at, film in enumerate(films)
        ]
