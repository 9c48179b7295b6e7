"""Cutting a long question or answer to the size of a packet."""

from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

import msgspec

from gossipknn.core.limits import MAX_ENVELOPE_BYTES

Entry = TypeVar("Entry")
PAGE_BYTES = MAX_ENVELOPE_BYTES - 1_000  # The rest is for what surrounds the entries.


def first_page(entries: Iterable[Entry], most: int | None = None) -> list[Entry]:
    """As many entries from the start as fit in a packet, and never none if there are any."""
    page: list[Entry] = []
    size = 0
    for entry in islice(entries, most):
        size += size_of(entry) + 1
        if page and size > PAGE_BYTES:
            break
        page.append(entry)
    return page


def size_of(entry: object) -> int:
    return len(msgspec.json.encode(entry))
