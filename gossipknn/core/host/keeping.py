"""Which meeting shards a host keeps. No host is special: any takes over a shard that is silent."""

import hashlib
import random
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.addresses import SHARDS

# The chance that one unanswered visit makes its host claim the shard, by rounds of silence. It
# starts low so that of many hosts only a few claim, and ends at 1 so that of a few one does.
CLAIM_CHANCES = (1 / 32, 1 / 4, 1.0)
ANNOUNCE_EVERY_ROUNDS = 4


class Keeping:
    def __init__(self, host: str, seed: int) -> None:
        self.kept: set[int] = set()
        self._host = host
        self._random = random.Random(f"{seed} {host}")
        self._unanswered = np.zeros(SHARDS, np.int64)  # Visits this round, to silent shards.
        self._silent_rounds = np.zeros(SHARDS, np.int64)
        self._ever_answered = False
        self._claimed_for_round = np.zeros(SHARDS, np.int64)

    def undisputed(self, round: int) -> list[int]:
        """Kept since before this round. Others may just have claimed the rest too."""
        return [shard for shard in self.kept if self._claimed_for_round[shard] < round]

    def claim(self, shards: Collection[int], round: int) -> None:
        self.kept.update(shards)
        self._claimed_for_round[list(shards)] = round

    def note_visits(self, shards: NDArray[np.int32]) -> None:
        self._unanswered += np.bincount(shards, minlength=SHARDS)

    def note_answers(self, shards: NDArray[np.uint32]) -> None:
        self._unanswered[shards] = self._silent_rounds[shards] = 0
        self._ever_answered = True

    def claims(self, round: int) -> list[int]:
        """Take over the shards that seem to have no keeper. Returns those to announce."""
        claimed = set()
        for shard in np.flatnonzero(self._unanswered).tolist():
            chance = CLAIM_CHANCES[min(self._silent_rounds[shard], len(CLAIM_CHANCES) - 1)]
            self._silent_rounds[shard] += 1
            if self._random.random() >= (1 - chance) ** self._unanswered[shard]:
                # In a network that has just begun, the other shards have no keeper either.
                claimed |= {shard} if self._ever_answered else set(range(SHARDS))
        self._unanswered[:] = 0
        self.claim(claimed, round)
        return sorted(self.kept if round % ANNOUNCE_EVERY_ROUNDS == 0 else claimed)

    def hear_claim(self, shard: int, rival: str) -> bool:
        """Resign to a rival that ranks first. Returns whether it should be told to resign."""
        if shard not in self.kept or rival == self._host:
            return False
        if _rank(rival, shard) < _rank(self._host, shard):
            self.kept.remove(shard)
        return shard in self.kept


def _rank(host: str, shard: int) -> bytes:
    """Different for each shard, so that no one host ends up keeping them all."""
    return hashlib.sha256(f"{host} {shard}".encode()).digest()
