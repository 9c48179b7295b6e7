"""A person's own films: their export, what they changed on the page, and what they keep private.

The page always wins. An export does not say whether a rating in it is newer than the page's.
"""

from collections.abc import Iterable

from gossipknn.data.catalog import Catalog, Film
from gossipknn.data.personal import Personal
from gossipknn.data.titles import (
    TitleIndex,
    derived_id,
    exact_films,
    find_films,
    item_naming,
    split_year,
)
from gossipknn.errors import InputError
from gossipknn.personal.state import Rating, State

STARS = tuple(halves / 2 for halves in range(1, 11))
_SUGGESTIONS = 5


class Collection:
    def __init__(self, state: State) -> None:
        self.state = state

    @property
    def profile(self) -> dict[str, float]:
        """Private films too."""
        ratings = {**self.state.exported.rows, **self.state.rated.rows}
        return {item: rating.stars for item, rating in ratings.items() if rating.stars is not None}

    @property
    def shared_profile(self) -> dict[str, float]:
        private = self.state.private.rows
        return {item: stars for item, stars in self.profile.items() if item not in private}

    @property
    def films(self) -> dict[str, Film]:
        """Every film that the person has rated or marked."""
        ratings = {**self.state.rated.rows, **self.state.exported.rows}
        return {**self.state.private.rows, **{item: one.film for item, one in ratings.items()}}

    def take_export(self, export: Personal, keep: Iterable[str] = ()) -> None:
        """Replace the last export, but for the items to `keep`.

        What the person chose for a film follows it, if its id changes.
        """
        state, naming = self.state, item_naming(export.catalog)
        same_ids = naming == state.naming
        exported = {item: Rating(export.films[item], export.profile[item]) for item in export.films}
        exported |= {item: state.exported.rows[item] for item in keep}
        known = {**export.catalog, **{item: rating.film for item, rating in exported.items()}}

        def items_for(item: str, film: Film) -> list[str]:
            if item in known and (same_ids or known[item].title == film.title):
                return [item]
            title = split_year(film.title)[0]
            own_id = item if same_ids or not film.year else derived_id(title, film.year)
            namesakes = _namesakes(film, known)
            return namesakes if len(namesakes) == 1 else [own_id, *namesakes]

        rated = {items_for(item, one.film)[0]: one for item, one in state.rated.rows.items()}
        # In doubt, every film that a mark may mean is private.
        private = {
            meant: known.get(meant, film)
            for item, film in state.private.rows.items()
            for meant in [*items_for(item, film), *_namesakes(film, export.films)]
        }
        with state.transaction():
            state.naming = naming
            state.exported.replace(exported)
            state.rated.replace(rated)
            state.private.replace(private)
            if not same_ids:
                state.archive.replace({})

    def rate(self, item: str, film: Film, stars: float | None, private: bool | None) -> None:
        """0 stars takes a rating back. None leaves the stars, or the privacy, as it is."""
        if stars and stars not in STARS:
            raise InputError(f"{stars:g} is no rating: give from 0.5 to 5 stars, in halves")
        with self.state.transaction():
            if private is not None:
                self.state.private.update({item: film if private else None})
            if stars is not None:
                is_needed = stars or item in self.state.exported.rows
                self.state.rated.update({item: Rating(film, stars or None) if is_needed else None})

    def keep_private(self, titles: Iterable[str]) -> None:
        """A title that fits no film is an error, as the film that was meant would be shared."""
        films = self.films
        marks: dict[str, Film] = {}
        for title in titles:
            if not (items := exact_films(films, title)):
                near = "; ".join(films[one].title for one in find_films(films, title, _SUGGESTIONS))
                raise InputError(
                    f"you have rated no film called {title!r}, so nothing was shared: give"
                    " --private its whole title" + (f", such as {near}" if near else "")
                )
            marks |= {item: films[item] for item in items}
        with self.state.transaction():
            self.state.private.update(marks)


def _namesakes(film: Film, catalog: Catalog) -> list[str]:
    """The films of its title and year. Either side may be the one with several spellings."""
    of_year = {item: other for item, other in catalog.items() if other.year == film.year}
    found = TitleIndex(of_year).matches(split_year(film.title)[0], film.year)
    itself = TitleIndex({"": film})
    return found or [
        item
        for item, other in of_year.items()
        if itself.matches(split_year(other.title)[0], film.year)
    ]
