"""Mail between hosts: from one host's ids to names in an envelope, and on to the other's ids."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, grown
from gossipknn.core import limits
from gossipknn.core.addresses import SHARDS, THIS_HOST, are_addresses
from gossipknn.core.host.names import Directory
from gossipknn.core.host.profiles import ProfileStore
from gossipknn.core.ratings import Ratings
from gossipknn.core.wire import envelopes as wire
from gossipknn.core.wire.messages import ASK, Envelope, Mail, bare_mail
from gossipknn.core.wire.packing import TARGET_ITEMS, Paper, write_envelope
from gossipknn.core.wire.profiles import MOST_LEVELS, new_listing

_OPENED_AT_ONCE = 500_000  # Unpacked bytes.


class Post:
    def __init__(
        self, host: str, fingerprint: int, directory: Directory, store: ProfileStore
    ) -> None:
        self._host, self._fingerprint = host, fingerprint
        self._directory, self._store = directory, store

    def seal(self, mail: Mail) -> list[Envelope]:
        """One envelope for each host that the mail is for, or more if one would be too large."""
        hosts = self._directory.entries["host"][mail.messages["recipient"]]
        # Sorted by sender too, so that a profile is seldom in two envelopes for one host.
        order = np.argsort(hosts.astype(np.int64) << 32 | mail.messages["sender"], kind="stable")
        hosts, names = hosts[order], self._directory.hosts.names
        starts = np.flatnonzero(np.diff(hosts, prepend=NONE)).tolist()
        paper = _papers.for_ids(len(self._directory.names), len(self._store.item_names.names))
        return [
            Envelope(self._host, names[hosts[start]], payload)
            for start, stop in pairwise([*starts, len(order)])
            for payload in self._payloads(mail, order[start:stop], paper)
        ]

    def open(self, envelopes: Iterable[Envelope], refused: Counter[str]) -> Iterator[Mail]:
        """Bad envelopes are counted by their reason, and nothing of them is stored."""
        for batch in _batches(envelopes):
            try:
                yield self._opened(batch)
            except wire.BadEnvelope as error:
                if len(batch) == 1:
                    refused[str(error)] += 1
                for envelope in batch if len(batch) > 1 else ():
                    yield from self.open([envelope], refused)

    def _payloads(self, mail: Mail, order: NDArray[np.intp], paper: Paper) -> Iterator[bytes]:
        items, most = self._store.item_names, len(order)
        book, shelf = self._directory.spellings.book, self._store.shelf
        while len(order):
            count = write_envelope(*mail, order[:most], book, shelf, items.numbers, paper)
            ends, (before, latest) = paper.lengths.tolist(), paper.items.span.tolist()
            written = [paper.sections[at, :end].tobytes() for at, end in enumerate(ends)]
            listed = items.names_of(paper.items.ids[: latest - before])
            sections = wire.Sections._make([*written, "\0".join([*listed, ""]).encode()])
            if payload := wire.encode(sections, self._fingerprint):
                yield payload
            elif count > 1:  # A single message fits, as its profile was tried when its peer joined.
                most = count // 2
                continue
            order, most = order[count:], max(2 * most, 1)

    def _opened(self, envelopes: Sequence[Envelope]) -> Mail:
        parcel = wire.parcel_of(envelopes, self._fingerprint)
        (messages, leads), enclosures = parcel.mail, parcel.enclosures
        ids, unknown = self._directory.spellings.find(parcel.addresses)
        addresses = wire.texts_of(unknown, longest=2 * limits.MAX_NAME_LENGTH)
        # An ask to a peer on a shared channel would be a broadcast.
        wire.require(are_addresses("\0".join([*addresses, ""])))
        is_shard = np.append((ids != NONE) & (ids < SHARDS), False)
        wire.require(not is_shard[leads["peer"]].any() and not is_shard[messages["swap"]].any())
        profiles = self._store.find(ids[enclosures["owner"]], enclosures["version"])
        new = enclosures[profiles == NONE]
        ratings = wire.ratings_in(parcel, new) if len(new) else None

        ids = np.append(ids, np.int32(NONE))  # Which stands for itself.
        if addresses:
            ids[:-1][ids[:-1] == NONE] = self._directory.ids(addresses)
        if ratings:
            profiles[profiles == NONE] = self._store.ids(ids[new["owner"]], new["version"], ratings)
        for field in "sender", "recipient", "swap":
            messages[field] = ids[messages[field]]
        messages["profile"] = np.append(profiles, NONE)[messages["profile"]]
        leads["peer"] = ids[leads["peer"]]
        return parcel.mail


def can_carry(profile: Ratings) -> bool:
    """Whether one user's ratings fit in an envelope, with room for the message around them."""
    store = ProfileStore(directory := Directory("any"), "cosine")
    owner: Ids = np.array([THIS_HOST], np.int32)
    mail = bare_mail(ASK, THIS_HOST, owner)
    mail.messages["profile"] = store.ids(
        owner, np.ones(1, np.uint32), profile.without_unrated_items()
    )
    sealed = Post("any", 0, directory, store).seal(mail)
    return any(len(envelope.payload) <= 0.95 * limits.MAX_ENVELOPE_BYTES for envelope in sealed)


def _batches(envelopes: Iterable[Envelope]) -> Iterator[list[Envelope]]:
    batch: list[Envelope] = []
    size = 0
    for envelope in envelopes:
        batch.append(envelope)
        try:
            size += wire.unpacked_size(envelope.payload)
        except wire.BadEnvelope:
            size = _OPENED_AT_ONCE
        if size >= _OPENED_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class _Papers(threading.local):
    """One for each thread, whichever host it is working for."""

    def __init__(self) -> None:
        self._paper = Paper(
            np.empty((5, limits.MAX_UNPACKED_BYTES), np.uint8),
            np.zeros(5, np.int64),
            new_listing(limits.MAX_MENTIONED),
            new_listing(TARGET_ITEMS + limits.MAX_PROFILE_RATINGS),
            np.empty(MOST_LEVELS, np.float32),
        )

    def for_ids(self, peers: int, items: int) -> Paper:
        paper = self._paper
        self._paper = paper._replace(
            mentioned=paper.mentioned._replace(serials=grown(paper.mentioned.serials, peers)),
            items=paper.items._replace(serials=grown(paper.items.serials, items)),
        )
        return self._paper


_papers = _Papers()
