"""An invitation: one small JSON file with all that a member needs to reach a secure network."""

import json
import ssl
from pathlib import Path

import msgspec

from gossipknn.core.addresses import DEFAULT_NETWORK, is_host_name
from gossipknn.errors import InputError
from gossipknn.transport.access import Access

SUFFIX = ".invitation"
MAX_BYTES = 1_000_000  # Room for a whole bundle of certificates.


class Invitation(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    name: str
    urls: list[str]
    network: str = DEFAULT_NETWORK
    username: str | None = None  # The name, unless a hosted broker chose another.
    password: str
    operators: list[str] = []
    settings: dict[str, int | str] = {}
    certificate: str | None = None  # Left out for a broker that the system trusts already.

    def text(self) -> str:
        return json.dumps(msgspec.to_builtins(self), indent=2) + "\n"


def is_file_name(text: str) -> bool:
    """Whether a `--broker` is meant as a file, there or not, rather than as a URL or HOST:PORT."""
    if "://" in text:
        return False
    return text.lower().endswith(SUFFIX) or Path(text).name != text or Path(text).is_file()


def read_invitation(path: str | Path, instead: tuple[str, ...] = ()) -> Access:
    """`instead` gives other URLs for the same broker, as from inside its own home network."""
    try:
        with Path(path).expanduser().open("rb") as file:
            found = msgspec.convert(json.loads(file.read(MAX_BYTES)), Invitation)
        if found.certificate is not None:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=found.certificate)
    except FileNotFoundError:
        raise InputError(f"there is no invitation at {path}: check the path") from None
    except (ValueError, TypeError, RecursionError, ssl.SSLError, msgspec.ValidationError) as error:
        raise InputError(
            f"{path} is not an invitation, or is damaged ({error}): ask for the file again"
        ) from None
    if not is_host_name(found.name):
        raise InputError(f"{path} is for {found.name!r}, which cannot name a host")
    access = Access(
        urls=instead or tuple(found.urls),
        network=found.network,
        name=found.name,
        operators=tuple(found.operators),
        username=found.username or found.name,
        password=found.password,
        certificate=found.certificate,
        settings=found.settings,
        invitation=str(path),
    )
    require_tls(access)
    return access


def require_tls(access: Access) -> None:
    for endpoint in access.endpoints:
        if not endpoint.uses_tls:
            raise InputError(f"{endpoint} would show the password to all: use mqtts:// or wss://")
