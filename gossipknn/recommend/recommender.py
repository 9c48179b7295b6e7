"""Films for a person or a group, from the profiles that one peer has in view and nothing else."""

from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

import numpy as np

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.data.catalog import Catalog, Film
from gossipknn.errors import InputError
from gossipknn.recommend.advice import Advice, ranked
from gossipknn.recommend.answers import ANY_FILM, Filter, GroupFilm, Recommendation
from gossipknn.recommend.crowd import UNKNOWN
from gossipknn.recommend.hints import favor_shared_genres, heed_catalog, lift_recent_films
from gossipknn.recommend.panel import Panel, Places
from gossipknn.recommend.reasons import grounds_for
from gossipknn.recommend.scale import MIDDLE


class Pick(NamedTuple):
    """A recommendation without its reasons, which take a quarter of the time."""

    item: str
    title: str
    score: float
    predicted: float | None


def recommend(
    neighborhood: Neighborhood,
    catalog: Catalog,
    n: int,
    only: Filter = ANY_FILM,
    *,
    offset: int = 0,
    variety: bool = False,
) -> list[Recommendation]:
    """The n best films that are new to the person, or fewer if no more are worth watching.

    `offset` skips so many of the best, and `variety` trades accuracy for less known films.
    """
    advice = heed_catalog(Advice(Panel(neighborhood), variety=variety), catalog)
    films = chosen(advice.panel, advice.ranking(), catalog, n, only, offset)
    return explained(advice, catalog, films)


def picks(
    neighborhood: Neighborhood, catalog: Catalog, n: int, only: Filter, offset: int, variety: bool
) -> list[Pick]:
    advice = heed_catalog(Advice(Panel(neighborhood), variety=variety), catalog)
    return _named(advice, catalog, chosen(advice.panel, advice.ranking(), catalog, n, only, offset))


def predict(neighborhood: Neighborhood, catalog: Catalog, item: str) -> Recommendation:
    """What the person would make of one film, whether or not it would be recommended."""
    advice = heed_catalog(Advice(Panel(neighborhood)), catalog)
    films = np.array([advice.panel.film_of(item)])
    if films[0] != UNKNOWN:
        return explained(advice, catalog, films)[0]
    [usual] = advice.stars(films)
    return Recommendation(item, _title(catalog, item), 0.0, usual, "none", worth_watching=False)


def for_group(
    neighborhood: Neighborhood,
    catalog: Catalog,
    coming: Collection[str],
    n: int,
    only: Filter = ANY_FILM,
    *,
    variety: bool = False,
) -> list[GroupFilm]:
    """Films that none of these held users has seen and none would dislike, the best first."""
    panel, users = Panel(neighborhood), neighborhood.profiles.users
    for user in set(coming) - set(users):
        raise InputError(f"there is no profile of {user!r} here: choose from those who are known")
    advices = {user: Advice(panel, users.index(user), variety=variety) for user in coming}
    if not advices:
        return []
    suits, appeals = np.ones(len(panel.items), np.bool_), []
    for advice in advices.values():
        favor_shared_genres(advice, catalog)
        suits &= advice.is_new & advice.is_good
        if advice.levels is not None:
            suits &= advice.levels[:-1] >= MIDDLE
        # Against their own best, so that all have one voice. The root favors what suits everyone.
        best = advice.scores[advice.is_new].max(initial=1e-12)
        appeals.append(np.sqrt(advice.scores.clip(0) / best))
    scores = np.mean(appeals, axis=0)
    lift_recent_films(panel, catalog, scores, suits)
    films = chosen(panel, ranked(scores, suits), catalog, n, only, 0)
    stars = [advice.stars(films) for advice in advices.values()]
    return [
        GroupFilm(item, _title(catalog, item), dict(zip(advices, predicted, strict=True)))
        for item, *predicted in zip((panel.items[film] for film in films), *stars, strict=True)
    ]


def chosen(
    panel: Panel, ranking: Places, catalog: Catalog, n: int, only: Filter, offset: int
) -> Places:
    """A stretch of the ranked films that pass a filter."""
    for name, count in ("n", n), ("offset", offset):
        if count < 0:
            raise InputError(
                f"{name} is {count}: it is a number of films, so it cannot be negative"
            )
    admits = only.test_for(catalog)
    admitted = (film for film in ranking if admits(panel.items[film]))
    return np.fromiter(islice(admitted, min(offset + n, len(ranking))), np.intp)[offset:]


def explained(advice: Advice, catalog: Catalog, films: Places) -> list[Recommendation]:
    named, items = _named(advice, catalog, films), advice.panel.items
    return [
        Recommendation(
            *pick,
            source=grounds.source,
            rated_by=grounds.rated_by,
            liked_by=grounds.liked_by,
            because=tuple(_title(catalog, items[cause]) for cause in grounds.causes),
            fans=grounds.fans,
            worth_watching=bool(advice.is_good[film]),
        )
        for film, pick, grounds in zip(films, named, grounds_for(advice, films), strict=True)
    ]


def _named(advice: Advice, catalog: Catalog, films: Places) -> list[Pick]:
    items = [advice.panel.items[film] for film in films]
    titles = (_title(catalog, item) for item in items)
    return list(map(Pick, items, titles, advice.scores[films].tolist(), advice.stars(films)))


def _title(catalog: Catalog, item: str) -> str:
    return catalog.get(item, Film(item)).title
