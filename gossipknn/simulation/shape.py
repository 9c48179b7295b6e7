"""The shape of a neighbor graph: its health, and a map of it. Both stay quick for large graphs."""

from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

from gossipknn.graph.graph import Graph

CLUSTERING_SAMPLE, CLUSTERING_LINKS = 300, 300_000  # At most: peers, and links among their lists.
MAP_DOTS, LINKS_PER_DOT = 480, 3
BRIDGE_PULL, CENTER_PULL = 0.12, 0.03  # Beside 1 for a link within a community.


class Health(NamedTuple):
    components: int  # Ignoring the links' directions.
    largest_share: float  # Of the peers, in the largest component.
    in_degrees: NDArray[np.int64]  # (peers,) how many lists each is in
    mutual_share: float  # Of the links, those that the other end has too.
    clustering: float  # The share of the pairs in a list that are linked, over sampled lists.


class Map(NamedTuple):
    places: NDArray[np.float64]  # (dots, 2)
    sizes: NDArray[np.int64]  # (dots,) how many peers each stands for
    groups: NDArray[np.int64]  # (dots,) communities, numbered from the largest
    links: NDArray[np.int64]  # (links, 2) dots


def links_of(graph: Graph, alive: NDArray[np.bool_]) -> Any:
    """The live peers' adjacency matrix, holding each neighbor's rank from 1."""
    rows, places = np.nonzero(graph.indices >= 0)
    shape = len(graph.ids), len(graph.ids)
    links = csr_array(((places + 1).astype(np.int16), (rows, graph.indices[rows, places])), shape)
    return links if alive.all() else links[alive][:, alive]


def health_of(links: Any) -> Health:
    # networkx would take minutes and gigabytes for millions of links, so it sees only samples.
    components, labels = csgraph.connected_components(links, connection="weak")
    linked = links > 0
    lengths = np.diff(links.indptr)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(lengths > 1))
    count = np.clip(CLUSTERING_LINKS // lengths.max(initial=1) ** 2, 1, CLUSTERING_SAMPLE)
    lists = (links[[row]].indices for row in rows[:count])
    densities = [nx.density(nx.from_scipy_sparse_array(linked[each][:, each])) for each in lists]
    return Health(
        components=components,
        largest_share=np.bincount(labels).max() / len(labels),
        in_degrees=np.bincount(links.indices, minlength=links.shape[0]),
        mutual_share=linked.multiply(linked.T).nnz / max(links.nnz, 1),
        clustering=float(np.mean(densities or 0)),
    )


def map_of(links: Any) -> Map:
    """Some peers drawn at random, each standing for all that are nearer to it than to another."""
    drawn = np.random.default_rng(0).permutation(links.shape[0])[:MAP_DOTS]
    *_, nearest = csgraph.dijkstra(
        links, directed=False, indices=drawn, min_only=True, return_predecessors=True
    )
    reached = np.flatnonzero(nearest >= 0)
    _, dots, sizes = np.unique(nearest[reached], return_inverse=True, return_counts=True)
    members = csr_array((1 / np.sqrt(sizes[dots]), (dots, reached)), (len(sizes), len(nearest)))
    ties = (members @ links.astype(np.float32).power(-1) @ members.T).toarray()
    np.fill_diagonal(ties, 0)

    strongest = np.argsort(-ties, axis=1, kind="stable")[:, :LINKS_PER_DOT]
    small = nx.empty_graph(len(sizes))
    small.add_edges_from(
        (a, b) for a, row in enumerate(strongest.tolist()) for b in row if ties[a, b]
    )
    groups = np.zeros(len(sizes), np.int64)
    communities = nx.community.louvain_communities(small, seed=0)
    for number, community in enumerate(sorted(communities, key=len, reverse=True)):
        groups[list(community)] = number
    return Map(
        _laid_out(small, groups), sizes, groups, np.array(small.edges, np.int64).reshape(-1, 2)
    )


def _laid_out(graph: Any, groups: NDArray[np.int64]) -> NDArray[np.float64]:
    springs = nx.Graph(graph)
    springs.add_edges_from(
        [(a, b) for a, b in graph.edges if groups[a] != groups[b]], weight=BRIDGE_PULL
    )
    # Islands would drift off and squeeze the rest into a corner, so all hang on a hidden center.
    springs.add_edges_from([("center", dot) for dot in graph], weight=CENTER_PULL)
    places = nx.spring_layout(springs, iterations=150, seed=0)
    return np.array([places[dot] for dot in graph])
