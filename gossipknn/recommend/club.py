"""A club: people who know each other by name, and are too few to recommend to each other alone."""

from dataclasses import dataclass

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.recommend.crowd import draw_sample


@dataclass(frozen=True, slots=True, eq=False)
class Club(Neighborhood):
    """Its `profiles` are the members. `background` is other people's public ratings."""

    background: Ratings | None = None


def as_club(held: Neighborhood, background: Ratings | None = None) -> Club:
    """Give the same `background` object each time, as what is learned from it is kept."""
    drawn = draw_sample(background, Settings()) if background else None
    return Club(
        held.profiles, held.similarities, held.neighbor_count, held.seen, held.sample, drawn
    )
