"""The k-NN graph of whatever a Python user has at hand."""

import os
import warnings
from numbers import Integral
from typing import Any, Literal

import polars as pl

from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.frame import ratings_from_frame
from gossipknn.data.load import load
from gossipknn.errors import InputError
from gossipknn.graph.exact import exact_graph
from gossipknn.graph.graph import Graph
from gossipknn.graph.matrix import Matrix, checked_matrix, matrix_graph, ratings_from_matrix


def knn_graph(
    X: Any,
    k: int = Settings().k,
    metric: str = "cosine",
    method: Literal["exact", "gossip"] = "exact",
    *,
    columns: str | None = None,
    seed: int = 0,
    **settings: object,
) -> Graph:
    """The k most similar others of each row of a matrix, or of each user of a rating table.

    `X` is a scipy sparse matrix, a dense array, a pandas or polars table of
    `user, item[, rating[, time]]`, or a path. It is never changed. `columns` names a table's
    columns, as in "who,film,stars". `seed` and any other settings steer `method="gossip"`.
    """
    if method not in ("exact", "gossip"):
        raise InputError(f"method is {method!r}: it must be 'exact' or 'gossip'")
    if not isinstance(seed, Integral) or not 0 <= seed < 2**32:
        raise InputError(f"seed is {seed!r}: it must be a whole number from 0 to {2**32 - 1}")
    chosen = Settings().changed({"k": k, "metric": metric, **settings})
    data = _ratings_or_matrix(X, columns)
    if method == "gossip":
        from gossipknn.simulation.run import simulate

        ratings = data if isinstance(data, Ratings) else ratings_from_matrix(data)
        return simulate(ratings, chosen, seed=int(seed), measure=False).graph
    if isinstance(data, Ratings):
        return exact_graph(data, chosen.k, chosen.metric)
    return matrix_graph(data, chosen.k, chosen.metric)


def _ratings_or_matrix(X: Any, columns: str | None) -> Ratings | Matrix:
    if isinstance(X, Ratings):
        return X
    if isinstance(X, str | os.PathLike):
        dataset = load(os.fspath(X), columns, titles=False)
        for notice in dataset.notices:
            warnings.warn(notice, stacklevel=3)
        return dataset.ratings
    if hasattr(X, "iloc") and X.ndim == 2:
        X = _from_pandas(X)
    if not isinstance(X, pl.DataFrame | pl.LazyFrame):
        return checked_matrix(X)
    try:
        return ratings_from_frame(X.lazy().collect(), columns)
    except InputError as error:
        reason = str(error).replace("--columns ", "columns=").replace("--columns", "columns")
        raise InputError(
            f"cannot read X as ratings (for rows of features, pass X.to_numpy()): {reason}"
        ) from error


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Column by column, since `polars.from_pandas` needs pyarrow for text."""
    if not frame.columns.astype(str).is_unique:
        raise InputError("two columns of X have the same name: rename or drop one")
    columns = []
    for name, column in frame.items():
        values = column.to_numpy()
        if values.dtype.kind not in "biuf":
            values = column.astype("string").to_numpy(object, na_value=None).tolist()
        columns.append(pl.Series(str(name), values))
    return pl.DataFrame(columns)
