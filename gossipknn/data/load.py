"""From whatever a user has at hand to a data set.

polars and scipy are slow to import, and generated data needs neither, so they are imported late.
"""

import os
import re
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from gossipknn.core.ratings import Ratings
from gossipknn.data.catalog import Catalog
from gossipknn.data.columns import Reading
from gossipknn.data.dataset import Dataset
from gossipknn.data.files import folder_of, opened, ratings_file
from gossipknn.data.generate import generate
from gossipknn.data.personal import is_personal_export
from gossipknn.data.sources import DATA_SETS, locate
from gossipknn.data.title_files import read_catalog
from gossipknn.errors import InputError

_ONE_PERSON = (
    "it has no user column, as in one person's export: run `gossipknn node` on that, "
    "or name a table's columns with --columns USER,ITEM[,RATING[,TIME]]"
)
_GENERATED = "generated:"
_GENERATOR_OPTIONS = {
    "users": "users",
    "items": "items",
    "ratings": "ratings_per_user",
    "seed": "seed",
}


def load(
    source: Any, columns: str | None = None, *, titles: bool = True, times: bool = False
) -> Dataset:
    """Read ratings into a `Dataset`: its `ratings`, `catalog` of titles, `summary` and `notices`.

    Args:
        source: Any of these. It is never changed.
            The path of a table or a grid (text, Parquet, Excel or JSON, gzipped or not), or of a
            folder or zip that holds one. A data set's name, such as "ml-1m", or "generated:1000".
            A pandas or polars frame of `user, item[, rating[, time]]`, or a pivot of one.
            A sparse or dense matrix, whose rows become the users "0", "1" and so on.
            `Ratings` or a `Dataset`.
        columns: What cannot be guessed or was guessed wrongly, between commas. First, if need be,
            USER,ITEM[,RATING[,TIME]] by header or by number from 1. Then any of `values=stars` or
            `counts`; `unrated=NUMBER` or `none`, for the number that means seen but not rated;
            and for a grid, `rows=users` or `items`.
        titles: Whether to read a file of titles that lies beside the table.
        times: Whether to keep the times. Without, they only decide between repeated ratings.

    Raises:
        InputError: With the cause and the remedy, if the source cannot be read.
    """
    if isinstance(source, Dataset | Ratings):
        return source if isinstance(source, Dataset) else Dataset(source)
    if is_matrix(source):
        return _from_matrix(source, Reading.of(columns))
    if not isinstance(source, str | os.PathLike):
        return _from_frame(source, columns, times)
    name = os.fspath(source)
    if name.startswith(_GENERATED):
        return _generated(name.removeprefix(_GENERATED))
    path = locate(name)
    if not name or not path.exists():
        raise InputError(
            f"no ratings at {name!r}: pass a file, a folder, a zip, generated:1000 "
            f"or one of {', '.join(DATA_SETS)}"
        )
    return _from_file(path, columns, titles, times)


def ratings_of(source: Any, columns: str | None = None) -> Ratings:
    """For a public function that takes what `load` does: each notice warns that one's caller."""
    dataset = load(source, columns, titles=False)
    for notice in () if dataset is source else dataset.notices:
        warnings.warn(notice, stacklevel=3)
    return dataset.ratings


def is_matrix(source: Any) -> bool:
    """Whether it can be nothing else that `load` takes."""
    libraries = (sys.modules.get(name) for name in ("polars", "pandas"))
    kinds = ("DataFrame", "LazyFrame")
    frames = [getattr(one, kind) for one in libraries for kind in kinds if hasattr(one, kind)]
    return not isinstance(source, (str, os.PathLike, Ratings, Dataset, *frames))


def titles_for(path: Path, ratings: Ratings) -> tuple[Catalog, tuple[str, ...]]:
    """The titles beside a table, or none and a notice of why they cannot be used."""
    try:
        with opened(path) as source:
            catalog = read_catalog(folder_of(source))
        if catalog and catalog.keys().isdisjoint(ratings.items):
            raise InputError("the title file beside the table has none of its item ids")
    except InputError as error:
        return {}, (f"going on without titles: {error}",)
    return catalog, ()


def _from_file(path: Path, columns: str | None, titles: bool, times: bool) -> Dataset:
    from gossipknn.data.profiles import dataset_of
    from gossipknn.data.table import read_table

    Reading.of(columns)  # A fault in the option is not the file's.
    with opened(path) as source:
        file = ratings_file(source)
        try:
            dataset = dataset_of(read_table(file, columns), times)
        except InputError as error:
            cause = _ONE_PERSON if not columns and is_personal_export(path) else error
            raise InputError(f"cannot read {file}: {cause}") from error
    catalog, on_titles = titles_for(path, dataset.ratings) if titles else ({}, ())
    return Dataset(
        dataset.ratings,
        catalog,
        (*(f"{file.name}: {notice}" for notice in dataset.notices), *on_titles),
        f"{file.name}: {dataset.summary}",
        dataset.doubt and f"{file.name} was not shared: {dataset.doubt}",
    )


def _from_frame(frame: Any, columns: str | None, times: bool) -> Dataset:
    from gossipknn.data.profiles import dataset_of
    from gossipknn.data.table import table_of

    try:
        dataset = dataset_of(table_of(frame, columns), times)
    except InputError as error:
        raise InputError(
            "cannot read the frame as ratings (for rows of features, pass its .to_numpy()): "
            + _in_python(str(error))
        ) from error
    return replace(dataset, notices=tuple(map(_in_python, dataset.notices)))


def _from_matrix(matrix: Any, reading: Reading) -> Dataset:
    """Its numbers may be features, so nothing is guessed of them."""
    from gossipknn.data.matrix import ratings_from_matrix

    if reading.columns or reading.unrated or reading.rows:
        raise InputError("a matrix has users in its rows: columns can only be 'values=counts'")
    ratings = ratings_from_matrix(matrix)
    has_stars = reading.values == "stars" if reading.values else (ratings.values != 1).any()
    return Dataset(replace(ratings, has_stars=bool(has_stars)))


def _in_python(message: str) -> str:
    return re.sub(r"--columns ([\w=]+=\w+|USER\S*?\]\])", r"columns='\1'", message).replace(
        "--columns", "columns"
    )


def _generated(description: str) -> Dataset:
    options = {}
    try:
        for part in description.split(","):
            name, _, value = part.rpartition("=")
            options[_GENERATOR_OPTIONS[name.strip() or "users"]] = int(value)
        users = options.pop("users")
    except (KeyError, ValueError):
        raise InputError(
            f"cannot generate {description!r}: write generated:1000 or, in full, "
            "generated:users=1000,items=5000,ratings=40,seed=1"
        ) from None
    return generate(users, **options)
