"""The bytes of an envelope. Decoding checks everything, since kernels check nothing."""

import threading
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import msgpack
import numpy as np
import zstandard
from numpy.typing import NDArray

from gossipknn.compute.arrays import Ids, Records
from gossipknn.compute.compiling import kernel
from gossipknn.core import limits
from gossipknn.core.addresses import SHARD_CHANNELS, are_addresses
from gossipknn.core.ratings import Ratings, offsets_of
from gossipknn.core.wire.messages import CLAIM, HAS_SKETCH, POLL, SKETCH_BYTES, VISIT, WITHDRAWAL

VERSION = 2
ENCLOSED = 128  # A flag: the sender's profile is in the envelope.

WIRE_MESSAGE = np.dtype(
    [
        ("kind", "u1"),
        ("purpose", "u1"),
        ("tag", "u1"),
        ("flags", "u1"),
        ("sender", "<u2"),  # A place in `senders`.
        ("recipient", "<u2"),  # A place in `recipients`.
        ("swap", "<u2"),  # A place in `mentioned` counted from 1, or 0 for no one.
        ("lead_count", "<u2"),
        ("held", "<u4"),
        ("key", "<u4"),
        ("bar", "<f4"),
    ]
)
WIRE_SENDER = np.dtype([("version", "<u4"), ("length", "<u4")])
WIRE_LEAD = np.dtype([("peer", "<u2"), ("similarity", "<f4")])  # `peer` counts like `swap`.
MAX_MENTIONED = 2**16 - 1

_FIELD_TYPES = (int, str, str, str, str, bytes, bytes, bytes, bytes, bytes, bytes)


class BadEnvelope(Exception):
    """Another host's mistake. The one argument is a reason, from a fixed few, to count it under."""


class Parcel(NamedTuple):
    """An envelope's content. It has only names for its senders, so it cannot speak for others."""

    profiles: Ratings  # A row for each sender, empty unless a message encloses it.
    versions: NDArray[np.uint32]  # (senders,)
    recipients: list[str]
    mentioned: list[str]  # Whole addresses.
    messages: Records  # WIRE_MESSAGE
    sketches: NDArray[np.uint8]  # (messages that `has_sketch`, SKETCH_BYTES)
    leads: Records  # WIRE_LEAD, message after message


class _Zstd(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Zstd()


def has_sketch(messages: Records) -> NDArray[np.bool_]:
    chosen: NDArray[np.bool_] = messages["flags"] & HAS_SKETCH != 0
    return chosen


def encode(parcel: Parcel, fingerprint: int) -> bytes | None:
    """The payload, or None if the parcel is too much for one envelope."""
    if len(parcel.messages) > limits.MAX_ENVELOPE_MESSAGES or len(parcel.mentioned) > MAX_MENTIONED:
        return None
    profiles = parcel.profiles
    senders = np.empty(len(profiles.users), WIRE_SENDER)
    senders["version"], senders["length"] = parcel.versions, profiles.lengths
    # Steps from one column to the next, wrapping around, are mostly small and compress well.
    steps = profiles.columns.astype("<u2" if len(profiles.items) <= 2**16 else "<u4")
    steps[1:] -= steps[:-1].copy()
    with np.errstate(over="ignore"):
        halves = profiles.values.astype("<f2")
    values = halves if (halves == profiles.values).all() else profiles.values.astype("<f4")

    lists = profiles.users, parcel.recipients, parcel.mentioned, profiles.items
    columns = parcel.messages, parcel.sketches, parcel.leads, senders, steps, values
    texts = ["\0".join([*names, ""]) for names in lists]
    fields = fingerprint, *texts, *(column.tobytes() for column in columns)
    body = b"".join(map(msgpack.Packer().pack, fields))
    if len(body) > limits.MAX_UNPACKED_BYTES:
        return None
    payload = bytes([VERSION]) + _zstd.compress(body)
    return payload if len(payload) <= limits.MAX_ENVELOPE_BYTES else None


def can_carry(profile: Ratings) -> bool:
    """Whether one user's ratings fit in an envelope, with room for the message around them."""
    items = [profile.items[column] for column in profile.columns.tolist()]
    alone = replace(profile, items=items, columns=np.arange(len(items), dtype=np.int32))
    no_mail = np.zeros(0, WIRE_MESSAGE), np.zeros(0, np.uint8), np.zeros(0, WIRE_LEAD)
    payload = encode(Parcel(alone, np.ones(1, np.uint32), [], [], *no_mail), fingerprint=0)
    return payload is not None and len(payload) <= 0.95 * limits.MAX_ENVELOPE_BYTES


def unpacked_size(payload: bytes) -> int:
    """The work that a payload stands for, read from its header."""
    _require(len(payload) <= limits.MAX_ENVELOPE_BYTES, "too large")
    _require(payload[:1] == bytes([VERSION]), "other version")
    try:
        size = zstandard.frame_content_size(payload[1:20])
    except zstandard.ZstdError:
        raise BadEnvelope("malformed") from None
    _require(0 < size <= limits.MAX_UNPACKED_BYTES, "too large")
    return size


def decode(payload: bytes, fingerprint: int, channel: str) -> Parcel:
    unpacked_size(payload)
    try:
        # The body is a plain run of values. With no arrays or maps, nothing in it can nest.
        unpacker = msgpack.Unpacker(max_array_len=0, max_map_len=0, read_size=1024)
        unpacker.feed(_zstd.decompress(payload[1:]))
        fields = list(islice(unpacker, len(_FIELD_TYPES) + 1))
        _require(tuple(map(type, fields)) == _FIELD_TYPES)
        _require(fields[0] == fingerprint, "other settings")
        parcel = _parcel_from(*fields[1:])
    except (ValueError, OverflowError, zstandard.ZstdError, msgpack.UnpackException):
        raise BadEnvelope("malformed") from None
    _check_messages(parcel, to_shard=channel in SHARD_CHANNELS)
    _check_profiles(parcel.profiles)
    return parcel


def _parcel_from(
    names: str, recipients: str, mentioned: str, items: str, *columns: bytes
) -> Parcel:
    messages, sketches, leads, sender_bytes, step_bytes, value_bytes = columns
    senders = np.frombuffer(sender_bytes, WIRE_SENDER)
    _require(_largest(senders["length"]) <= limits.MAX_PROFILE_RATINGS, "too large")
    offsets = offsets_of(senders["length"])
    count = int(offsets[-1])
    steps = np.frombuffer(step_bytes, "<u2" if len(step_bytes) == 2 * count else "<u4")
    values = np.frombuffer(value_bytes, "<f2" if len(value_bytes) == 2 * count else "<f4")
    profiles = Ratings(
        _names(names, limits.MAX_ENVELOPE_MESSAGES),
        _names(items, min(count, len(steps))),
        offsets,
        np.cumsum(steps, dtype=steps.dtype).astype(np.int32),
        values.astype(np.float32),
    )
    _require(are_addresses(mentioned))  # One on a shared channel would make an ask a broadcast.
    _require(len(steps) == len(values) == count and len(senders) == len(profiles.users))
    return Parcel(
        profiles,
        senders["version"].astype(np.uint32),
        _names(recipients, limits.MAX_ENVELOPE_MESSAGES),
        _names(mentioned, MAX_MENTIONED, longest=2 * limits.MAX_NAME_LENGTH),
        np.frombuffer(messages, WIRE_MESSAGE),
        np.frombuffer(sketches, np.uint8).reshape(-1, SKETCH_BYTES),
        np.frombuffer(leads, WIRE_LEAD),
    )


def _names(text: str, most: int, longest: int = limits.MAX_NAME_LENGTH) -> list[str]:
    _require(text.count("\0") <= most, "too large")
    names = text.split("\0")[:-1]
    _require(max(map(len, names), default=0) <= longest, "too large")
    _require(len(set(names)) == len(names))
    return names


def _check_messages(parcel: Parcel, to_shard: bool) -> None:
    messages, leads, mentioned = parcel.messages, parcel.leads, parcel.mentioned
    _require(0 < len(messages) <= limits.MAX_ENVELOPE_MESSAGES, "too large")
    kinds = set(messages["kind"].tobytes())
    _require(all(kind <= WITHDRAWAL and (kind in (VISIT, CLAIM)) == to_shard for kind in kinds))
    _require(min(kinds) >= POLL or max(kinds) < POLL)  # The sample's mail travels apart.
    _require(parcel.recipients == [""] or not to_shard)
    _require(_largest(messages["sender"]) < len(parcel.profiles.users))
    _require(_largest(messages["recipient"]) < len(parcel.recipients))
    _require(_largest(messages["swap"]) <= len(mentioned))
    _require(len(parcel.sketches) == np.count_nonzero(has_sketch(messages)))
    _require(np.isfinite(messages["bar"]).all())
    _require(_largest(messages["lead_count"]) <= limits.MAX_K, "too large")
    _require(messages["lead_count"].sum() == len(leads))
    _require(_within(leads["peer"], 1, len(mentioned)) and np.isfinite(leads["similarity"]).all())


def _check_profiles(profiles: Ratings) -> None:
    if len(profiles.columns):
        _require("" not in profiles.items)
        _require(_within(profiles.columns, 0, len(profiles.items) - 1))
        _require(_within(profiles.values, -limits.MAX_RATING, limits.MAX_RATING))
        # An item that counted twice could make a similarity as high as its sender liked.
        last_rater = np.zeros(len(profiles.items), np.int32)
        _require(not _repeats_an_item(profiles.offsets, profiles.columns, last_rater))


@kernel
def _repeats_an_item(offsets: NDArray[np.int64], columns: Ids, last_rater: Ids) -> bool:
    for rater in range(1, len(offsets)):
        for column in columns[offsets[rater - 1] : offsets[rater]]:
            if last_rater[column] == rater:
                return True
            last_rater[column] = rater
    return False


def _largest(column: NDArray[Any]) -> int:
    return int(column.max(initial=0))


def _within(column: NDArray[Any], least: float, most: float) -> bool:
    """False if there is a NaN."""
    return len(column) == 0 or bool(least <= column.min() and column.max() <= most)


def _require(condition: object, reason: str = "malformed") -> None:
    if not condition:
        raise BadEnvelope(reason)
