"""Recommendations with no central database: peers gossip their way to the k-NN graph."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gossipknn.api import knn_graph as knn_graph
    from gossipknn.errors import InputError as InputError
    from gossipknn.errors import NetworkError as NetworkError
    from gossipknn.graph.graph import Graph as Graph
    from gossipknn.learn.classifier import NeighborClassifier as NeighborClassifier
    from gossipknn.learn.condensing import Condenser as Condenser
    from gossipknn.learn.condensing import condense as condense
    from gossipknn.learn.transformer import NeighborTransformer as NeighborTransformer
    from gossipknn.transport.client import Client as Client

# Each name is imported at its first use, so that `import gossipknn` loads neither numpy nor numba.
_HOMES = {
    "Client": "gossipknn.transport.client",
    "Graph": "gossipknn.graph.graph",
    "InputError": "gossipknn.errors",
    "NetworkError": "gossipknn.errors",
    "knn_graph": "gossipknn.api",
}
# These need scikit-learn, so `import *` leaves them out, and so does `help` where it is missing.
_EXTRAS = {
    "Condenser": "gossipknn.learn.condensing",
    "NeighborClassifier": "gossipknn.learn.classifier",
    "NeighborTransformer": "gossipknn.learn.transformer",
    "condense": "gossipknn.learn.condensing",
}

if not TYPE_CHECKING:  # A type checker would take any misspelled name for a lazy one.
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if not (home := (_HOMES | _EXTRAS).get(name)):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(home), name)

    def __dir__() -> list[str]:
        return [*globals(), *_HOMES, *(_EXTRAS if find_spec("sklearn") else ())]
