"""The organizer's record of a network: its members, and the secrets behind all its keys."""

import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from gossipknn.core.addresses import DEFAULT_NETWORK, is_host_name
from gossipknn.core.settings import Settings
from gossipknn.errors import InputError
from gossipknn.transport.access import endpoint_of
from gossipknn.transport.roster import KeyPairs, Keys, Roster, new_key


class Login(NamedTuple):
    username: str
    password: str | None


class Register(msgspec.Struct, forbid_unknown_fields=True):
    urls: list[str]
    network: str = DEFAULT_NETWORK
    settings: dict[str, int | str] = {}
    catalog: str | None = None
    passwords: dict[str, str] = {}  # Every member has one.
    operators: list[str] = []
    revoked: list[str] = []
    certified: list[str] = []  # The hostnames in the broker's certificate.

    hosted: bool = False  # The broker is someone else's, and the next five are its terms.
    trusted: str | None = None  # PEM, in place of the system's authorities.
    client_certificate: str | None = None
    publishes_per_s: int | None = None
    given_logins: dict[str, Login] = {}  # In place of a member's name and password.
    next_login: Login | None = None  # The last that was given, for those invited later.

    authority: bytes = msgspec.field(default_factory=new_key)
    cover: bytes = msgspec.field(default_factory=new_key)
    member_secrets: dict[str, bytes] = {}
    group_keys: list[bytes] = msgspec.field(default_factory=lambda: [new_key()])  # By epoch.
    roster: bytes = b""  # As last signed.

    def __repr__(self) -> str:
        return f"Register({self.network!r}, members={sorted(self.passwords)})"

    def __post_init__(self) -> None:
        # Version 0.1 gave members no keys, and kept the names of revoked operators.
        for name in self.passwords.keys() - self.member_secrets.keys():
            self.member_secrets[name] = new_key()
        self.operators = [name for name in self.operators if name in self.passwords]

    @property
    def is_unsealed(self) -> bool:
        """Whether its invitations are from version 0.1. Ask before inviting anyone."""
        return bool(self.passwords) and not self.roster

    def invite(self, names: Iterable[str], *, as_operators: bool = False) -> None:
        """One who is a member already keeps their password and keys."""
        for name in names:
            if not is_host_name(name):
                raise InputError(
                    f"{name!r} cannot name a member: use up to 64 of A-Z, a-z, 0-9, - and _,"
                    " but not all or meet-N"
                )
            for other in self.passwords:
                if other != name and other.lower() == name.lower():  # One file, on macOS.
                    raise InputError(f"{other!r} is a member already: choose a name less like it")
            if as_operators:
                self.operators = sorted({*self.operators, name})
            if name not in self.passwords:
                self.passwords[name], self.member_secrets[name] = secrets.token_hex(24), new_key()
                self.revoked = [other for other in self.revoked if other != name]
                if self.next_login:
                    self.given_logins[name] = self.next_login

    def revoke(self, names: Iterable[str]) -> None:
        """Those who remain get a new group key. One who is revoked may be named again."""
        leaving = set(names) - set(self.revoked)
        if unknown := leaving - self.passwords.keys():
            members = ", ".join(sorted(self.passwords)) or "none"
            raise InputError(f"{min(unknown)!r} is not a member: the members are {members}")
        for name in leaving:
            del self.passwords[name], self.member_secrets[name]
            self.given_logins.pop(name, None)
        if leaving:
            self.operators = sorted(set(self.operators) - leaving)
            self.revoked = sorted({*self.revoked, *leaving})
            self.group_keys.append(new_key())

    def use_hosted(self, urls: Sequence[str], names: Iterable[str]) -> None:
        """A login in the URLs is the provider's, for these members and for those invited later."""
        endpoints = [endpoint_of(url) for url in urls]
        logins = {Login(one.username, one.password) for one in endpoints if one.username}
        if len(logins) > 1:
            raise InputError("the brokers of one cluster share their logins: give just one")
        if logins:
            self.next_login = logins.pop()
            self.given_logins |= dict.fromkeys(names, self.next_login)
        self.hosted = True
        self.urls = [
            str(one) if "@" in url else url for url, one in zip(urls, endpoints, strict=True)
        ]

    def agree_on(self, settings: Mapping[str, object]) -> None:
        checked = Settings().changed(settings).record()
        self.settings |= {name: checked[name] for name in settings}

    def login_of(self, name: str) -> Login:
        return self.given_logins.get(name, Login(name, self.passwords[name]))

    def keys_of(self, name: str) -> Keys:
        authority = KeyPairs(self.authority).signing_key
        return Keys(self.member_secrets[name], authority, self.cover, self.roster)

    def sign_roster(self) -> None:
        """Unless the last one still holds."""
        authority = KeyPairs(self.authority)
        members = {name: KeyPairs(secret) for name, secret in self.member_secrets.items()}
        last = Roster.opened(self.roster, authority.signing_key, self.cover)
        if last and last.lists(members, self.operators, len(self.group_keys) - 1):
            return
        # By the clock where it can, so that a folder from a backup still outdoes what is out there.
        number = max(last.number + 1 if last else 1, int(time.time()))
        roster = Roster.of(number, members, self.operators, self.group_keys)
        self.roster = roster.signed(authority, self.cover)
