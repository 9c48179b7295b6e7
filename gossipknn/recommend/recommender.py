"""Films for one person, from the profiles that their peer holds and nothing else."""

from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.data.catalog import Catalog, Film
from gossipknn.recommend.answers import ANY_FILM, Filter, Recommendation


def recommend(
    neighborhood: Neighborhood, catalog: Catalog, n: int, only: Filter = ANY_FILM
) -> list[Recommendation]:
    """The n best films that the person has not rated, or fewer if no more are worth it."""
    opinions = _Opinions(neighborhood)
    films = ((at, catalog.get(opinions.item(at), Film(""))) for at in opinions.ranking())
    fitting = (at for at, f in films if only.admits_year(f.year) and only.admits_genres(f.genres))
    return [opinions.about(at, catalog) for at in islice(fitting, n)]


def predict(neighborhood: Neighborhood, catalog: Catalog, item: str) -> Recommendation:
    """What the person would make of one film."""
    opinions = _Opinions(neighborhood)
    for at in range(len(opinions.columns)):
        if opinions.item(at) == item:
            return opinions.about(at, catalog)
    return Recommendation(item, catalog.get(item, Film(item)).title, 0.0, None, "none")


class _Opinions:
    def __init__(self, neighborhood: Neighborhood) -> None:
        self.profiles = profiles = neighborhood.profiles
        self.columns, places = np.unique(profiles.columns, return_inverse=True)
        shape = len(profiles.users), len(self.columns)
        table = csr_array((profiles.values, places, profiles.offsets), shape)
        self.own = places[: profiles.offsets[1]]
        near = table[1 : 1 + neighborhood.neighbor_count]
        self.scores = near.T @ neighborhood.similarities[1 : 1 + neighborhood.neighbor_count]
        self.near_raters = np.bincount(near.indices, minlength=shape[1])
        self.raters = np.bincount(places, minlength=shape[1])
        self.means = table.sum(axis=0) / self.raters

    def item(self, at: int) -> str:
        return self.profiles.items[int(self.columns[at])]

    def ranking(self) -> list[int]:
        order = np.lexsort((-self.raters, -self.scores))
        return [int(at) for at in order[~np.isin(order, self.own)]]

    def about(self, at: int, catalog: Catalog) -> Recommendation:
        item = self.item(at)
        return Recommendation(
            item,
            catalog.get(item, Film(item)).title,
            float(self.scores[at]),
            float(self.means[at]) if self.profiles.has_stars else None,
            "neighbors" if self.near_raters[at] else "popular",
            int(self.near_raters[at] or self.raters[at]),
        )
