"""A person's other questions about a neighborhood: who is in it, and what about one film."""

import numpy as np

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.data.catalog import Catalog
from gossipknn.data.titles import exact_films, find_films
from gossipknn.errors import InputError
from gossipknn.recommend.answers import Recommendation
from gossipknn.recommend.recommender import predict

_SUGGESTIONS = 5


def neighbors_in(neighborhood: Neighborhood) -> list[tuple[str, float, int]]:
    """Each neighbor, its similarity, and how many items both have rated."""
    profiles, count = neighborhood.profiles, neighborhood.neighbor_count
    is_shared = np.isin(profiles.columns, profiles.columns[: profiles.offsets[1]])
    shared = np.diff(np.append(0, np.cumsum(is_shared))[profiles.offsets])
    rows = zip(profiles.users, neighborhood.similarities.tolist(), shared.tolist(), strict=True)
    return list(rows)[1 : 1 + count]


def predict_film(neighborhood: Neighborhood, catalog: Catalog, film: str) -> Recommendation:
    """`film` is an item's id, or a title or a part of one that fits only one film."""
    profiles = neighborhood.profiles
    if any(profiles.items[column] == film for column in np.unique(profiles.columns).tolist()):
        return predict(neighborhood, catalog, film)
    items = exact_films(catalog, film) or find_films(catalog, film, _SUGGESTIONS)
    if len(items) > 1:
        choices = "; ".join(f"{catalog[item].title} is {item}" for item in items[:_SUGGESTIONS])
        raise InputError(f"several films fit {film!r}, so give a whole title or an id: {choices}")
    if not items and catalog:
        raise InputError(f"no film that this peer knows of has the id or title {film!r}")
    return predict(neighborhood, catalog, items[0] if items else film)
