"""The inputs, and the files that a user would have of each."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from gossipknn.core.ratings import Ratings, offsets_of, positions_of
from gossipknn.data.dataset import Dataset
from gossipknn.data.frame import frame_of
from gossipknn.data.generate import generate
from gossipknn.data.title_files import catalog_text


class Files(NamedTuple):
    table: Path  # With the titles beside it.
    export: Path  # The ratings of its busiest user, as movielens.org would give them.
    k: int
    film: str  # The id of the most rated.


def dense_with_negatives() -> Dataset:
    dataset = generate(3_000, 200, 100)
    table, random = dataset.ratings, np.random.default_rng(0)
    users, items = len(table.users), len(table.items)
    values = (random.normal(size=(users, 8)) @ random.normal(size=(8, items))).round(2)
    columns = np.tile(np.arange(items, dtype=np.int32), users)
    offsets = offsets_of(np.full(users, items))
    dense = Ratings(table.users, table.items, offsets, columns, values.astype(np.float32).ravel())
    return replace(dataset, ratings=dense)


def a_few_heavy_users() -> Dataset:
    dataset, heavy, random = generate(5_000, 30_000, 60), 10, np.random.default_rng(0)
    light = dataset.ratings
    columns = [random.choice(len(light.items), 10_000, replace=False) for _ in range(heavy)]
    table = Ratings(
        [*light.users, *(f"heavy {number}" for number in range(heavy))],
        light.items,
        offsets_of([*light.lengths, *map(len, columns)]),
        np.concatenate([light.columns, *columns], dtype=np.int32),
        np.append(light.values, random.integers(1, 6, heavy * 10_000).astype(np.float32)),
    )
    return replace(dataset, ratings=table)


def mostly_one_rating() -> Dataset:
    dataset = generate(20_000, 5_000, 30)
    table = dataset.ratings
    lengths = np.where(np.arange(20_000) % 10, 1, table.lengths)
    kept = positions_of(table.offsets[:-1], lengths)
    columns, values = table.columns[kept], table.values[kept]
    cut = replace(table, offsets=offsets_of(lengths), columns=columns, values=values)
    return replace(dataset, ratings=cut)


INPUTS: dict[str, tuple[Callable[[], Dataset], int]] = {  # With the k to use.
    "tiny": (lambda: generate(20), 10),
    "usual": (lambda: generate(5_000, 4_000, 100), 30),
    "ten-times": (lambda: generate(50_000, 10_000, 100), 30),
    "20-million": (lambda: generate(140_000, 27_000, 143), 30),
    "dense-negative": (dense_with_negatives, 30),
    "300000-items": (lambda: generate(10_000, 300_000, 100), 30),
    "few-heavy": (a_few_heavy_users, 30),
    "mostly-one": (mostly_one_rating, 30),
    "k-100": (lambda: generate(5_000, 4_000, 100), 100),
}
SMALL = ("tiny", "usual")


def write_files(dataset: Dataset, k: int, folder: Path) -> Files:
    ratings = dataset.ratings
    film = ratings.items[int(np.bincount(ratings.columns).argmax())]
    files = Files(folder / "ratings.csv", folder / "mine.csv", k, film)
    frame_of(ratings).write_csv(files.table)
    (folder / "movies.csv").write_text(catalog_text(dataset.catalog), "utf-8")
    profile = ratings.profile(int(ratings.lengths.argmax()))
    own = {
        "movie_id": list(profile),
        "rating": np.clip(np.rint(list(profile.values())), 1, 5),
        "title": [dataset.catalog[item].title for item in profile],
    }
    pl.DataFrame(own).write_csv(files.export)
    return files
