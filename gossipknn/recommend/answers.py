"""What is asked of the recommender and what it answers, as plain data."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta, Struct

from gossipknn.core.limits import MAX_NAME_LENGTH
from gossipknn.data.catalog import Catalog, Film
from gossipknn.data.titles import natural_title
from gossipknn.errors import InputError

MAX_RECOMMENDATIONS, MAX_OFFSET, MAX_GENRES, MAX_EXCLUDED = 1_000, 1_000_000, 50, 2_000
_GENRES_SHOWN = 40

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
# "neighbors": someone who shares a film with the person vouches for it. "popular": only strangers
# do. "background": no member of the club does, but the public ratings have it. "none": nobody in
# view has rated it, so it is never recommended.
Source = Literal["neighbors", "popular", "background", "none"]


@dataclass(frozen=True, slots=True)
class Fan:
    """A member of the club who liked a film."""

    name: str
    rating: float | None  # On their own scale. None for data with no stars.

    def __str__(self) -> str:
        if self.rating is None:
            return f"{self.name} liked it."
        if self.rating <= 1 or self.rating > 5:
            return f"{self.name} rated it {self.rating:g}."
        return f"{self.name} gave it {self.rating:g} stars."


@dataclass(frozen=True, slots=True)
class Recommendation:
    """One film, and why. `dataclasses.asdict` makes it fit for JSON."""

    item: str
    title: str  # The item's id, if the catalog lacks it.
    score: float  # Orders one person's films, and has no meaning beyond that.
    predicted: float | None  # On the person's own scale. None for a visitor, or with no stars.
    source: Source
    # How many neighbors rated and liked it; for another source, how many people in view.
    rated_by: int = 0
    liked_by: int = 0
    because: tuple[str, ...] = ()  # Titles of the person's own films that go with it, most first.
    fans: tuple[Fan, ...] = ()  # Only in a club. The keenest first.
    worth_watching: bool = True  # False only from `predict`, for a film that no list would hold.

    def reason(self) -> str:
        """Why this film, in plain words."""
        sentences = [*map(str, self.fans)]
        if self.because:
            titles = " and ".join(map(natural_title, self.because))
            sentences.append(f"Often liked together with {titles}.")
        if not self.fans:
            sentences.append(self._votes())
        if not self.worth_watching and self.source != "none":
            sentences.append("Probably not for you.")
        return " ".join(filter(None, sentences)) or "Liked by people who share some of your taste."

    def _votes(self) -> str:
        if self.source == "none":
            return "Nobody in view has rated it."
        is_near = self.source == "neighbors"
        # If the neighbors are few or divided, it was others' votes that brought the film here.
        if not self.rated_by or (
            self.worth_watching and is_near and 2 * self.liked_by <= self.rated_by
        ):
            return ""
        who = {"neighbors": " with similar taste", "background": " in the public ratings"}
        whom = who.get(self.source, "")
        if self.liked_by == self.rated_by or (self.worth_watching and not is_near):
            return f"Liked by {_people(self.liked_by)}{whom}."
        return f"Liked by {self.liked_by} of {_people(self.rated_by)}{whom} who rated it."


def _people(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


@dataclass(frozen=True, slots=True)
class GroupFilm:
    item: str
    title: str
    predicted: dict[str, float | None]  # For each who is coming, on their own scale.


def several(texts: str | Collection[str] | None) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts or ())


@dataclass(frozen=True, slots=True)
class Filter:
    """Which films may be recommended. One whose genres or year are unknown fails that test."""

    # One, or several in a collection or between commas, of which a film needs any. In any case.
    genre: str | Collection[str] | None = None
    min_year: int | None = None
    max_year: int | None = None
    exclude: Collection[str] = ()  # Ids.

    def __post_init__(self) -> None:
        if self.min_year is not None and not self._admits_year(self.min_year):
            raise InputError(
                f"no year is from {self.min_year} to {self.max_year}: give the earlier one first"
            )
        object.__setattr__(self, "exclude", frozenset(several(self.exclude)))

    def test_for(self, catalog: Catalog) -> Callable[[str], bool]:
        """Tells whether an item passes. A genre that the catalog lacks is refused."""
        listed = (name.strip() for text in several(self.genre) for name in text.split(","))
        wanted = {_known_genre(catalog, name) for name in listed if name}

        def admits(item: str) -> bool:
            film = catalog.get(item) or Film(item)
            has_genre = not wanted or not wanted.isdisjoint(map(str.casefold, film.genres))
            return has_genre and self._admits_year(film.year) and item not in self.exclude

        return admits

    def _admits_year(self, year: int | None) -> bool:
        return (self.min_year is None or (year is not None and year >= self.min_year)) and (
            self.max_year is None or (year is not None and year <= self.max_year)
        )


ANY_FILM = Filter()


class Wishes(Struct, frozen=True, kw_only=True):
    """What any request for a list of films may say, with the limits that a host sets."""

    n: Annotated[int, Meta(ge=1, le=MAX_RECOMMENDATIONS)] = 10
    offset: Annotated[int, Meta(ge=0, le=MAX_OFFSET)] = 0
    genre: Name | Annotated[tuple[Name, ...], Meta(max_length=MAX_GENRES)] | None = None
    min_year: int | None = None
    max_year: int | None = None
    exclude: Annotated[tuple[Name, ...], Meta(max_length=MAX_EXCLUDED)] = ()
    variety: bool = False
    by_title: bool = False  # A person typed the films, so "300" is a title before it is an id.

    def filter(self) -> Filter:
        return Filter(self.genre, self.min_year, self.max_year, self.exclude)


def _known_genre(catalog: Catalog, name: str) -> str:
    if any(name.casefold() in map(str.casefold, film.genres) for film in catalog.values()):
        return name.casefold()
    known = sorted({genre for film in catalog.values() for genre in film.genres})
    shown = ", ".join(known[:_GENRES_SHOWN] + ["..."] * (len(known) > _GENRES_SHOWN))
    remedy = f"choose from {shown}" if known else "no film here has a known genre"
    raise InputError(f"there is no genre {name!r}: {remedy}")
