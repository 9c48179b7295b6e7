"""Many people's lists of films, as one table."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from gossipknn.disk import replacing
from gossipknn.graph.saving import FORMULA
from gossipknn.recommend.answers import Recommendation

_COLUMNS = {
    "user": pl.String,
    "rank": pl.Int32,
    "item": pl.String,
    "title": pl.String,
    "score": pl.Float32,
    "predicted": pl.Float32,
    "source": pl.String,
}


def save_lists(
    path: Path, lists: Iterable[tuple[str, list[Recommendation]]], first_rank: int = 1
) -> tuple[int, int]:
    """As Parquet if the name says so, or else as CSV. Returns the numbers of users and of rows."""
    rows = [
        (user, rank, film.item, film.title, film.score, film.predicted, film.source)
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
