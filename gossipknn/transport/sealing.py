"""A member's keys at work: sealing and opening packets, by the newest roster that it has seen."""

import logging
import struct
from contextlib import suppress
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from platformdirs import user_state_path

from gossipknn.disk import replacing
from gossipknn.errors import InputError
from gossipknn.transport.roster import (
    NONCE_BYTES,
    SIGNATURE_BYTES,
    KeyPairs,
    Keys,
    Roster,
    check_signature,
    derived,
)

log = logging.getLogger(__name__)

ALTERED = "altered or misdirected"  # The one cannot be told from the other.

_MARK = b"S"
_HEADER = struct.Struct(">cIH12sQ")


class BadPacket(Exception):
    """Its text is the reason that it is counted under."""


class Header(NamedTuple):
    roster_number: int
    epoch: int
    line: bytes  # Random. With the stamp, it makes each packet's key and nonce unique.
    stamp: int  # Nanoseconds since the sender's line began, and never the same twice.


class Sealer:
    """A recipient of None stands for all members."""

    def __init__(self, name: str, keys: Keys) -> None:
        self.roster_in = keys.roster_in
        self._name, self._own = name, KeyPairs(keys.secret)
        self._file = user_state_path("gossipknn") / "rosters" / self._own.signing_key[:16].hex()
        if (first := self.roster_in(keys.roster)) is None:
            raise InputError(f"the keys in {name}'s invitation are damaged: ask for it again")
        self._go_by(first, keys.roster)
        with suppress(OSError):
            stored = self._file.read_bytes()
            if (roster := self.roster_in(stored)) and roster.number > first.number:
                self._go_by(roster, stored)

    @property
    def is_revoked(self) -> bool:
        return not self._group_keys

    def adopt(self, roster: Roster, payload: bytes) -> set[str]:
        """Go by a newer roster, after a restart too. Returns the members who are gone."""
        before = self.roster.members
        self._go_by(roster, payload)
        try:
            self._store(roster, payload)
        except OSError as error:
            log.warning("cannot keep the new roster, so a restart must fetch it again: %s", error)
        return {name for name, card in before.items() if not roster.has(name, card.signing_key)}

    def seal(
        self, topic: str, recipient: str | None, plain: bytes, line: bytes, stamp: int
    ) -> bytes:
        header = _HEADER.pack(_MARK, self.roster.number, self.roster.epoch, line, stamp)
        secret = self._group_keys[-1] if recipient is None else self._secret_with(recipient)
        context = _context_of(topic, header)
        sealed = _cipher(secret, line).encrypt(stamp.to_bytes(NONCE_BYTES), plain, context)
        # Every member has the group key, so that alone would not tell who wrote it.
        signature = self._own.signature_of(context + sealed) if recipient is None else b""
        return header + sealed + signature

    def open(
        self, topic: str, sender: str, recipient: str | None, payload: bytes
    ) -> tuple[Header, bytes]:
        if not payload.startswith(_MARK) or len(payload) < _HEADER.size:
            raise BadPacket("not sealed")
        if sender not in self.roster.members:
            raise BadPacket("not a member")
        header = Header(*_HEADER.unpack_from(payload)[1:])
        context, sealed = _context_of(topic, payload[: _HEADER.size]), payload[_HEADER.size :]
        try:
            if recipient is None:
                sealed, signature = sealed[:-SIGNATURE_BYTES], sealed[-SIGNATURE_BYTES:]
                check_signature(
                    self.roster.members[sender].signing_key, signature, context + sealed
                )
                if header.epoch > self.roster.epoch:
                    raise BadPacket("newer key")
            secret = self._secret_with(sender) if recipient else self._group_keys[header.epoch]
            nonce = header.stamp.to_bytes(NONCE_BYTES)
            return header, _cipher(secret, header.line).decrypt(nonce, sealed, context)
        except (InvalidSignature, InvalidTag):
            raise BadPacket(ALTERED) from None

    def _go_by(self, roster: Roster, payload: bytes) -> None:
        self.roster, self.signed_roster = roster, payload
        is_member = roster.has(self._name, self._own.signing_key)
        self._group_keys = roster.group_keys_for(self._name, self._own) if is_member else []
        self._secrets: dict[str, bytes] = {}

    def _store(self, roster: Roster, payload: bytes) -> None:
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Another process with this invitation may be further on.
        stored = self.roster_in(self._file.read_bytes()) if self._file.exists() else None
        if stored is None or stored.number < roster.number:
            with replacing(self._file) as draft:
                draft.write_bytes(payload)

    def _secret_with(self, member: str) -> bytes:
        if member not in self._secrets:
            self._secrets[member] = self._own.secret_with(self.roster.members[member].agreeing_key)
        return self._secrets[member]


def _cipher(secret: bytes, line: bytes) -> ChaCha20Poly1305:
    return ChaCha20Poly1305(derived(secret, "packets", salt=line))


def _context_of(topic: str, header: bytes) -> bytes:
    return header + topic.encode() + b"\0"
