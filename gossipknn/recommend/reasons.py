"""What can honestly be said for some films: who liked them, and which own films they go with."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.addresses import name_in
from gossipknn.recommend.advice import Advice
from gossipknn.recommend.answers import Fan, Source
from gossipknn.recommend.blend import filled
from gossipknn.recommend.club import Club
from gossipknn.recommend.panel import Panel, Places
from gossipknn.recommend.scale import LIKED, Floats

_MOST_CAUSES, _MOST_FANS = 2, 3
_STRONG_LINK = 0.3  # The correlation between liking one film and liking the other.
_LINK_DOUBT = 3  # A link that this many people bear out counts for half.


class Grounds(NamedTuple):
    source: Source
    rated_by: int
    liked_by: int
    causes: list[int]  # The person's own films.
    fans: tuple[Fan, ...]


def grounds_for(advice: Advice, films: Places) -> list[Grounds]:
    panel = advice.panel
    # Raised by 1, so that a level of 0 differs from no rating.
    levels = filled(panel.levels, panel.levels.data + 1)[:, films].toarray() - 1
    levels[0] = -1
    rated, liked = levels >= 0, levels >= LIKED
    rows = np.arange(len(levels))
    is_peer = rows < (panel.held_count if panel.has_background else len(rows))
    is_alike = is_peer & (panel.levels @ advice.wants > 0)
    is_neighbor = rows <= panel.held.neighbor_count

    def grounds(at: int, causes: list[int]) -> Grounds:
        backers = liked[:, at] if liked[:, at].any() else rated[:, at]
        source: Source
        if backers[is_alike].any():
            source, voters = "neighbors", is_neighbor
        elif backers[is_peer].any():
            source, voters = "popular", is_peer
        else:
            source, voters = "background" if backers.any() else "none", ~is_peer
        counts = int(rated[voters, at].sum()), int(liked[voters, at].sum())
        return Grounds(source, *counts, causes, _fans(panel, int(films[at])))

    return [grounds(at, causes) for at, causes in enumerate(_causes(panel, films, liked))]


def _causes(panel: Panel, films: Places, liked: NDArray[np.bool_]) -> list[list[int]]:
    """For each film, those that the person liked and that others often like together with it."""
    own, own_levels = panel.profile(0)
    own = np.sort(own[own_levels >= LIKED])
    liked_own = panel.levels[:, own].T
    liked_own.data = (liked_own.data >= LIKED).astype(np.float32)
    # Or those who have seen nearly everything would link every film with every other.
    say = 1 / np.sqrt(np.diff(panel.levels.indptr).clip(1), dtype=np.float32)
    say[0] = 0
    say /= say.sum() + 1e-9
    weighted = liked * say[:, None]
    shares, own_shares = weighted.sum(axis=0), (liked_own @ say)[:, None]
    spread = np.sqrt((shares * (1 - shares) * own_shares * (1 - own_shares)).clip(1e-12))
    witnesses = liked_own @ liked.astype(np.float32)
    links: Floats = (liked_own @ weighted - shares * own_shares) / spread
    links *= witnesses / (witnesses + _LINK_DOUBT) * (own[:, None] != films)
    strongest = np.argsort(-links, axis=0, kind="stable")[:_MOST_CAUSES].T
    return [
        own[best[links[best, at] >= _STRONG_LINK]].tolist() for at, best in enumerate(strongest)
    ]


def _fans(panel: Panel, film: int) -> tuple[Fan, ...]:
    if not isinstance(panel.held, Club):  # Elsewhere, who rated what is not the asker's business.
        return ()
    profiles, levels = panel.held.profiles, panel.held_levels
    likes = np.flatnonzero((panel.held_films == film) & (levels >= LIKED))
    likes = likes[np.argsort(-levels[likes], kind="stable")]
    fans = []
    for at, row in zip(likes, np.searchsorted(profiles.offsets, likes, "right") - 1, strict=True):
        user, rating = profiles.users[row], round(float(profiles.values[at]), 2)
        is_meant = panel.has_stars and abs(rating) <= panel.scales.limit[row]
        if row:
            fans.append(Fan(name_in(user) or user, rating if is_meant else None))
    return tuple(fans[:_MOST_FANS])
