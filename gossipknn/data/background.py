"""The public ratings in a catalog's folder, which give a small club more to go by."""

from pathlib import Path
from typing import NamedTuple

from gossipknn.core.ratings import Ratings
from gossipknn.data.download import MOVIELENS_TERMS
from gossipknn.data.files import File, find, folder_of, opened
from gossipknn.data.load import load
from gossipknn.data.sources import locate
from gossipknn.errors import InputError

_RATINGS_FILES = ("ratings.csv", "ratings.dat", "ratings.tsv", "ratings.parquet", "u.data")
_TERMS_FILES = ("license*", "licence*", "readme*")
_TERMS_BYTES = 10_000  # Enough to tell whose they are.


class Background(NamedTuple):
    ratings: Ratings  # Under the catalog's item ids.
    name: str
    terms: str


def public_ratings(catalog: str | Path) -> Background | None:
    """None if the folder, zip or named data set has no table of many people's ratings."""
    path = locate(catalog)
    with opened(path) as source:
        folder = folder_of(source)
        if not find(folder, _RATINGS_FILES):
            return None
        terms = _terms_in(folder)
    place = path if path.is_dir() or path.suffix.lower() == ".zip" else path.parent
    try:
        dataset = load(place, titles=False)
    except InputError:  # Such as the person's own export, which they keep beside the titles.
        return None
    name = place.resolve().name.removesuffix(".zip")
    return None if dataset.doubt else Background(dataset.ratings, name, terms)


def _terms_in(folder: File) -> str:
    file = find(folder, _TERMS_FILES)
    if file is None:
        return "The folder states no terms: ask whoever gave it to you."
    with file.open("rb") as stream:
        is_movielens = b"GroupLens" in stream.read(_TERMS_BYTES)
    return MOVIELENS_TERMS if is_movielens else f"Their terms are in {file.name}, beside them."
