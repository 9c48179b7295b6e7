"""Messages as bytes. Each has only the fields that it uses, and one byte that says which."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, Record, Records, record_of
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.intrinsics import prefetch
from gossipknn.core.host.spellings import Book
from gossipknn.core.limits import MAX_ENVELOPE_MESSAGES, MAX_K, MAX_MENTIONED
from gossipknn.core.measures.scoring import Floats, Shelf
from gossipknn.core.wire.messages import (
    CLAIM,
    HAS_SKETCH,
    NO_VERSION,
    SKETCH_BYTES,
    VISIT,
    WITHDRAWAL,
    Outbox,
    start_message,
)
from gossipknn.core.wire.numbers import (
    Bytes,
    put,
    put_float,
    put_varint,
    take,
    take_float,
    take_varint,
)
from gossipknn.core.wire.profiles import Listing, listed_count, place_in, put_profile

NEW_SENDER, NEW_PROFILE, ENCLOSED, HAS_HELD, HAS_KEY, HAS_BAR, HAS_SWAP, HAS_LEADS = (
    1 << bit for bit in range(8)
)
# An envelope is closed once it has about this many bytes, and this many items that are text.
TARGET_BYTES, TARGET_ITEMS = 500_000, 20_000
SENDERS, RECIPIENTS, MENTIONED, MESSAGES, PROFILES = range(5)  # An envelope's sections.
_AHEAD = 8

# Where one envelope's parts are, when several have been laid end to end.
LAYOUT = record_of(
    to_shard=np.bool_,
    senders=np.int64,  # The first of each among the addresses,
    recipients=np.int64,
    mentioned=np.int64,
    end=np.int64,  # and where the next envelope's begin.
    messages=(np.int64, 2),  # From and to, in bytes,
    profiles=(np.int64, 2),
    items=(np.int64, 2),  # and in items.
)


class Paper(NamedTuple):
    """One thread's room to write an envelope."""

    sections: Bytes  # (5, bytes)
    lengths: NDArray[np.int64]  # (5,) one that is past its section's end has overflowed
    mentioned: Listing
    items: Listing
    levels: Floats


@kernel
def write_envelope(
    messages: Records,
    leads: Records,
    order: NDArray[np.intp],
    book: Book,
    shelf: Shelf,
    numbers: Ids,
    paper: Paper,
) -> int:
    """Write the messages at the first positions in `order`. Returns how many it had room for."""
    for listing in paper.mentioned, paper.items:
        listing.span[0] = listing.span[1]
    for section in range(len(paper.lengths)):
        paper.lengths[section] = 0
    sender, version, has_profile, count = NONE, NO_VERSION, False, 0
    while count < len(order) and not _is_full(paper, count):
        _fetch_ahead(messages, leads, order, count, book)
        message, parts, profile_at = messages[order[count]], 0, paper.lengths[PROFILES]
        if message.sender != sender or message.version != version:
            sender, version, has_profile, parts = message.sender, message.version, False, NEW_SENDER
            _spell(paper, SENDERS, book, sender)
        if message.profile != NONE and not has_profile:
            has_profile, parts = True, parts | NEW_PROFILE
            paper.lengths[PROFILES] = put_profile(
                paper.sections[PROFILES],
                profile_at,
                shelf,
                message.profile,
                numbers,
                paper.items,
                paper.levels,
            )
        _spell(paper, RECIPIENTS, book, message.recipient)
        _put_message(paper, message, leads, parts, paper.lengths[PROFILES] - profile_at)
        count += 1
    mentioned = paper.mentioned.ids[: listed_count(paper.mentioned)]
    for at, peer in enumerate(mentioned):
        prefetch(book.text, book.starts[mentioned[min(at + _AHEAD, len(mentioned) - 1)]], 1)
        _spell(paper, MENTIONED, book, peer)
    return count


@subroutine
def _fetch_ahead(
    messages: Records, leads: Records, order: NDArray[np.intp], at: int, book: Book
) -> None:
    prefetch(messages, order[min(at + 2 * _AHEAD, len(order) - 1)], 2)
    soon = messages[order[min(at + _AHEAD, len(order) - 1)]]
    prefetch(book.text, book.starts[soon.recipient], 1)
    prefetch(leads, soon.leads_at, 1)


@subroutine
def _is_full(paper: Paper, count: int) -> bool:
    mentioned = listed_count(paper.mentioned)
    size = paper.lengths[MESSAGES] + paper.lengths[PROFILES] + 8 * (mentioned + count)
    is_large = size > TARGET_BYTES or listed_count(paper.items) > TARGET_ITEMS
    return bool(is_large or count == MAX_ENVELOPE_MESSAGES or mentioned + MAX_K >= MAX_MENTIONED)


@subroutine
def _spell(paper: Paper, section: int, book: Book, peer: int) -> None:
    out, at, start = paper.sections[section], paper.lengths[section], book.starts[peer]
    if section != MENTIONED:  # The topic names the host.
        while book.text[start] != ord("/"):
            start += 1
        start += 1
    while book.text[np.uint64(start)]:
        at, start = put(out, at, book.text[np.uint64(start)], 1), start + 1
    paper.lengths[section] = put(out, at, 0, 1)


@subroutine
def _put_message(paper: Paper, message: Record, leads: Records, parts: int, profile: int) -> None:
    """`profile` is the length of a new one."""
    parts |= ENCLOSED * (message.profile != NONE) | HAS_HELD * (message.held != NO_VERSION)
    parts |= HAS_KEY * (message.key != 0) | HAS_BAR * (message.bar != 0)
    parts |= HAS_SWAP * (message.swap != NONE) | HAS_LEADS * (message.lead_count != 0)
    out, at = paper.sections[MESSAGES], paper.lengths[MESSAGES]
    head = message.kind | message.flags << 4 | message.purpose << 8 | message.tag << 16
    at = put(out, at, head | parts << 24, 4)
    if parts & NEW_SENDER:
        at = put(out, at, message.version, 4)
    if parts & NEW_PROFILE:
        at = put_varint(out, at, profile)
    if parts & HAS_HELD:
        at = put(out, at, message.held, 4)
    if parts & HAS_KEY:
        at = put(out, at, message.key, 4)
    if parts & HAS_BAR:
        at = put_float(out, at, message.bar)
    for byte in range(SKETCH_BYTES if message.flags & HAS_SKETCH else 0):
        at = put(out, at, message.sketch[byte], 1)
    if parts & HAS_SWAP:
        at = _put_mention(out, at, paper.mentioned, message.swap)
    if parts & HAS_LEADS:
        at = put_varint(out, at, message.lead_count)
    for lead in leads[message.leads_at : message.leads_at + message.lead_count]:
        at = put_float(out, _put_mention(out, at, paper.mentioned, lead.peer), lead.similarity)
    paper.lengths[MESSAGES] = at


@subroutine
def _put_mention(out: Bytes, at: int, mentioned: Listing, peer: int) -> int:
    """0 for the next in the list, or else how far back it is."""
    count = listed_count(mentioned)
    return put_varint(out, at, count - place_in(mentioned, peer))


@kernel
def read_envelopes(data: Bytes, layouts: Records, outbox: Outbox, enclosures: Records) -> int:
    """Returns the number of enclosures, or NONE if anything is amiss.

    In the messages, peers come out as places among the addresses, and profiles among the
    enclosures. There must be room for a lead for every five bytes, and one more.
    """
    count = 0
    for layout in layouts:
        written = data[layout.messages[0] : layout.messages[1]]
        count = _read_envelope(written, layout, outbox, enclosures, count)
        if count == NONE:
            break
    return count


@subroutine
def _read_envelope(
    data: Bytes, layout: Record, outbox: Outbox, enclosures: Records, count: int
) -> int:
    at, profile_at, unmentioned = 0, layout.profiles[0], layout.mentioned
    sender, version, profile = layout.senders - 1, NO_VERSION, NONE
    for recipient in range(layout.recipients, layout.mentioned):
        head, at = take(data, at, 4)
        kind, parts = head & 15, head >> 24
        if parts & NEW_SENDER:
            sender, profile = sender + 1, NONE
            version, at = take(data, at, 4)
        if parts & NEW_PROFILE:
            length, at = take_varint(data, at)
            if length > layout.profiles[1] - profile_at:
                return NONE
            enclosure, profile, count = enclosures[count], count, count + 1
            enclosure.owner, enclosure.version = sender, version
            enclosure.start, enclosure.stop = profile_at, profile_at + length
            enclosure.first_item = layout.items[0]
            enclosure.item_count, profile_at = layout.items[1] - layout.items[0], enclosure.stop
        is_sound = kind <= WITHDRAWAL and (kind in (VISIT, CLAIM)) == layout.to_shard
        if not (is_sound and layout.senders <= sender < layout.recipients):
            return NONE
        message = start_message(outbox, kind, sender, recipient, head >> 16 & 255)
        message.flags, message.purpose, message.version = head >> 4 & 15, head >> 8 & 255, version
        message.profile = profile if parts & ENCLOSED else NONE
        at = _take_fields(data, at, message, parts)
        at, unmentioned = _take_mentions(data, at, message, parts, outbox, layout, unmentioned)
        if at > len(data) or unmentioned > layout.end or not np.isfinite(message.bar):
            return NONE
    return count if at == len(data) else NONE


@subroutine
def _take_fields(data: Bytes, at: int, message: Record, parts: int) -> int:
    if parts & HAS_HELD:
        message.held, at = take(data, at, 4)
    if parts & HAS_KEY:
        message.key, at = take(data, at, 4)
    if parts & HAS_BAR:
        message.bar, at = take_float(data, at)
    for byte in range(SKETCH_BYTES if message.flags & HAS_SKETCH else 0):
        message.sketch[byte], at = take(data, at, 1)
    return at


@subroutine
def _take_mentions(
    data: Bytes,
    at: int,
    message: Record,
    parts: int,
    outbox: Outbox,
    layout: Record,
    unmentioned: int,
) -> tuple[int, int]:
    """Returns the position, which is past the end after a fault, and the next new mention."""
    is_sound, count = True, 0
    if parts & HAS_SWAP:
        back, at = take_varint(data, at)
        is_sound &= unmentioned - back >= layout.mentioned
        message.swap, unmentioned = unmentioned - back, unmentioned + (back == 0)
    if parts & HAS_LEADS:
        count, at = take_varint(data, at)
    if count > min(MAX_K, (len(data) - at) // 5):
        return len(data) + 1, unmentioned
    for lead in outbox.leads[message.leads_at :][:count]:
        back, at = take_varint(data, at)
        lead.similarity, at = take_float(data, at)
        is_sound &= (unmentioned - back >= layout.mentioned) & np.isfinite(lead.similarity)
        lead.peer, unmentioned = unmentioned - back, unmentioned + (back == 0)
    message.lead_count = count
    outbox.used.leads += count
    return at if is_sound else len(data) + 1, unmentioned
