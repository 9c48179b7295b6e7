"""One person's neighborhood among a few profiles.

The exact graph's search would give the same, but a first start would wait for it to compile.
"""

from collections.abc import Mapping

import numpy as np

from gossipknn.core.measures.scoring import Scorer
from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings


def ranked(
    profiles: Mapping[str, Mapping[str, float]], user: str, settings: Settings
) -> Neighborhood:
    table = Ratings.from_profiles(profiles)
    row, rows = table.users.index(user), np.arange(len(table.users))
    scorer = Scorer(settings.metric, table.items)
    [similarities] = scorer.against(scorer.shelf_of(table), rows[row : row + 1], rows[None])
    similarities[row] = 1
    order = np.lexsort((-similarities, rows != row))
    neighbors = min(int(np.count_nonzero(similarities > 0)) - 1, settings.k)
    return Neighborhood(table.take(order), similarities[order], neighbors)
