"""An envelope's sections, and the frame around them. Reading checks all that kernels rely on."""

import threading
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import msgpack
import numpy as np
import zstandard

from gossipknn.compute.arrays import NONE, Records
from gossipknn.core import limits
from gossipknn.core.addresses import SHARD_CHANNELS, is_host_name
from gossipknn.core.host.names import Vocabulary
from gossipknn.core.ratings import Ratings
from gossipknn.core.wire.messages import Envelope, Mail, new_outbox
from gossipknn.core.wire.packing import LAYOUT, read_envelopes
from gossipknn.core.wire.profiles import ENCLOSURE, MOST_LEVELS, take_profiles

VERSION = 2
_FIRST_BYTE = bytes([VERSION])


class BadEnvelope(Exception):
    """Another host's mistake. The one argument is a reason, from a fixed few, to count it under."""


class Sections(NamedTuple):
    """In a list of names, each is followed by NUL."""

    senders: bytes  # Only names, so that a host cannot speak for another's peers.
    recipients: bytes
    mentioned: bytes  # Whole addresses.
    messages: bytes
    profiles: bytes
    items: bytes


class Parcel(NamedTuple):
    """What some envelopes hold."""

    addresses: bytes
    mail: Mail  # Its peers are places in `addresses`, and its profiles in `enclosures`.
    enclosures: Records  # ENCLOSURE
    profiles: bytes
    items: bytes


class _Zstd(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Zstd()
_FIELD_TYPES = (int, *[bytes] * len(Sections._fields))


def encode(sections: Sections, fingerprint: int) -> bytes | None:
    """The payload, or None if it is too much for one envelope."""
    body = b"".join(map(msgpack.Packer(buf_size=1024).pack, (fingerprint, *sections)))
    if len(body) > limits.MAX_UNPACKED_BYTES:
        return None
    payload = _FIRST_BYTE + _zstd.compress(body)
    return payload if len(payload) <= limits.MAX_ENVELOPE_BYTES else None


def unpacked_size(payload: bytes) -> int:
    """The work that a payload stands for, read from its header."""
    require(len(payload) <= limits.MAX_ENVELOPE_BYTES, "too large")
    require(payload[:1] == _FIRST_BYTE, "other version")
    try:
        size = zstandard.frame_content_size(payload[1:20])
    except zstandard.ZstdError:
        raise BadEnvelope("malformed") from None
    require(0 < size <= limits.MAX_UNPACKED_BYTES, "too large")
    return size


def decode(payload: bytes, fingerprint: int) -> Sections:
    size = unpacked_size(payload)
    try:
        # The body is a plain run of values. With no arrays or maps, nothing in it can nest.
        unpacker = msgpack.Unpacker(max_array_len=0, max_map_len=0, read_size=size)
        unpacker.feed(_zstd.decompress(payload[1:]))
        fields = list(islice(unpacker, len(_FIELD_TYPES) + 1))
    except (ValueError, OverflowError, zstandard.ZstdError, msgpack.UnpackException):
        raise BadEnvelope("malformed") from None
    require(tuple(map(type, fields)) == _FIELD_TYPES)
    require(fields[0] == fingerprint, "other settings")
    return Sections(*fields[1:])


def parcel_of(envelopes: Sequence[Envelope], fingerprint: int) -> Parcel:
    """Many are read as one, since a host with few peers gets mostly envelopes of one message."""
    opened = [decode(envelope.payload, fingerprint) for envelope in envelopes]
    layouts, addresses = _layouts(envelopes, opened), list[bytes]()
    for (sender, recipient, _), sections in zip(envelopes, opened, strict=True):
        require(is_host_name(sender))
        addresses += _on(sender, sections.senders), _on(recipient, sections.recipients)
        addresses.append(sections.mentioned)
    *_, messages, profiles, items = (b"".join(column) for column in zip(*opened, strict=True))

    count = int((layouts["mentioned"] - layouts["recipients"]).sum())
    outbox, enclosures = new_outbox(count, len(messages) // 5), np.empty(count, ENCLOSURE)
    enclosed = read_envelopes(np.frombuffer(messages, np.uint8), layouts, outbox, enclosures)
    require(enclosed != NONE)
    mail = Mail(outbox.messages, outbox.leads[: outbox.used.leads])
    return Parcel(b"".join(addresses), mail, enclosures[:enclosed], profiles, items)


def ratings_in(parcel: Parcel, enclosures: Records) -> Ratings:
    """With no names for their users."""
    most = int((enclosures["stop"] - enclosures["start"]).sum())
    offsets, codes = np.zeros(len(enclosures) + 1, np.int64), np.empty(most, np.int32)
    data, values = np.frombuffer(parcel.profiles, np.uint8), np.empty(most, np.float32)
    require(
        take_profiles(data, enclosures, offsets, codes, values, np.empty(MOST_LEVELS, np.float32))
    )
    require(np.diff(offsets).max() <= limits.MAX_PROFILE_RATINGS, "too large")
    codes, values = codes[: offsets[-1]], values[: offsets[-1]]
    require((np.abs(values) <= limits.MAX_RATING).all())  # Which NaN is not.

    distinct, inverse = np.unique(codes, return_inverse=True)
    columns = inverse.astype(np.int32)
    places, listed = ~distinct[distinct < 0], parcel.items.split(b"\0")
    items = texts_of([listed[place] for place in places.tolist()])
    items += map(str, distinct[len(places) :].tolist())
    if len(places):  # Numbers rise, and so cannot repeat.
        known = Vocabulary()
        columns, items = known.ids(items)[columns], known.names
        # An item that counted twice could make a similarity as high as its sender liked.
        pairs = np.repeat(np.arange(len(enclosures)) << 32, np.diff(offsets)) + columns
        require("" not in items and np.diff(np.sort(pairs)).all())
    return Ratings([""] * len(enclosures), items, offsets, columns, values)


def texts_of(names: list[bytes], longest: int = limits.MAX_NAME_LENGTH) -> list[str]:
    try:
        texts = [name.decode() for name in names]
    except UnicodeDecodeError:
        raise BadEnvelope("malformed") from None
    require(max(map(len, texts), default=0) <= longest, "too large")
    return texts


def require(condition: object, reason: str = "malformed") -> None:
    if not condition:
        raise BadEnvelope(reason)


def _layouts(envelopes: Sequence[Envelope], opened: list[Sections]) -> Records:
    layouts, end, ends = [], 0, [0, 0, 0]
    for envelope, sections in zip(envelopes, opened, strict=True):
        senders, recipients, mentioned, items = map(_count, (*sections[:3], sections.items))
        require(max(senders, recipients) <= limits.MAX_ENVELOPE_MESSAGES, "too large")
        require(mentioned <= limits.MAX_MENTIONED and items <= len(sections.profiles), "too large")
        firsts = (
            end,
            end + senders,
            end + senders + recipients,
            end + senders + recipients + mentioned,
        )
        lengths = len(sections.messages), len(sections.profiles), items
        spans = [(start, start + length) for start, length in zip(ends, lengths, strict=True)]
        layouts.append((envelope.recipient in SHARD_CHANNELS, *firsts, *spans))
        end, ends = firsts[-1], [stop for _, stop in spans]
    return np.array(layouts, LAYOUT)


def _count(names: bytes) -> int:
    require(not names or names[-1] == 0)
    return names.count(0)


def _on(host: str, names: bytes) -> bytes:
    """The addresses of these peers of a host."""
    prefix = f"{host}/".encode()
    return (prefix + names.replace(b"\0", b"\0" + prefix))[: -len(prefix)]
