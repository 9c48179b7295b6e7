"""The k-NN graph of whatever a Python user has at hand."""

from numbers import Integral
from typing import Any, Literal

from gossipknn.core.settings import Settings
from gossipknn.data.load import is_matrix, ratings_of
from gossipknn.errors import InputError
from gossipknn.graph.exact import exact_graph
from gossipknn.graph.graph import Graph
from gossipknn.graph.matrix import matrix_graph


def knn_graph(
    X: Any,
    k: int = Settings().k,
    metric: Any = "cosine",
    method: Literal["exact", "gossip"] = "exact",
    *,
    columns: str | None = None,
    seed: int = 0,
    **settings: object,
) -> Graph:
    """The k most similar others of each row of a matrix, or of each user of a rating table.

    Args:
        X: Whatever `load` takes: a sparse or dense matrix, a pandas or polars frame, or a path.
        k: How many neighbors each gets, at the most.
        metric: A measure's name, your own measure or function, or "FILE.py:NAME".
        method: "exact", or "gossip" for the graph that simulated peers find.
        columns: A table's columns, as in "who,film,stars", and the options that `load` lists.
        seed: Decides every random draw of gossip.
        settings: Any other field of `Settings`, such as `protocol`, to steer gossip.
    """
    if method not in ("exact", "gossip"):
        raise InputError(f"method is {method!r}: it must be 'exact' or 'gossip'")
    if not isinstance(seed, Integral) or not 0 <= seed < 2**32:
        raise InputError(f"seed is {seed!r}: it must be a whole number from 0 to {2**32 - 1}")
    code: dict[str, Any] = {"metric": metric}  # Only the constructor loads a user's own.
    if "protocol" in settings:
        code["protocol"] = settings.pop("protocol")
    chosen = Settings(**code).changed({"k": k, **settings})
    if method == "gossip":
        from gossipknn.simulation.run import simulate

        return simulate(ratings_of(X, columns), chosen, seed=int(seed), measure=False).graph
    if is_matrix(X):
        return matrix_graph(X, chosen.k, chosen.metric)
    return exact_graph(ratings_of(X, columns), chosen.k, chosen.metric)
