"""Which films suit a person: those of the blend of held profiles that is most like their own.

A vote counts ten near-identical neighbors ten times, and hears only those who are alike overall.
A ridge regression shares one weight among the ten, and finds the stranger who explains the rest.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from gossipknn.recommend.scale import Floats
from gossipknn.recommend.table import Table

# Against profiles of about unit length. Less fits the accidents of what one person has rated; more
# tends toward a plain vote. Dense data likes a little less, and sparse data more.
_PENALTY = 2.0
# As if everyone had also loved this many of the same films. That is nothing to a long profile, but
# leans a short one toward what is popular, which one or two ratings cannot beat.
_COMMON_GROUND = 4.0
_FEW_RATINGS = 10  # For a person with fewer, the common ground grows in proportion.
# Added to each profile's squared length, as a share of the mean. At 0, a stranger with a single
# rating would speak as loudly as a neighbor with a hundred.
_SOFTENING = 0.5


def blend_weights(table: Table) -> Floats:
    """How much each row's levels count for the person in row 0, whose own weight is 0."""
    common = _COMMON_GROUND * max(1, _FEW_RATINGS / max(table.lengths[0], 1))
    masses = table.row_totals(table.levels**2) + common
    scaling: Floats = np.sqrt((1 + _SOFTENING) / (masses + _SOFTENING * masses.mean()))
    own = np.zeros(len(masses))
    own[0], scaling[0] = scaling[0], 0

    def likeness_to(blend: Floats) -> Floats:
        overlaps = table.sum_by_row(table.levels, table.sum_by_film(table.levels, blend))
        likeness: Floats = scaling * (overlaps + common * blend.sum())
        return likeness

    # Conjugate gradients take about ten passes over the ratings. The profiles' Gram matrix would
    # cost more, and would wake BLAS threads to fight the gossip for the cores.
    system = LinearOperator(
        (len(own), len(own)), lambda w: likeness_to(scaling * w) + _PENALTY * w, dtype=np.float64
    )
    weights, _ = cg(system, likeness_to(own), rtol=1e-4)
    return np.asarray(scaling * weights)
