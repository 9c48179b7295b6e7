"""Recommendations with no central database: peers gossip their way to the k-NN graph."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gossipknn.api import knn_graph as knn_graph
    from gossipknn.errors import InputError as InputError
    from gossipknn.graph.graph import Graph as Graph

# Each name is imported at its first use, so that `import gossipknn` loads neither numpy nor numba.
_HOMES = {
    "Graph": "gossipknn.graph.graph",
    "InputError": "gossipknn.errors",
    "knn_graph": "gossipknn.api",
}

if not TYPE_CHECKING:  # A type checker would take any misspelled name for a lazy one.
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return [*globals(), *_HOMES]
