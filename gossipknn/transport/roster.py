"""The roster: who belongs to a sealed network, with their keys, as its authority has signed it."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import msgspec
from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.keywrap import aes_key_unwrap, aes_key_wrap

KEY_BYTES, SIGNATURE_BYTES, NONCE_BYTES = 32, 64, 12

_MARK = b"R"


def new_key() -> bytes:
    return secrets.token_bytes(KEY_BYTES)


def derived(secret: bytes, purpose: str, salt: bytes = b"") -> bytes:
    return HKDF(SHA256(), KEY_BYTES, salt, f"gossipknn {purpose}".encode()).derive(secret)


class KeyPairs:
    """A member's or the authority's, which follow from one secret."""

    def __init__(self, secret: bytes) -> None:
        self._signing = Ed25519PrivateKey.from_private_bytes(derived(secret, "signing"))
        self._agreeing = X25519PrivateKey.from_private_bytes(derived(secret, "agreeing"))
        self.signing_key = self._signing.public_key().public_bytes_raw()
        self.agreeing_key = self._agreeing.public_key().public_bytes_raw()

    def signature_of(self, text: bytes) -> bytes:
        return self._signing.sign(text)

    def secret_with(self, agreeing_key: bytes) -> bytes:
        """What only these two can work out."""
        return self._agreeing.exchange(X25519PublicKey.from_public_bytes(agreeing_key))


def check_signature(signing_key: bytes, signature: bytes, text: bytes) -> None:
    Ed25519PublicKey.from_public_bytes(signing_key).verify(signature, text)


class Card(msgspec.Struct, array_like=True):
    signing_key: bytes
    agreeing_key: bytes
    group_key: bytes  # The newest, wrapped for this member alone.


class Roster(msgspec.Struct):
    number: int  # A later roster has a higher one.
    epoch: int  # Each revocation begins one, with a new group key.
    members: dict[str, Card]
    operators: list[str]
    wrapping_key: bytes  # Public, and made for this roster alone.
    group_keys: bytes  # One for each epoch so far, wrapped in the newest.

    @classmethod
    def of(
        cls,
        number: int,
        members: Mapping[str, KeyPairs],
        operators: Iterable[str],
        group_keys: Sequence[bytes],
    ) -> Self:
        wrapping, cards = KeyPairs(new_key()), {}
        for name, keys in members.items():
            wrapper = derived(wrapping.secret_with(keys.agreeing_key), "wrapping")
            wrapped = aes_key_wrap(wrapper, group_keys[-1])
            cards[name] = Card(keys.signing_key, keys.agreeing_key, wrapped)
        every_key = aes_key_wrap(derived(group_keys[-1], "epochs"), b"".join(group_keys))
        epoch = len(group_keys) - 1
        return cls(number, epoch, cards, sorted(operators), wrapping.agreeing_key, every_key)

    @classmethod
    def opened(cls, payload: bytes, authority: bytes, cover: bytes) -> Self | None:
        """None unless it is this authority's, and whole."""
        nonce, covered = payload[1 : 1 + NONCE_BYTES], payload[1 + NONCE_BYTES :]
        try:
            signed = ChaCha20Poly1305(cover).decrypt(nonce, covered, payload[:1])
            check_signature(authority, signed[:SIGNATURE_BYTES], signed[SIGNATURE_BYTES:])
        except (InvalidTag, InvalidSignature, ValueError):
            return None
        return msgspec.msgpack.decode(signed[SIGNATURE_BYTES:], type=cls)

    def signed(self, authority: KeyPairs, cover: bytes) -> bytes:
        text, nonce = msgspec.msgpack.encode(self), secrets.token_bytes(NONCE_BYTES)
        signed = authority.signature_of(text) + text
        return _MARK + nonce + ChaCha20Poly1305(cover).encrypt(nonce, signed, _MARK)

    def has(self, name: str, signing_key: bytes) -> bool:
        """One who was revoked and invited again is another member, with other keys."""
        return name in self.members and self.members[name].signing_key == signing_key

    def lists(self, members: Mapping[str, KeyPairs], operators: Iterable[str], epoch: int) -> bool:
        """Whether it says just this."""
        return (
            (self.epoch, self.operators) == (epoch, sorted(operators))
            and len(self.members) == len(members)
            and all(self.has(name, keys.signing_key) for name, keys in members.items())
        )

    def group_keys_for(self, name: str, keys: KeyPairs) -> list[bytes]:
        """By epoch."""
        wrapper = derived(keys.secret_with(self.wrapping_key), "wrapping")
        newest = aes_key_unwrap(wrapper, self.members[name].group_key)
        joined = aes_key_unwrap(derived(newest, "epochs"), self.group_keys)
        return [joined[start : start + KEY_BYTES] for start in range(0, len(joined), KEY_BYTES)]


@dataclass(frozen=True, slots=True, repr=False)
class Keys:
    """What an invitation gives a member of a sealed network."""

    secret: bytes  # The member's own key pairs follow from it.
    authority: bytes  # The public key that signs the roster.
    cover: bytes  # Hides the roster from all who were never invited.
    roster: bytes  # As it was on the day of the invitation.

    def roster_in(self, payload: bytes) -> Roster | None:
        return Roster.opened(payload, self.authority, self.cover)

    def belong_to(self, name: str) -> bool:
        roster = self.roster_in(self.roster)
        return roster is not None and roster.has(name, KeyPairs(self.secret).signing_key)
