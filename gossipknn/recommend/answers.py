"""What is asked of the recommender and what it answers, as plain data."""

from dataclasses import dataclass
from typing import Literal

from gossipknn.data.catalog import Film
from gossipknn.errors import InputError

# "neighbors": a peer who shares a film with the person rated it. "popular": only strangers did, or
# the person has no neighbor to go by. "none": nobody in view did, so it is never recommended.
Source = Literal["neighbors", "popular", "none"]


@dataclass(frozen=True, slots=True)
class Recommendation:
    """One film, and why. `dataclasses.asdict` makes it fit for JSON."""

    item: str
    title: str  # The item's id, if the catalog lacks it.
    score: float  # Orders one person's films, and has no meaning beyond that.
    predicted: float | None  # On the ratings' own scale; None for data with no rating column.
    source: Source
    # How many neighbors rated and liked it; if the source is "popular", how many peers in view.
    rated_by: int = 0
    liked_by: int = 0
    because: tuple[str, ...] = ()  # Titles of the person's own films that led here, most first.

    def reason(self) -> str:
        """Why this film, in a sentence for the person."""
        if self.source == "none":
            return "no peer in view has rated it"
        if self.source == "popular":
            return f"popular: liked by {self.liked_by} of the peers in view"
        votes = (
            f"liked by {self.liked_by} of {self.rated_by} neighbors who rated it"
            if self.rated_by
            else "rated by similar peers beyond your neighbors"
        )
        return f"{votes}; because of {' / '.join(self.because)}" if self.because else votes


@dataclass(frozen=True, slots=True)
class Filter:
    """Which films may be recommended. One whose genres or year are unknown fails that test."""

    genre: str | None = None  # In any letter case.
    min_year: int | None = None
    max_year: int | None = None

    def __post_init__(self) -> None:
        if self.min_year is not None and not self._admits_year(self.min_year):
            raise InputError(
                f"no year is from {self.min_year} to {self.max_year}: give the earlier one first"
            )

    def admits(self, film: Film) -> bool:
        return self._admits_year(film.year) and (
            self.genre is None or self.genre.casefold() in map(str.casefold, film.genres)
        )

    def _admits_year(self, year: int | None) -> bool:
        return (self.min_year is None or (year is not None and year >= self.min_year)) and (
            self.max_year is None or (year is not None and year <= self.max_year)
        )


ANY_FILM = Filter()
