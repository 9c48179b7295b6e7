"""Mail between hosts: from one host's ids to names in an envelope, and on to the other's ids."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, Records, grown, renumbered
from gossipknn.core.addresses import address_of, is_host_name, name_in
from gossipknn.core.host.names import Directory
from gossipknn.core.host.profiles import ProfileStore
from gossipknn.core.limits import MAX_ENVELOPE_MESSAGES
from gossipknn.core.ratings import offsets_of, positions_of
from gossipknn.core.wire import envelopes as wire
from gossipknn.core.wire.messages import LEAD, MESSAGE, Envelope, Mail

# Messages are cut into envelopes of about this many bytes before compression, which halves them.
# Each lists its names afresh, and looking those up is most of the cost of the wire.
TARGET_BYTES = 1_500_000
_COPIED_FIELDS = ("kind", "purpose", "flags", "tag", "lead_count", "held", "key", "bar")


class Post:
    def __init__(
        self, host: str, fingerprint: int, directory: Directory, store: ProfileStore
    ) -> None:
        self._host, self._fingerprint = host, fingerprint
        self._directory, self._store = directory, store
        self._places: Ids = np.zeros(0, np.int32)  # All zeros between uses.

    def seal(self, mail: Mail) -> list[Envelope]:
        """One envelope for each host that the mail is for, or more if one would be too large."""
        hosts = self._directory.entries["host"][mail.messages["recipient"]]
        # Sorted by sender too, so that a profile is seldom in two envelopes for one host.
        order = np.lexsort((mail.messages["sender"], hosts))
        recipients, starts = np.unique(hosts[order], return_index=True)
        return [
            Envelope(self._host, self._directory.hosts.names[host], payload)
            for host, positions in zip(recipients, np.split(order, starts[1:]), strict=False)
            for payload in self._payloads(mail.take(positions))
        ]

    def open(self, envelope: Envelope) -> Mail:
        """Raises BadEnvelope before it has stored anything."""
        if not is_host_name(envelope.sender):
            raise wire.BadEnvelope("malformed")
        parcel = wire.decode(envelope.payload, self._fingerprint, envelope.recipient)
        packed, directory = parcel.messages, self._directory
        senders = directory.ids([address_of(envelope.sender, n) for n in parcel.profiles.users])
        recipients = directory.ids([address_of(envelope.recipient, n) for n in parcel.recipients])
        mentioned = np.concatenate([[NONE], directory.ids(parcel.mentioned)])

        messages = np.zeros(len(packed), MESSAGE)
        for field in _COPIED_FIELDS:
            messages[field] = packed[field]
        messages["flags"] &= wire.ENCLOSED - 1
        messages["sender"] = senders[packed["sender"]]
        messages["version"] = parcel.versions[packed["sender"]]
        messages["recipient"] = recipients[packed["recipient"]]
        messages["swap"] = mentioned[packed["swap"]]
        messages["sketch"][wire.has_sketch(packed)] = parcel.sketches
        messages["leads_at"] = offsets_of(packed["lead_count"])[:-1]
        messages["profile"] = self._store_enclosed(parcel, senders)
        leads = np.empty(len(parcel.leads), LEAD)
        leads["peer"] = mentioned[parcel.leads["peer"]]
        leads["similarity"] = parcel.leads["similarity"]
        return Mail(messages, leads)

    def _store_enclosed(self, parcel: wire.Parcel, senders: Ids) -> Ids:
        """The profile that each message encloses, or NONE."""
        enclosing = parcel.messages["flags"] >= wire.ENCLOSED
        profile_of: Ids = np.full(len(senders), NONE, np.int32)
        if enclosing.any():
            rows = np.flatnonzero(np.bincount(parcel.messages["sender"][enclosing]))
            ratings = parcel.profiles if len(rows) == len(senders) else parcel.profiles.take(rows)
            profile_of[rows] = self._store.ids(senders[rows], parcel.versions[rows], ratings)
        return np.where(enclosing, profile_of[parcel.messages["sender"]], NONE)

    def _payloads(self, mail: Mail) -> Iterator[bytes]:
        count = len(mail.messages)
        parts = 1 if count < 100 else 1 + self._rough_bytes(mail.messages) // TARGET_BYTES
        parts = max(parts, math.ceil(count / MAX_ENVELOPE_MESSAGES))
        if parts == 1 and (payload := wire.encode(self._parcel(mail), self._fingerprint)):
            yield payload
        elif count > 1:  # A single message fits, as its profile was tried when its peer joined.
            for positions in np.array_split(np.arange(count), min(max(parts, 2), count)):
                yield from self._payloads(mail.take(positions))

    def _rough_bytes(self, messages: Records) -> int:
        profiles = np.unique(messages["profile"])
        ratings = self._store.shelf.profiles["length"][profiles[profiles != NONE]].sum()
        return int(64 * len(messages) + 16 * messages["lead_count"].sum() + 4 * ratings)

    def _parcel(self, mail: Mail) -> wire.Parcel:
        messages, names_of = mail.messages, self._directory.names_of
        packed = np.empty(len(messages), wire.WIRE_MESSAGE)
        for field in _COPIED_FIELDS:
            packed[field] = messages[field]
        senders, sender_places = self._distinct(messages["sender"])
        recipients, packed["recipient"] = self._distinct(messages["recipient"])
        packed["sender"] = sender_places

        leads = mail.leads.take(positions_of(messages["leads_at"], messages["lead_count"]))
        # NONE goes first, to take place 0.
        others = np.concatenate([[NONE], messages["swap"], leads["peer"]], dtype=np.int32)
        mentioned, places = self._distinct(others)
        packed_leads = np.empty(len(leads), wire.WIRE_LEAD)
        packed["swap"], packed_leads["peer"] = np.split(places[1:], [len(messages)])
        packed_leads["similarity"] = leads["similarity"]

        enclosing = messages["profile"] != NONE
        packed["flags"][enclosing] |= wire.ENCLOSED
        versions, profiles = np.empty(len(senders), np.uint32), np.full(len(senders), NONE)
        versions[sender_places] = messages["version"]
        # Again, so that the version is the enclosed one if the profile has just changed.
        versions[sender_places[enclosing]] = messages["version"][enclosing]
        profiles[sender_places[enclosing]] = messages["profile"][enclosing]
        ratings = self._store.ratings(profiles, [name_in(sender) for sender in names_of(senders)])
        items, columns = self._distinct(ratings.columns)

        return wire.Parcel(
            replace(ratings, items=self._store.item_names.names_of(items), columns=columns),
            versions,
            [name_in(recipient) for recipient in names_of(recipients)],
            names_of(mentioned[1:]),
            packed,
            messages["sketch"][wire.has_sketch(messages)],
            packed_leads,
        )

    def _distinct(self, ids: NDArray[Any]) -> tuple[Ids, Ids]:
        most = max(len(self._directory.names), len(self._store.item_names.names))
        self._places = grown(self._places, most + 1)
        return renumbered(ids, self._places)
