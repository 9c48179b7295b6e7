"""What is known of each item besides its id."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Film:
    title: str  # As displayed, so with its year where that is known: "Heat (1995)".
    year: int | None = None
    genres: tuple[str, ...] = ()

    def __reduce__(self) -> tuple[object, ...]:
        """A launch sends each process the catalog, which a dataclass's own way makes slow."""
        return Film, (self.title, self.year, self.genres)


Catalog = Mapping[str, Film]  # By item id. An item may have no entry.
