"""A network's folder, which is its organizer's, and the part of it that a broker needs."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from gossipknn.broker import permissions
from gossipknn.broker.permissions import Logins
from gossipknn.broker.register import Register
from gossipknn.disk import write_private
from gossipknn.errors import InputError, NetworkError
from gossipknn.transport.access import Access
from gossipknn.transport.connection import Connection
from gossipknn.transport.invitation import SUFFIX, Invitation, read_invitation, require_tls

Kept = TypeVar("Kept")

# So that whoever runs the broker can reach it from behind the same router.
OWN_MACHINE = ("localhost", "127.0.0.1")
ANNOUNCE_WAIT_S = 20.0


class BrokerFolder:
    """With no member's key, and no password."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.certificate, self.key = path / "broker.pem", path / "broker.key"
        self.logins_file = path / "logins.json"
        self.retained = path / "retained.sqlite"

    def read(self) -> Logins:
        return _read(self.logins_file, Logins)


class NetworkFolder:
    """Only its owner can read what is written here, and git ignores it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.register_file = path / "roster.json"
        self.for_broker = BrokerFolder(path / "for-broker")
        self.films = path / "catalog.zip"
        self.authority = path / "authority.pem"
        self.certificate, self.key = path / "broker.pem", path / "broker.key"
        self.mosquitto_passwords = path / "mosquitto.passwords"
        self.mosquitto_access_list = path / "mosquitto.acl"
        self.nats_authorization = path / "nats-authorization.conf"

    def invitation(self, name: str) -> Path:
        return self.path / "invitations" / f"{name}{SUFFIX}"

    def read(self) -> Register:
        if self.register_file.exists():
            return _read(self.register_file, Register)
        if BrokerFolder(self.path).logins_file.exists():
            raise InputError(f"{self.path} is only the broker's part: use the organizer's folder")
        raise InputError(
            f"{self.path} holds no network: make one with"
            f" `gossipknn broker {self.path} --address HOST`"
        )

    def read_or_begin(self, urls: Sequence[str]) -> Register:
        """The register that is here, or a new one. Either way with these URLs, if there are any."""
        if self.register_file.exists() or not urls:
            register = self.read()
            register.urls = list(urls) or register.urls
            return register
        if self.path.exists() and any(self.path.iterdir()):
            raise InputError(f"{self.path} holds other files: give the network a new folder")
        return Register(list(urls))

    def write(self, register: Register, films: bytes | None = None) -> None:
        """Save the register and any packed catalog, and bring every other file into line."""
        access = Access(
            tuple(register.urls),
            register.network,
            certificate=register.trusted,
            client_certificate=register.client_certificate,
        )
        require_tls(access)
        access.check_certificates()
        if any(endpoint.username or endpoint.password for endpoint in access.endpoints):
            raise InputError("every member would get the login in that URL: leave it out")
        write_private(self.path / ".gitignore", "*\n")
        hostnames = sorted({*OWN_MACHINE, *(one.hostname for one in access.endpoints)})
        if not register.hosted and register.certified != hostnames:
            self._certify(hostnames)
            register.certified = hostnames
        register.sign_roster()
        write_private(self.register_file, _json_of(register))
        if films:
            write_private(self.films, films)
        self._write_invitations(register)
        network, passwords = register.network, register.passwords
        write_private(self.mosquitto_passwords, permissions.mosquitto_passwords(passwords))
        write_private(self.mosquitto_access_list, permissions.mosquitto_access_list(network))
        write_private(self.nats_authorization, permissions.nats_authorization(network, passwords))
        if not register.hosted:
            self._write_for_broker(register)

    async def announce(self) -> None:
        """Have the broker retain the roster, by connecting as a member. Raises NetworkError."""
        if not (members := self.read().passwords):
            return
        access = read_invitation(self.invitation(name := min(members)))
        async with Connection(access, name, lambda _: None) as connection:
            try:
                await asyncio.wait_for(connection.roster_confirmed(), ANNOUNCE_WAIT_S)
            except TimeoutError:
                raise NetworkError("the broker does not retain the list of members") from None

    def _certify(self, hostnames: list[str]) -> None:
        from gossipknn.broker.certificates import Credential, broker_credential, new_authority

        authority_key = self.authority.with_suffix(".key")
        if self.authority.exists():
            authority = Credential(self.authority.read_text(), authority_key.read_text())
        else:
            authority = new_authority()
        paths = authority_key, self.authority, self.key, self.certificate
        broker = broker_credential(authority, hostnames)
        texts = authority.key, authority.certificate, broker.key, broker.certificate
        for path, text in zip(paths, texts, strict=True):
            write_private(path, text)

    def _write_invitations(self, register: Register) -> None:
        for path in self.path.glob(f"invitations/*{SUFFIX}"):
            if path.stem not in register.passwords:
                path.unlink()
        certificate = register.trusted if register.hosted else self.authority.read_text()
        films = self.films.read_bytes() if self.films.exists() else None
        for name in register.passwords:
            username, password = register.login_of(name)
            invitation = Invitation(
                name=name,
                urls=register.urls,
                network=register.network,
                username=username,
                password=password,
                settings=register.settings,
                publishes_per_s=register.publishes_per_s,
                catalog=register.catalog,
                certificate=certificate,
                client_certificate=register.client_certificate,
                keys=register.keys_of(name),
                films=films,
            )
            write_private(self.invitation(name), _json_of(invitation))

    def _write_for_broker(self, register: Register) -> None:
        part = self.for_broker
        write_private(part.path / ".gitignore", "*\n")
        write_private(part.certificate, self.certificate.read_bytes())
        write_private(part.key, self.key.read_bytes())
        digests = {name: permissions.digest_of(one) for name, one in register.passwords.items()}
        logins = Logins(register.urls[0], register.network, digests, register.roster)
        write_private(part.logins_file, _json_of(logins))


def _json_of(value: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def _read(path: Path, kind: type[Kept]) -> Kept:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged ({error}): restore it") from None
