"""What it takes to reach a network: brokers, a login, and whom to trust."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from gossipknn.core.addresses import DEFAULT_NETWORK, is_topic_level
from gossipknn.errors import InputError
from gossipknn.transport.roster import Keys

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
LOOPBACK = "127.0.0.1"
LOCAL_BROKER = f"mqtt://{LOOPBACK}:1883"


class Endpoint(NamedTuple):
    scheme: str
    hostname: str
    port: int
    path: str
    username: str | None
    password: str | None

    @property
    def uses_tls(self) -> bool:
        return self.scheme in ("mqtts", "wss")

    @property
    def uses_websockets(self) -> bool:
        return self.scheme in ("ws", "wss")

    @property
    def is_loopback(self) -> bool:
        try:
            return self.hostname == "localhost" or ip_address(self.hostname).is_loopback
        except ValueError:
            return False

    def __repr__(self) -> str:
        """Without the login, so that it is fit for a log."""
        host = f"[{self.hostname}]" if ":" in self.hostname else self.hostname
        return f"{self.scheme}://{host}:{self.port}{self.path}"


def endpoint_of(url: str) -> Endpoint:
    try:
        parts = urlsplit(url if "://" in url else f"mqtt://{url}")
        if parts.hostname and parts.hostname.encode("idna") and parts.scheme in DEFAULT_PORTS:
            login = (part and unquote(part) for part in (parts.username, parts.password))
            port = parts.port or DEFAULT_PORTS[parts.scheme]
            return Endpoint(parts.scheme, parts.hostname, port, parts.path, *login)
    except ValueError:
        pass
    raise InputError(
        f"{url.rpartition('@')[2]!r} is not a broker's URL: write mqtt://HOST:PORT,"
        " or begin it with mqtts://, ws:// or wss://"
    )


@dataclass(frozen=True, slots=True)
class Access:
    urls: tuple[str, ...] = field(repr=False)  # Of one cluster's brokers. They may hold a login.
    network: str = DEFAULT_NETWORK
    # The one name that this member may send as. On an open network anyone can use any name, so
    # a host with no such name answers everyone.
    name: str | None = None
    operators: tuple[str, ...] = ()  # Who else may ask about this host's peers, if no roster says.
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    certificate: str | None = field(default=None, repr=False)  # PEM, in place of the system's.
    settings: Mapping[str, int | str] = field(default_factory=dict)  # That a node starts from.
    invitation: str | None = None  # The file that all this came from.
    keys: Keys | None = field(default=None, repr=False)
    client_certificate: str | None = field(default=None, repr=False)  # PEM, with its key.
    publishes_per_s: int | None = None  # A provider's limit. With one, payloads are small too.
    catalog: str | None = None  # The name of the club's film catalog.

    def __post_init__(self) -> None:
        if not self.endpoints:
            raise InputError("no broker is given: pass its URL, such as " + LOCAL_BROKER)
        if not is_topic_level(self.network):
            raise InputError(
                f"{self.network!r} cannot name a network: use up to 64 letters, digits, - and _"
            )

    @property
    def endpoints(self) -> list[Endpoint]:
        return [endpoint_of(url) for url in self.urls]

    @property
    def is_sealed(self) -> bool:
        return self.keys is not None

    def tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata=self.certificate)
        if self.client_certificate:
            with TemporaryDirectory() as private:  # `ssl` takes a key only from a file.
                (file := Path(private, "client.pem")).write_text(self.client_certificate)
                context.load_cert_chain(file, password="")  # Or it would ask at the terminal.
        return context

    def check_certificates(self) -> None:
        try:
            if self.certificate is not None or self.client_certificate is not None:
                self.tls_context()
        except (ValueError, TypeError, ssl.SSLError) as error:
            raise InputError(
                f"a certificate is not PEM, or lacks its unencrypted key: {error}"
            ) from None

    def lets_ask(self, sender: str) -> bool:
        """Whether a sender may see what this host's peers hold."""
        return self.name is None or sender == self.name or sender in self.operators
