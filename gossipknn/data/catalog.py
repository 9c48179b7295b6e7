"""What is known of each item besides its id."""

from collections.abc import Mapping

from msgspec import Struct


# A dataclass would take three times as long to make, and to send to a launch's processes.
class Film(Struct, frozen=True, gc=False):
    title: str  # As displayed, so with its year where that is known: "Heat (1995)".
    year: int | None = None
    genres: tuple[str, ...] = ()


Catalog = Mapping[str, Film]  # By item id. An item may have no entry.
