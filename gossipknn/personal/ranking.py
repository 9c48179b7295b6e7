"""One person's neighborhood among a few profiles.

The exact graph's search would give the same, but a first start would wait for it to compile.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.compiling import kernel
from gossipknn.core.measures.built_in import code_of, overlap_term, similarity_of, weigh
from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings


def ranked(
    profiles: Mapping[str, Mapping[str, float]], user: str, settings: Settings
) -> Neighborhood:
    table, measure = Ratings.from_profiles(profiles), code_of(settings.metric)
    row = table.users.index(user)
    weights, masses = weigh(measure, table.offsets, table.values)
    own, span = np.zeros(len(table.items), np.float32), slice(*table.offsets[row : row + 2])
    own[table.columns[span]] = weights[span]
    similarities = np.empty(len(masses), np.float32)
    _score(measure, table.offsets, weights, own[table.columns], masses, row, similarities)
    similarities[row] = 1
    order = np.lexsort((-similarities, np.arange(len(masses)) != row))
    neighbors = min(int(np.count_nonzero(similarities > 0)) - 1, settings.k)
    return Neighborhood(table.take(order), similarities[order], neighbors)


@kernel
def _score(
    measure: int,
    offsets: NDArray[np.int64],
    weights: NDArray[np.float32],
    own_weights: NDArray[np.float32],  # Of the same item, beside each of `weights`.
    masses: NDArray[np.float64],
    own_row: int,
    similarities: NDArray[np.float32],
) -> None:
    for row in range(len(masses)):
        overlap = 0.0
        for at in range(offsets[row], offsets[row + 1]):
            overlap += overlap_term(measure, own_weights[at], weights[at])
        similarities[row] = similarity_of(measure, overlap, masses[own_row], masses[row])
