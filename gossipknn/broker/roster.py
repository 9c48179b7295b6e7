"""A secure network's folder: who may log in, and the certificates and invitations that follow."""

import secrets
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from gossipknn.broker import permissions
from gossipknn.core.addresses import DEFAULT_NETWORK, is_host_name
from gossipknn.core.settings import Settings
from gossipknn.errors import InputError
from gossipknn.transport.access import Access
from gossipknn.transport.invitation import SUFFIX, Invitation, require_tls

ROSTER_FILE = "roster.json"
# So that whoever runs the broker can reach it from behind the same router.
OWN_MACHINE = ("localhost", "127.0.0.1")


class Roster(msgspec.Struct, forbid_unknown_fields=True):
    urls: list[str]
    network: str = DEFAULT_NETWORK
    hosted: bool = False  # The broker is someone else's, with a certificate of its own.
    trusted: str | None = None  # For a hosted broker: PEM, in place of the system's authorities.
    settings: dict[str, int | str] = {}
    passwords: dict[str, str] = {}
    # Kept after one is revoked, as the invitations that are out still name it.
    operators: list[str] = []
    certified: list[str] = []  # The hostnames in the broker's certificate.

    def admits(self, login: str | None, password: str | None) -> bool:
        if not (password and (known := self.passwords.get(login or ""))):
            return False
        return secrets.compare_digest(known.encode(), password.encode())

    def invite(self, names: Iterable[str], *, as_operators: bool = False) -> None:
        """One who is a member already keeps their password."""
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
            elif name in self.operators and name not in self.passwords:
                raise InputError(f"hosts still trust {name!r} as an operator: choose another name")
            self.passwords.setdefault(name, secrets.token_hex(24))

    def revoke(self, names: Iterable[str]) -> None:
        for name in set(names):
            if self.passwords.pop(name, None) is None:
                members = ", ".join(sorted(self.passwords)) or "none"
                raise InputError(f"{name!r} is not a member: the members are {members}")

    def agree_on(self, settings: Mapping[str, object]) -> None:
        checked = Settings().changed(settings)
        self.settings |= {name: getattr(checked, name) for name in settings}


class NetworkFolder:
    """Only its owner can read what is written here, and git ignores it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.roster_file = path / ROSTER_FILE
        self.authority = path / "authority.pem"
        self.certificate, self.key = path / "broker.pem", path / "broker.key"
        self.mosquitto_passwords = path / "mosquitto.passwords"
        self.mosquitto_access_list = path / "mosquitto.acl"
        self.nats_authorization = path / "nats-authorization.conf"

    def invitation(self, name: str) -> Path:
        return self.path / "invitations" / f"{name}{SUFFIX}"

    def read(self) -> Roster:
        try:
            return msgspec.json.decode(self.roster_file.read_bytes(), type=Roster)
        except FileNotFoundError:
            raise InputError(
                f"{self.path} holds no network: make one with"
                f" `gossipknn broker {self.path} --address HOST`"
            ) from None
        except msgspec.DecodeError as error:
            raise InputError(f"{self.roster_file} is damaged ({error}): restore it") from None

    def read_or_begin(self, urls: Sequence[str]) -> Roster:
        """The roster that is here, or a new one. Either way with these URLs, if there are any."""
        if self.roster_file.exists() or not urls:
            roster = self.read()
            roster.urls = list(urls) or roster.urls
            return roster
        if self.path.exists() and any(self.path.iterdir()):
            raise InputError(f"{self.path} holds other files: give the network a new folder")
        return Roster(list(urls))

    def write(self, roster: Roster) -> None:
        """Save the roster, and bring every other file into line with it."""
        access = Access(tuple(roster.urls), roster.network)
        require_tls(access)
        if any(endpoint.username or endpoint.password for endpoint in access.endpoints):
            raise InputError("every member would get the login in that URL: leave it out")
        write_private(self.path / ".gitignore", "*\n")
        hostnames = sorted({*OWN_MACHINE, *(one.hostname for one in access.endpoints)})
        if not roster.hosted and roster.certified != hostnames:
            self._certify(hostnames)
            roster.certified = hostnames
        write_private(self.roster_file, msgspec.json.format(msgspec.json.encode(roster)).decode())
        self._write_invitations(roster)
        network, passwords = roster.network, roster.passwords
        write_private(self.mosquitto_passwords, permissions.mosquitto_passwords(passwords))
        write_private(self.mosquitto_access_list, permissions.mosquitto_access_list(network))
        write_private(self.nats_authorization, permissions.nats_authorization(network, passwords))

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

    def _write_invitations(self, roster: Roster) -> None:
        for path in self.path.glob(f"invitations/*{SUFFIX}"):
            if path.stem not in roster.passwords:
                path.unlink()
        certificate = roster.trusted if roster.hosted else self.authority.read_text()
        for name, password in roster.passwords.items():
            invitation = Invitation(
                name=name,
                urls=roster.urls,
                network=roster.network,
                password=password,
                operators=roster.operators,
                settings=roster.settings,
                certificate=certificate,
            )
            write_private(self.invitation(name), invitation.text())


def write_private(path: Path, text: str) -> None:
    """Whole or not at all, and with mode 600 from its first byte."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(text.encode())
    Path(draft.name).replace(path)
