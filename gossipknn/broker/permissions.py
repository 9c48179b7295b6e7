"""Logins and the access list: a login sends only as itself, and reads only what is meant for it.

Sealing does not need them. They keep outsiders from flooding a network or clearing its notes. The
rule is stated once, and rendered for each kind of broker.
"""

import base64
import hashlib
import json
import secrets
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from gossipknn.core.addresses import EVERYONE
from gossipknn.transport.topics import Topics

_MOSQUITTO_HASH_ROUNDS = 101  # Its own default. The passwords are too random to guess.


class Logins(msgspec.Struct, forbid_unknown_fields=True):
    """All that the embedded broker knows of a network."""

    url: str
    network: str
    digests: dict[str, bytes]  # Of each login's password.
    roster: bytes = b""  # For it to retain. It cannot read it.

    def admits(self, login: str | None, password: bytes | None) -> bool:
        known = self.digests.get(login or "", b"")
        return secrets.compare_digest(known, digest_of(password or b""))


def digest_of(password: str | bytes) -> bytes:
    return hashlib.sha256(password.encode() if isinstance(password, str) else password).digest()


class Permissions(NamedTuple):
    """MQTT topic filters."""

    send: list[str]
    read: list[str]


def permissions_of(network: str, login: str) -> Permissions:
    topics = Topics(network)
    sent = [topics.of(login, "+", conversation) for conversation in ("", "+")]
    read = [topics.of("+", to, more) for to in (login, EVERYONE) for more in ("", "+")]
    return Permissions(
        send=[*sent, f"{topics.note(login)}/+", f"{topics.roster}/+"],
        read=[*read, f"{topics.note('+')}/+", f"{topics.roster}/+"],
    )


def mosquitto_access_list(network: str) -> str:
    send, read = permissions_of(network, "%u")  # Mosquitto puts each client's login there.
    lines = [f"pattern write {one}" for one in send] + [f"pattern read {one}" for one in read]
    return "\n".join(lines) + "\n"


def mosquitto_passwords(passwords: Mapping[str, str]) -> str:
    """As `mosquitto_passwd` writes them, but the same each time: a rerun then changes nothing."""
    lines = []
    for login, password in sorted(passwords.items()):
        salt = hashlib.sha256(f"{login}:{password}".encode()).digest()[:12]
        digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _MOSQUITTO_HASH_ROUNDS)
        encoded = "$".join(base64.b64encode(part).decode() for part in (salt, digest))
        lines.append(f"{login}:$7${_MOSQUITTO_HASH_ROUNDS}${encoded}\n")
    return "".join(lines)


def nats_authorization(network: str, passwords: Mapping[str, str]) -> str:
    def allowing(filters: list[str]) -> dict[str, list[str]]:
        return {"allow": [one.replace("/", ".").replace("+", "*") for one in filters]}

    def user(login: str, password: str) -> dict[str, object]:
        send, read = permissions_of(network, login)
        return {
            "user": login,
            "password": password,
            "allowed_connection_types": ["MQTT"],
            "permissions": {"publish": allowing(send), "subscribe": allowing(read)},
        }

    # With no users at all, NATS would let anyone in.
    logins = sorted(passwords.items()) or [(EVERYONE, secrets.token_hex())]
    users = [user(*login) for login in logins]
    return f"authorization: {json.dumps({'users': users}, indent=2)}\n"
