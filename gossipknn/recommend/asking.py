"""Requests as people and apps put them: with titles for films, and for visitors with no peer."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings
from gossipknn.data.catalog import Catalog
from gossipknn.data.matching import Match, find_films, match_film
from gossipknn.errors import InputError
from gossipknn.recommend.advice import Advice, ranked
from gossipknn.recommend.answers import Recommendation, Wishes
from gossipknn.recommend.hints import heed_catalog
from gossipknn.recommend.panel import Panel, Visit
from gossipknn.recommend.recommender import chosen, explained, predict, recommend

_SUGGESTIONS = 5
_RATERS = 200  # Heard beside the sample, which may have none for a rare film.
_DISLIKE = -0.3  # As a visitor's level, it steers away. At 0 it would only keep that film out.

Tell = Callable[[str], object]  # Is given a notice of each title that had to be guessed.


class Audience(NamedTuple):
    """Whom a host or a table can consult for someone who has no peer."""

    sample: Ratings | None
    raters_of: Callable[[Sequence[str], int], Ratings]  # At most so many, who rated most of these.


def _tell_nobody(notice: str) -> None:
    pass


def films_for(
    held: Neighborhood, catalog: Catalog, wishes: Wishes, tell: Tell = _tell_nobody
) -> list[Recommendation]:
    only = with_ids(wishes, catalog, tell).filter()
    return recommend(held, catalog, wishes.n, only, offset=wishes.offset, variety=wishes.variety)


def predict_film(
    held: Neighborhood, catalog: Catalog, film: str, by_title: bool = True
) -> Recommendation:
    """`film` is a title, a part of one that fits only one film, or an id."""
    item = film if film in catalog and not by_title else _typed_film(catalog, film, _tell_nobody)
    answer = predict(held, catalog, item)
    is_known = answer.source != "none" or item in catalog or item in held.profiles.profile(0)
    if catalog and not is_known:
        raise _unknown(film)
    return answer


def films_for_visitor(
    audience: Audience,
    catalog: Catalog,
    liked: Sequence[str],
    disliked: Sequence[str],
    wishes: Wishes,
    tell: Tell = _tell_nobody,
) -> list[Recommendation]:
    """With no films to go by, they get what is popular."""
    levels = {
        _film(catalog, text, wishes, tell, is_needed=len(liked) + len(disliked) == 1): level
        for texts, level in ((liked, 1.0), (disliked, _DISLIKE))
        for text in texts
    }
    return films_for(_visit(audience, catalog, levels, wishes), catalog, wishes, tell)


def films_like(
    audience: Audience, catalog: Catalog, film: str, wishes: Wishes, tell: Tell = _tell_nobody
) -> list[Recommendation]:
    """What those who like a film like more than others do. None, if nobody likes it."""
    item = _film(catalog, film, wishes, tell, is_needed=True)
    only = with_ids(wishes, catalog, tell).filter()
    panel = Panel(_visit(audience, catalog, {item: 1.0}, wishes))
    advice = heed_catalog(Advice(panel, variety=wishes.variety, is_bold=True), catalog)
    ranking = ranked(advice.scores, advice.is_good & advice.is_new & advice.liked_by_the_alike())
    films = chosen(panel, ranking, catalog, wishes.n, only, wishes.offset)
    return explained(advice, catalog, films)


def with_ids(wishes: Wishes, catalog: Catalog, tell: Tell = _tell_nobody) -> Wishes:
    """The same wishes with no title left to look up."""
    if not wishes.by_title:
        return wishes
    exclude = tuple(_typed_film(catalog, text, tell) for text in wishes.exclude)
    for text, item in zip(wishes.exclude, exclude, strict=True):
        if catalog and item == text and item not in catalog:
            raise _unknown(text)
    return structs.replace(wishes, exclude=exclude, by_title=False)


def neighbors_in(neighborhood: Neighborhood) -> list[tuple[str, float, int]]:
    """Each neighbor, its similarity, and how many items both have rated."""
    profiles, count = neighborhood.profiles, neighborhood.neighbor_count
    is_shared = np.isin(profiles.columns, profiles.columns[: profiles.offsets[1]])
    shared = np.diff(np.append(0, np.cumsum(is_shared))[profiles.offsets])
    rows = zip(profiles.users, neighborhood.similarities.tolist(), shared.tolist(), strict=True)
    return list(rows)[1 : 1 + count]


def _visit(audience: Audience, catalog: Catalog, levels: dict[str, float], wishes: Wishes) -> Visit:
    raters = audience.raters_of(list(levels), _RATERS).without_unrated_items()
    column_of = {item: column for column, item in enumerate(raters.items)}
    _check_known(levels, [catalog, column_of, (audience.sample or raters).items], wishes)
    if not raters.users and not (audience.sample and audience.sample.users):
        raters = audience.raters_of((), _RATERS).without_unrated_items()
        column_of = {item: column for column, item in enumerate(raters.items)}
    columns = [column_of.setdefault(item, len(column_of)) for item in levels]
    profiles = replace(
        raters,
        users=["", *raters.users],
        items=list(column_of),
        offsets=np.append(0, raters.offsets + len(levels)),
        columns=np.append(np.array(columns, np.int32), raters.columns),
        values=np.append(np.array([*levels.values()], np.float32), raters.values),
        timestamps=None,
    )
    no_similarities = np.zeros(len(profiles.users), np.float32)
    return Visit(profiles, no_similarities, len(raters.users), sample=audience.sample)


def _check_known(items: dict[str, float], known: list[Container[str]], wishes: Wishes) -> None:
    """A person is told of any slip. An app may well send an item that is too new to be known."""
    unknown = [item for item in items if not any(item in some for some in known)]
    if unknown and (wishes.by_title or len(unknown) == len(items)):
        raise _unknown(unknown[0])


def _film(catalog: Catalog, text: str, wishes: Wishes, tell: Tell, *, is_needed: bool) -> str:
    """An app's doubtful title is passed over, unless there is nothing else to go by."""
    if wishes.by_title:
        return _typed_film(catalog, text, tell)
    if text in catalog or text.isdecimal():
        return text
    match = match_film(catalog, text)
    if match.item or (match.candidates and is_needed):
        return _only_film(catalog, text, match, tell)
    return text


def _typed_film(catalog: Catalog, text: str, tell: Tell) -> str:
    return _only_film(catalog, text, match_film(catalog, text), tell)


def _only_film(catalog: Catalog, text: str, match: Match, tell: Tell) -> str:
    """Text that fits no title may yet be the id of an item that the catalog lacks."""
    items = [match.item] if match.item else find_films(catalog, text, _SUGGESTIONS)
    if len(items) > 1 or match.candidates:
        choices = "; ".join(f"{catalog[item].title} is 'id {item}'" for item in items)
        raise InputError(f"which film is {text!r}? Give its whole title or its id: {choices}")
    if items and not match.is_sure:
        tell(f"{text!r} is taken for {catalog[items[0]].title}")
    return items[0] if items else text.removeprefix("id ")


def _unknown(film: str) -> InputError:
    return InputError(f"no film that is known here has the title or id {film!r}")
