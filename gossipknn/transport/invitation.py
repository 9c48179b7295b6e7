"""An invitation: one JSON file with all that a member needs to reach a sealed network."""

import json
from pathlib import Path
from typing import Annotated

import msgspec

from gossipknn.core.addresses import DEFAULT_NETWORK, is_host_name
from gossipknn.errors import InputError
from gossipknn.transport.access import Access
from gossipknn.transport.roster import Keys

SUFFIX = ".invitation"
MAX_BYTES = 32_000_000  # Room for the titles of a large catalog.
MAX_PUBLISHES_PER_S = 100_000


class Invitation(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    name: str
    urls: list[str]
    network: str = DEFAULT_NETWORK
    username: str | None = None  # The name, unless a provider chose another.
    password: str | None = None
    settings: dict[str, int | str] = {}
    publishes_per_s: Annotated[int, msgspec.Meta(ge=1, le=MAX_PUBLISHES_PER_S)] | None = None
    catalog: str | None = None
    certificate: str | None = None  # Left out for a broker that the system trusts already.
    client_certificate: str | None = None
    keys: Keys
    films: bytes | None = None  # The catalog's titles, so that joining needs no other server.

    def __repr__(self) -> str:
        return f"Invitation(name={self.name!r})"


def is_file_name(text: str) -> bool:
    """Whether a `--broker` is meant as a file, there or not, rather than as a URL or HOST:PORT."""
    if "://" in text:
        return False
    return text.lower().endswith(SUFFIX) or Path(text).name != text or Path(text).is_file()


def read_invitation(path: str | Path, instead: tuple[str, ...] = ()) -> Access:
    """`instead` gives other URLs for the same broker, as from inside its own home network."""
    found = _invitation_at(path)
    access = Access(
        urls=instead or tuple(found.urls),
        network=found.network,
        name=found.name,
        username=found.username or found.name,
        password=found.password,
        certificate=found.certificate,
        settings=found.settings,
        invitation=str(path),
        keys=found.keys,
        client_certificate=found.client_certificate,
        publishes_per_s=found.publishes_per_s,
        catalog=found.catalog,
    )
    require_tls(access)
    try:
        access.check_certificates()
        if not found.keys.belong_to(found.name):
            raise InputError(f"its keys are not {found.name}'s")
    except InputError as error:
        raise _damaged(path, error) from None
    return access


def packed_catalog(path: str | Path) -> bytes | None:
    """The titles that an invitation carries, if it does."""
    return _invitation_at(path).films


def require_tls(access: Access) -> None:
    for endpoint in access.endpoints:
        if not endpoint.uses_tls and not endpoint.is_loopback:
            raise InputError(f"{endpoint} would show the password to all: use mqtts:// or wss://")


def outdated(path: str | Path) -> InputError:
    return InputError(
        f"{path} is an invitation of gossipknn 0.1, with no keys to seal your data. Ask its"
        " organizer to upgrade, run `gossipknn invite FOLDER` and send you the new file"
    )


def _invitation_at(path: str | Path) -> Invitation:
    try:
        with Path(path).expanduser().open("rb") as file:
            fields = json.loads(file.read(MAX_BYTES))
        is_outdated = isinstance(fields, dict) and "urls" in fields and "keys" not in fields
        found = None if is_outdated else msgspec.convert(fields, Invitation)
    except FileNotFoundError:
        raise InputError(f"there is no invitation at {path}: check the path") from None
    except (ValueError, TypeError, RecursionError, msgspec.ValidationError) as error:
        raise _damaged(path, error) from None
    if found is None:
        raise outdated(path)
    if not is_host_name(found.name):
        raise InputError(f"{path} is for {found.name!r}, which cannot name a host")
    return found


def _damaged(path: str | Path, error: Exception) -> InputError:
    return InputError(f"{path} is not an invitation, or is damaged ({error}): ask for it again")
