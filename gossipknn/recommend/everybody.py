"""Everybody's films: working them out from a rating table, and saving them as one."""

import multiprocessing
import signal
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from math import ceil
from pathlib import Path

import polars as pl

from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.catalog import Catalog
from gossipknn.disk import replacing
from gossipknn.graph.saving import FORMULA
from gossipknn.recommend.answers import Recommendation, Wishes
from gossipknn.recommend.offline import Settled
from gossipknn.recommend.recommender import Pick, picks

Listed = tuple[str, Sequence[Pick | Recommendation]]  # A user, and their films.

_FEWEST_USERS, _MOST_USERS = 1_000, 20_000  # In one task. Fewer are not worth starting a process.
_COLUMNS = {
    "user": pl.String,
    "rank": pl.Int32,
    "item": pl.String,
    "title": pl.String,
    "score": pl.Float32,
    "predicted": pl.Float32,
}


def everybodys_films(
    ratings: Ratings, catalog: Catalog, settings: Settings, wishes: Wishes, processes: int = 1
) -> Iterator[Listed]:
    """Each user, with the films that they would get if they asked. `wishes` names films by id."""
    everyone = range(len(ratings.users))
    size = min(max(ceil(len(everyone) / processes), _FEWEST_USERS), _MOST_USERS)
    tasks = [everyone[start : start + size] for start in everyone[::size]]
    work = partial(_films_of, ratings, catalog, settings, wishes)
    if (processes := min(processes, len(tasks))) < 2:
        yield from chain.from_iterable(map(work, tasks))
        return
    # Not threads, as half of a query holds the GIL. Ctrl-C is the parent's to handle.
    deafen = signal.SIGINT, signal.SIG_IGN
    with multiprocessing.get_context("spawn").Pool(processes, signal.signal, deafen) as pool:
        yield from chain.from_iterable(pool.imap(work, tasks))


def save_lists(path: Path, lists: Iterable[Listed], first_rank: int = 1) -> tuple[int, int]:
    """As Parquet if the name says so, or else as CSV. Returns the numbers of users and of rows."""
    rows = [
        (user, rank, film.item, film.title, film.score, film.predicted)
        for user, films in lists
        for rank, film in enumerate(films, first_rank)
    ]
    table = pl.DataFrame(rows, _COLUMNS, orient="row")
    with replacing(path) as draft:
        if path.suffix.lower() == ".parquet":
            table.write_parquet(draft)
        else:
            as_text = pl.col(pl.String).str.replace(f"^({FORMULA})", "'${1}")
            table.with_columns(as_text).write_csv(draft)
    return table["user"].n_unique(), len(table)


def _films_of(
    ratings: Ratings, catalog: Catalog, settings: Settings, wishes: Wishes, rows: range
) -> list[Listed]:
    settled, only = Settled(ratings, rows, settings), wishes.filter()
    asked = catalog, wishes.n, only, wishes.offset, wishes.variety
    return [(ratings.users[row], picks(settled.neighborhood(row), *asked)) for row in rows]
