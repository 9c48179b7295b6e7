"""What can be read out of a host: all that one peer knows, or the lists of all its peers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.ratings import Ratings


@dataclass(frozen=True, slots=True, eq=False)
class Neighborhood:
    """A copy of a peer's own profile and of those that it holds.

    Row 0 of `profiles` is the peer's own. Its `neighbor_count` neighbors follow, best first, and
    then its visitors. `profiles.items` may name items that none of them rated.

    `sample` holds profiles drawn evenly from the whole network, perhaps some of these too, over
    items of its own. It is never changed, and stays the same object until the host draws anew.
    """

    profiles: Ratings
    similarities: NDArray[np.float32]  # (rows,) to the peer, with 1 for its own row
    neighbor_count: int
    seen: frozenset[str] = frozenset()  # Items that the person knows and has not rated.
    sample: Ratings | None = None


@dataclass(frozen=True, slots=True, eq=False)
class NeighborLists:
    addresses: list[str]
    peers: NDArray[np.int32]  # (peers,) places in `addresses`
    neighbors: NDArray[np.int32]  # (peers, k) places in `addresses`, best first, then -1
    similarities: NDArray[np.float32]  # (peers, k)
