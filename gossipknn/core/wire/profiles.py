"""A profile as bytes: about one for each rating, where the items' ids are whole numbers.

Those come last and in rising order, as the steps between them. Any other item is a place in the
envelope's list of items. Most profiles have only a few different values, their *levels*, and then
one number says both which item and which level.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, Record, Records, record_of
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.core.limits import MAX_ITEM_NUMBER
from gossipknn.core.measures.scoring import Floats, Shelf
from gossipknn.core.wire.numbers import Bytes, put_rating, put_varint, take_rating, take_varint

MOST_LEVELS = 32

# A profile that is still in its bytes. Most are of a version that the recipient has, and stay so.
ENCLOSURE = record_of(
    owner=np.int32,
    version=np.uint32,
    start=np.int64,
    stop=np.int64,
    first_item=np.int64,  # Where its envelope's list of items begins,
    item_count=np.int64,  # and how long that is.
)


class Listing(NamedTuple):
    """Those that an envelope names, each once, in order of their first mention."""

    ids: Ids
    serials: NDArray[np.int64]  # By id. They rise from envelope to envelope, so need no clearing.
    span: NDArray[np.int64]  # (2,) the last serial before this envelope's, and the latest


def new_listing(most: int) -> Listing:
    return Listing(np.empty(most, np.int32), np.zeros(0, np.int64), np.zeros(2, np.int64))


@subroutine
def listed_count(listing: Listing) -> int:
    return int(listing.span[1] - listing.span[0])


@subroutine
def place_in(listing: Listing, one: int) -> int:
    if listing.serials[one] <= listing.span[0]:
        listing.ids[listed_count(listing)] = one
        listing.span[1] += 1
        listing.serials[one] = listing.span[1]
    return int(listing.serials[one] - listing.span[0] - 1)


@subroutine
def put_profile(
    out: Bytes, at: int, shelf: Shelf, profile: int, numbers: Ids, listing: Listing, levels: Floats
) -> int:
    """`numbers` is by item id, and `levels` is scratch space."""
    stored = shelf.profiles[profile]
    items = shelf.items[stored.start : stored.start + stored.length]
    values = shelf.values[stored.start : stored.start + stored.length]
    level_count, listed = _find_levels(values, levels), 0
    while listed < len(items) and numbers[items[listed]] == NONE:
        listed += 1
    for count in listed, len(items) - listed, level_count:
        at = put_varint(out, at, count)
    for value in levels[:level_count]:
        at = put_rating(out, at, value)

    last_place, last_number = -1, -1
    for position in range(len(items)):
        if position < listed:
            leap = place_in(listing, items[position]) - last_place
            step, last_place = (leap << 1) ^ (leap >> 63), last_place + leap  # Zigzag.
        else:
            number = numbers[items[position]]
            step, last_number = number - last_number - 1, number
        if level_count:
            level = _level_of(values[position], levels, level_count)
            at = put_varint(out, at, step * level_count + level)
        else:
            at = put_rating(out, put_varint(out, at, step), values[position])
    return at


@kernel
def take_profiles(
    data: Bytes,
    enclosures: Records,
    offsets: NDArray[np.int64],
    items: Ids,
    values: Floats,
    levels: Floats,
) -> bool:
    """Whether all are sound. An item comes out as its number, or as -1 less its place in a list.

    There must be room for a rating for each byte. `levels` is scratch space.
    """
    for row, enclosure in enumerate(enclosures):
        start, written = offsets[row], data[enclosure.start : enclosure.stop]
        length = _take_profile(written, enclosure, items[start:], values[start:], levels)
        if length == NONE:
            return False
        offsets[row + 1] = start + length
    return True


@subroutine
def _take_profile(
    data: Bytes, enclosure: Record, items: Ids, values: Floats, levels: Floats
) -> int:
    listed, at = take_varint(data, 0)
    numbered, at = take_varint(data, at)
    level_count, at = take_varint(data, at)
    if max(listed, numbered, listed + numbered) > len(data) or level_count > MOST_LEVELS:
        return NONE
    for level in range(level_count):
        levels[level], at = take_rating(data, at)
    place = number = -1
    for position in range(listed + numbered):
        step, at = take_varint(data, at)
        if level_count:
            step, level = divmod(step, level_count)
            values[position] = levels[level]
        else:
            values[position], at = take_rating(data, at)
        if position < listed:
            place += (step >> 1) ^ -(step & 1)
            if not 0 <= place < enclosure.item_count:
                return NONE
            items[position] = -1 - (enclosure.first_item + place)
        else:
            if step >= MAX_ITEM_NUMBER - number:
                return NONE
            items[position] = number = number + step + 1
    return listed + numbered if at == len(data) else NONE


@subroutine
def _find_levels(values: Floats, levels: Floats) -> int:
    """Returns how many, or 0 if there are too many."""
    count = 0
    for value in values:
        if _level_of(value, levels, count) == NONE:
            if count == MOST_LEVELS:
                return 0
            levels[count], count = value, count + 1
    return count


@subroutine
def _level_of(value: np.float32, levels: Floats, count: int) -> int:
    found = NONE
    for level in range(count):  # Leaving early would be a coin toss for the processor.
        found = level if levels[level] == value else found
    return found
