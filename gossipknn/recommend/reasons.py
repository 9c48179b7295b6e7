"""What can honestly be said for some films: who liked them, and which own films they go with."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.addresses import name_in
from gossipknn.recommend.advice import Advice
from gossipknn.recommend.answers import Fan, Source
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


class _Voices(NamedTuple):
    """How many there are of each kind."""

    alike: int  # Peers who share a film with the person.
    neighbors: int
    peers: int
    others: int  # Of a background.


def grounds_for(advice: Advice, films: Places) -> list[Grounds]:
    panel = advice.panel
    levels = panel.levels.of_films(films).dense(unrated=-1)
    levels[0] = -1
    rated, liked = levels >= 0, levels >= LIKED
    rows = np.arange(len(levels))
    is_peer = rows < (panel.held_count if panel.has_background else len(rows))
    is_alike = is_peer & (panel.levels.per_profile(advice.wants) > 0)
    is_neighbor = rows <= panel.held.neighbor_count
    groups = np.array([is_alike, is_neighbor, is_peer, ~is_peer], np.float32)
    raters, likers = ((groups @ each).astype(int).T.tolist() for each in (rated, liked))

    def grounds(at: int, causes: list[int]) -> Grounds:
        rated_by, liked_by = _Voices(*raters[at]), _Voices(*likers[at])
        backers = liked_by if any(liked_by) else rated_by
        source: Source
        if backers.alike:
            source, counts = "neighbors", (rated_by.neighbors, liked_by.neighbors)
        elif backers.peers:
            source, counts = "popular", (rated_by.peers, liked_by.peers)
        else:
            source, counts = (
                "background" if backers.others else "none",
                (rated_by.others, liked_by.others),
            )
        return Grounds(source, *counts, causes, _fans(panel, int(films[at])))

    return [grounds(at, causes) for at, causes in enumerate(_causes(panel, films, liked))]


def _causes(panel: Panel, films: Places, liked: NDArray[np.bool_]) -> list[list[int]]:
    """For each film, those that the person liked and that others often like together with it."""
    own, own_levels = panel.levels.profile(0)
    own = np.sort(own[own_levels >= LIKED])
    of_own = panel.levels.of_films(own)
    liked_own = of_own.filled((of_own.values >= LIKED).astype(np.float32)).to_scipy().T
    # Or those who have seen nearly everything would link every film with every other.
    say = 1 / np.sqrt(panel.levels.lengths.clip(1), dtype=np.float32)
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
