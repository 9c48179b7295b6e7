"""What is known of each item besides its id."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Film:
    title: str  # As displayed, so with its year where that is known: "Heat (1995)".
    year: int | None = None
    genres: tuple[str, ...] = ()


Catalog = Mapping[str, Film]  # By item id. An item may have no entry.
