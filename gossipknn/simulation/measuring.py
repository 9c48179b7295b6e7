"""The observer's view: the peers' lists as one graph, held against the exact one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids
from gossipknn.core.host.host import SETTLED_SHARE
from gossipknn.core.neighborhood import NeighborLists
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.graph.graph import Graph
from gossipknn.graph.recall import Truth
from gossipknn.simulation.scenario import Scenario

DEAD = -2
# Peers seem settled until they notice a fault, so a run goes on for at least this long after one.
ROUNDS_TO_NOTICE = 25
MOST_ROUNDS_TO_SETTLE = 200


@dataclass(frozen=True, slots=True)
class Round:
    round: int
    recall: float | None  # None if the run is not measured, or nobody is alive.
    alive: int
    dead_neighbors: float | None  # The share of list entries that point at the departed.
    settled: float  # The share of the live peers.
    seconds: float  # Of gossip so far, without measuring.
    # Running totals per peer, as if every peer were alone on its host.
    asks: float
    pings: float
    profiles: float
    ratings: float
    similarities: float
    dropped: float  # Neighbors given up for their silence.
    bytes: float  # What really crossed between hosts, topics included.
    # The hosts' samples, which serve only for recommending, are counted apart from all of those.
    sample_profiles: float
    sample_ratings: float
    sample_bytes: float


def is_over(rounds: Sequence[Round], scenario: Scenario) -> bool:
    """Whether an observer ends the run. The peers themselves never stop."""
    if scenario.rounds is not None:
        return len(rounds) >= scenario.rounds
    calm_rounds = len(rounds) - scenario.last_faulty_round
    if calm_rounds < (ROUNDS_TO_NOTICE if scenario.last_faulty_round else 1):
        return False
    return rounds[-1].settled >= SETTLED_SHARE or calm_rounds >= MOST_ROUNDS_TO_SETTLE


class Costs:
    """Running totals per peer. The living share a round's cost, or repair would look cheap."""

    def __init__(self) -> None:
        names = [field.name for field in fields(Round)]
        counts = names[names.index("asks") :]
        self._totals, self._per_peer = dict.fromkeys(counts, 0), dict.fromkeys(counts, 0.0)

    def after_round(self, totals: Mapping[str, int], living: int) -> dict[str, float]:
        totals = {**totals, "bytes": totals.get("bytes", 0) - totals.get("sample_bytes", 0)}
        for count, before in self._totals.items():
            self._totals[count] = totals.get(count, 0)
            self._per_peer[count] += (self._totals[count] - before) / max(living, 1)
        return self._per_peer


class Snapshot(NamedTuple):
    """Every list at one moment, in rows of the rating table."""

    neighbors: Ids  # (users, k) a row, DEAD, or NONE for an empty place
    similarities: NDArray[np.float32]  # (users, k)

    @property
    def dead_share(self) -> float:
        entries = int(np.count_nonzero(self.neighbors != NONE))
        return float(np.count_nonzero(self.neighbors == DEAD) / max(entries, 1))

    def graph(self, ratings: Ratings, settings: Settings) -> Graph:
        """Without the entries for the departed."""
        order = np.argsort(self.neighbors < 0, axis=1, kind="stable")[:, : len(ratings.users) - 1]
        neighbors = np.take_along_axis(self.neighbors, order, axis=1).clip(NONE)
        similarities = np.take_along_axis(self.similarities, order, axis=1) * (neighbors != NONE)
        return Graph(ratings.users, neighbors, similarities, str(settings.metric))


def snapshot_of(
    hosts: Iterable[NeighborLists], rows_by_address: Mapping[str, int], users: int, k: int
) -> Snapshot:
    snapshot = Snapshot(np.full((users, k), NONE, np.int32), np.zeros((users, k), np.float32))
    for lists in hosts:
        found = map(rows_by_address.get, lists.addresses, repeat(DEAD))
        row_of = np.append(np.fromiter(found, np.int32), np.int32(NONE))
        alive = row_of[lists.peers] != DEAD
        snapshot.neighbors[row_of[lists.peers[alive]]] = row_of[lists.neighbors[alive]]
        snapshot.similarities[row_of[lists.peers[alive]]] = lists.similarities[alive]
    return snapshot


class Referee:
    """Measures recall among those who are alive, with the ratings that they have now."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._known: tuple[Ratings, NDArray[np.bool_], Truth] | None = None

    @property
    def sampled(self) -> bool:
        return self._known is not None and self._known[2].sampled

    def truth(self, ratings: Ratings, alive: NDArray[np.bool_]) -> Truth:
        if not self._known or self._known[0] is not ratings or (self._known[1] != alive).any():
            living = ratings if alive.all() else ratings.take(np.flatnonzero(alive))
            truth = Truth(living, self._settings.k, self._settings.metric)
            self._known = ratings, alive.copy(), truth
        return self._known[2]

    def recall(
        self,
        snapshot: Snapshot,
        ratings: Ratings,
        alive: NDArray[np.bool_],
        among: NDArray[np.bool_] | None = None,
    ) -> float | None:
        """Of the lists of all the living, or of some. None if there is nobody to measure."""
        if not alive.any():
            return None
        truth = self.truth(ratings, alive)
        measured = (alive if among is None else among)[alive][truth.rows]
        if not measured.any():
            return None
        # The last two places serve DEAD and NONE.
        place_of = np.append(np.cumsum(alive) - 1, [NONE, NONE]).astype(np.int32)
        hits = int(truth.hits(place_of[snapshot.neighbors[alive]])[measured].sum())
        return hits / wanted if (wanted := int(truth.wanted[measured].sum())) else 1.0
