"""What the catalog can add where ratings say too little: films' genres, and their years."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from gossipknn.data.catalog import Catalog, Film
from gossipknn.recommend.advice import Advice, ranked
from gossipknn.recommend.panel import Panel
from gossipknn.recommend.scale import LIKED, LOVED, Floats

_FEW_LIKES = 10  # With more, other people's ratings place a person well enough.
_GENRE_GAIN = 0.5  # A score grows by this share for each genre that all their liked films have.
_CONTENDERS = 300
_RECENT_EVERY = 3  # In a club's list, one place in so many is for films newer than the background.
_UNLISTED = Film("")


def heed_catalog(advice: Advice, catalog: Catalog) -> Advice:
    """Changes its scores."""
    favor_shared_genres(advice, catalog)
    lift_recent_films(advice.panel, catalog, advice.scores, advice.is_good & advice.is_new)
    return advice


def favor_shared_genres(advice: Advice, catalog: Catalog) -> None:
    """Those who liked three westerns liked much else. Only the genre says what the three share."""
    liked = np.flatnonzero(advice.wants >= LIKED)
    if not 0 < len(liked) <= _FEW_LIKES:
        return

    def genres(film: int) -> tuple[str, ...]:
        return catalog.get(advice.panel.items[film], _UNLISTED).genres

    counts = Counter(genre for film in liked.tolist() for genre in genres(film))
    films = advice.ranking()[:_CONTENDERS]
    films = films[advice.scores[films] > 0]
    shared = [sum(counts[genre] ** 2 for genre in genres(film)) for film in films.tolist()]
    advice.scores[films] *= 1 + _GENRE_GAIN * np.array(shared) / len(liked) ** 2


def lift_recent_films(
    panel: Panel, catalog: Catalog, scores: Floats, is_eligible: NDArray[np.bool_]
) -> None:
    """A background cannot speak for later films, so places are kept for those that members love."""
    if not panel.has_background:
        return
    years = np.array([catalog.get(item, _UNLISTED).year or 0 for item in panel.items])
    known, ranking = len(panel.crowd.items), ranked(scores, is_eligible)
    is_loved = panel.held_totals(panel.held_levels >= LOVED) > 0
    is_recent = (ranking >= known) & (is_loved & (years >= years[:known].max(initial=1)))[ranking]
    rivals = scores[ranking[~is_recent]][1 :: _RECENT_EVERY - 1]
    recent = ranking[is_recent][: len(rivals)]
    scores[recent] = np.maximum(scores[recent], np.nextafter(rivals[: len(recent)], np.inf))
