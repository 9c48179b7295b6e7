"""The k-nearest-neighbor graph, however it was built."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.settings import Metric
from gossipknn.errors import InputError

SUFFIXES = (".csv", ".parquet", ".npz", ".graphml")


def check_destination(path: str | Path) -> None:
    """Refuse a path that a graph cannot be saved to. Call it before the long work."""
    path = Path(path)
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot save a graph as {path}: end its name in {', '.join(SUFFIXES)}")
    if not path.parent.is_dir():
        raise InputError(f"cannot save to {path}: create the folder {path.parent} first")


@dataclass(frozen=True, eq=False)
class Graph:
    ids: Sequence[str]
    indices: NDArray[np.int32]  # (n, k) rows of the neighbors, best first, then -1
    similarities: NDArray[np.float32]  # (n, k)
    metric: Metric

    def save(self, path: str | Path) -> None:
        import polars as pl

        check_destination(path)
        rows, places = np.nonzero(self.indices >= 0)
        ids = pl.Series(self.ids, dtype=pl.String)
        edges = pl.DataFrame(
            {
                "user": ids.gather(rows),
                "neighbor": ids.gather(self.indices[rows, places]),
                "similarity": self.similarities[rows, places],
            }
        )
        match Path(path).suffix.lower():
            case ".csv":
                edges.write_csv(path)
            case ".parquet":
                edges.write_parquet(path)
            case _:
                raise InputError(f"cannot save a graph as {path}: use .csv or .parquet")
