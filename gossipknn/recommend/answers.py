"""What is asked of the recommender and what it answers, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from gossipknn.errors import InputError

# "neighbors": a peer whose taste is like the person's rated the film. "popular": only others did.
# "none": no peer in view did, which only a question about one film can come to.
Source = Literal["neighbors", "popular", "none"]


@dataclass(frozen=True, slots=True)
class Recommendation:
    """One film, and why. `dataclasses.asdict` makes it fit for JSON, and `from_dict` undoes it."""

    item: str
    title: str  # The item's id, if the catalog lacks it.
    score: float  # Orders one person's films, and has no meaning beyond that.
    predicted: float | None  # On the ratings' own scale; None for data with no rating column.
    source: Source
    # How many neighbors rated and liked it; if the source is "popular", how many peers in view.
    rated_by: int = 0
    liked_by: int = 0
    because: tuple[str, ...] = ()  # Titles of the person's own films that led here, most first.

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**{**fields, "because": tuple(fields["because"])})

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
        if None not in (self.min_year, self.max_year) and not self.admits_year(self.min_year):
            raise InputError(
                f"no year is from {self.min_year} to {self.max_year}: give the earlier one first"
            )

    def admits_year(self, year: int | None) -> bool:
        return (self.min_year is None or (year is not None and year >= self.min_year)) and (
            self.max_year is None or (year is not None and year <= self.max_year)
        )

    def admits_genres(self, genres: tuple[str, ...]) -> bool:
        return self.genre is None or self.genre.casefold() in map(str.casefold, genres)


ANY_FILM = Filter()
