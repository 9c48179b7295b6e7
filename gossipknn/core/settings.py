"""Everything about the protocol that a user can set, each default with its reason."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Self

from gossipknn.core.limits import MAX_K
from gossipknn.errors import InputError


class Metric(StrEnum):
    COSINE = "cosine"
    CENTERED = "centered"
    JACCARD = "jaccard"
    EUCLIDEAN = "euclidean"
    MANHATTAN = "manhattan"


class Protocol(StrEnum):
    ASK = "ask"
    GREEDY = "greedy"


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    # Recommenders use 25 to 100: more neighbors cover more films, fewer agree better.
    k: int = 50
    metric: Metric = Metric.COSINE
    protocol: Protocol = Protocol.ASK
    # Profiles held beyond the neighbors. They make better leads and better recommendations, and
    # each costs one more similarity for every ask that a peer answers.
    visitors: int = 60

    def __post_init__(self) -> None:
        if not 1 <= self.k <= MAX_K:
            raise InputError(f"k is {self.k}: it must be from 1 to {MAX_K}")

    def changed(self, changes: Mapping[str, object]) -> Self:
        """These settings with some replaced, by name, from text or from values."""
        kinds = {field.name: type(field.default) for field in fields(self)}
        for name in changes.keys() - kinds.keys():
            raise InputError(
                f"there is no setting {name!r}: {difflib.get_close_matches(name, kinds)}"
            )
        return replace(self, **{name: kinds[name](value) for name, value in changes.items()})
