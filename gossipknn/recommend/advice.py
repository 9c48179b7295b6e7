"""What a panel says of every film to one person, in numbers."""

import numpy as np
from numpy.typing import NDArray

from gossipknn.recommend.panel import Panel, Places
from gossipknn.recommend.scale import LIKED, LOVED, MIDDLE, Floats
from gossipknn.recommend.tuning import BOLD

# A film predicted half a star below a person's usual rating is left out, unless it is 4 stars.
_LETDOWN = 0.125
# What it adds to a film's score, as a share of the tenth best score, if the club's only other
# member loves it. In a larger club each member's word counts for less, by the root of their number.
_MEMBERS_WORD = 0.4


class Advice:
    """For the person in one row. Each array has an entry for each film of the panel."""

    def __init__(
        self, panel: Panel, row: int = 0, *, variety: bool = False, is_bold: bool = False
    ) -> None:
        self.panel, self._row = panel, row
        blend, (own, own_levels) = panel.blend, panel.levels.profile(row)
        self.is_new = np.ones(len(panel.items), np.bool_)
        self.is_new[own] = False
        self.is_new[panel.seen_by(row)] = False

        caution = BOLD if is_bold else panel.crowd.caution
        caution = caution.varied() if variety else caution
        self.wants = np.zeros(len(panel.items), np.float32)
        self.wants[own] = own_levels
        [weights] = blend.weights(self.wants[:, None], [row], [caution.penalty * panel.crowding])
        self.scores = blend.scores(panel.levels.per_film(weights[:, 0]), panel.loved, caution)
        if panel.has_background:
            self._favor_members()

        self.is_good = self._is_well_liked(weights[:, 0])
        self.levels: Floats | None = None  # As predicted, and last for an unknown film.
        if panel.has_stars and panel.levels.nnz:
            self.levels = panel.stars.predict(row)
            self.is_good &= self.levels[:-1] >= min(panel.stars.usual(row) - _LETDOWN, LOVED)

    def ranking(self) -> Places:
        """The films that may be recommended, best first."""
        return ranked(self.scores, self.is_good & self.is_new)

    def stars(self, films: Places) -> list[float] | list[None]:
        """On the person's own scale."""
        if self.levels is None:
            return [None] * len(films)
        stars: list[float] = self.panel.scales.stars(self._row, self.levels[films]).tolist()
        return stars

    def liked_by_the_alike(self) -> NDArray[np.bool_]:
        """Whether someone who shares a film with the person has any liking for it."""
        is_alike = self.panel.levels.per_profile(self.wants) > 0
        is_liked: NDArray[np.bool_] = self.panel.levels.per_film(is_alike.astype(np.float32)) > 0
        return is_liked

    def _is_well_liked(self, weights: Floats) -> NDArray[np.bool_]:
        """By someone, and on the whole by the blend. On a film that it lacks, the rest decide."""
        say, levels = weights.clip(0) + np.float32(1e-6), self.panel.levels
        say[self._row] = 0
        other_likers = self.panel.blend.likers - (self.wants >= LIKED)
        balance = levels.filled(levels.values - MIDDLE).per_film(say)
        is_well_liked: NDArray[np.bool_] = (other_likers > 0) & (balance >= 0)
        return is_well_liked

    def _favor_members(self) -> None:
        """Or hundreds of strangers would drown the few whose word the person cares for."""
        panel = self.panel
        tenth_best = np.sort(self.scores[self.is_new & (self.scores > 0)])[-10:][:1].sum()
        warmth = panel.held_totals(2 * panel.held_levels - 1)
        self.scores += _MEMBERS_WORD * tenth_best * warmth / np.sqrt(max(panel.held_count - 1, 1))


def ranked(scores: Floats, is_eligible: NDArray[np.bool_]) -> Places:
    """Best first, and equals by their numbers. A stable sort would take eight times as long."""
    films = np.flatnonzero(is_eligible)
    bits = scores[films].astype(np.float32).view(np.int32).astype(np.int64)
    # But for its sign, a float's bits rise with its size.
    descending = np.where(bits < 0, bits & 0x7FFF_FFFF, -bits)
    return np.sort(descending << 32 | films) & 0xFFFF_FFFF
