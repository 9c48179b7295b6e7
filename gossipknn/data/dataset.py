"""Ratings with their titles, and what the user should be told about them."""

import hashlib
import json
from dataclasses import dataclass, field

from gossipknn.core.ratings import Ratings
from gossipknn.data.catalog import Catalog


@dataclass(frozen=True, slots=True, eq=False)
class Dataset:
    ratings: Ratings
    catalog: Catalog = field(default_factory=dict)
    notices: tuple[str, ...] = ()  # What was skipped or assumed.
    summary: str = ""  # Of a table: its size, and which column was taken for what.
    doubt: str = ""  # If it may be one person's films after all, the reason not to publish it.

    @property
    def checksum(self) -> str:
        """SHA-256 of who gave what which rating: the same for any format and order of rows."""
        ratings = self.ratings
        digest = hashlib.sha256(json.dumps([list(ratings.users), list(ratings.items)]).encode())
        for array in (ratings.offsets, ratings.columns, ratings.values):
            digest.update(array.data)
        return digest.hexdigest()
