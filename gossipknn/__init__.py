"""Recommendations with no central database: peers gossip their way to the k-NN graph."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gossipknn.api import knn_graph as knn_graph
    from gossipknn.core.measures.measure import Measure as Measure
    from gossipknn.core.protocols.peer import Peer as Peer
    from gossipknn.core.protocols.protocol import Message as Message
    from gossipknn.core.protocols.protocol import PeerId as PeerId
    from gossipknn.core.protocols.protocol import Protocol as Protocol
    from gossipknn.core.protocols.protocol import Room as Room
    from gossipknn.core.settings import Settings as Settings
    from gossipknn.data.load import load as load
    from gossipknn.errors import InputError as InputError
    from gossipknn.errors import NetworkError as NetworkError
    from gossipknn.graph.graph import Graph as Graph
    from gossipknn.learn.classifier import NeighborClassifier as NeighborClassifier
    from gossipknn.learn.condensing import Condenser as Condenser
    from gossipknn.learn.condensing import condense as condense
    from gossipknn.learn.transformer import NeighborTransformer as NeighborTransformer
    from gossipknn.simulation.availability import read_availability as read_availability
    from gossipknn.simulation.run import Run as Run
    from gossipknn.simulation.run import simulate as simulate
    from gossipknn.simulation.scenario import Event as Event
    from gossipknn.simulation.scenario import Fault as Fault
    from gossipknn.simulation.scenario import Scenario as Scenario
    from gossipknn.simulation.scenario import read_scenario as read_scenario
    from gossipknn.simulation.sweep import sweep as sweep
    from gossipknn.transport.client import Client as Client

# Each name is imported at its first use, so that `import gossipknn` loads neither numpy nor numba.
_HOMES = {
    "Client": "gossipknn.transport.client",
    "Event": "gossipknn.simulation.scenario",
    "Fault": "gossipknn.simulation.scenario",
    "Graph": "gossipknn.graph.graph",
    "InputError": "gossipknn.errors",
    "Measure": "gossipknn.core.measures.measure",
    "Message": "gossipknn.core.protocols.protocol",
    "NetworkError": "gossipknn.errors",
    "Peer": "gossipknn.core.protocols.peer",
    "PeerId": "gossipknn.core.protocols.protocol",
    "Protocol": "gossipknn.core.protocols.protocol",
    "Room": "gossipknn.core.protocols.protocol",
    "Run": "gossipknn.simulation.run",
    "Scenario": "gossipknn.simulation.scenario",
    "Settings": "gossipknn.core.settings",
    "knn_graph": "gossipknn.api",
    "load": "gossipknn.data.load",
    "read_availability": "gossipknn.simulation.availability",
    "read_scenario": "gossipknn.simulation.scenario",
    "simulate": "gossipknn.simulation.run",
    "sweep": "gossipknn.simulation.sweep",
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
