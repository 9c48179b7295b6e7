"""The options that say how to reach a network."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from gossipknn.core.addresses import DEFAULT_NETWORK
from gossipknn.errors import InputError

if TYPE_CHECKING:
    from gossipknn.transport.access import Access

Brokers = Annotated[
    list[str] | None,
    typer.Option(
        "--broker",
        metavar="URL|FILE",
        envvar="GOSSIPKNN_BROKER",
        help="An invitation file, or a URL such as mqtt://127.0.0.1:1883: several for a cluster.",
    ),
]
Network = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Which of the broker's networks: main unless given."),
]


def access_from(brokers: list[str] | None, network: str | None) -> "Access":
    """With no broker given, the one that `gossipknn broker` starts."""
    from gossipknn.transport.access import LOCAL_BROKER, Access
    from gossipknn.transport.invitation import is_file_name, read_invitation

    given = brokers or [LOCAL_BROKER]
    files = [text for text in given if is_file_name(text)]
    urls = tuple(url.strip() for text in given if text not in files for url in text.split(","))
    if not files:
        return Access(urls, network or DEFAULT_NETWORK)
    if len(files) > 1:
        raise InputError(f"--broker takes one invitation, not {' and '.join(files)}")
    access = read_invitation(files[0], instead=urls)
    if network not in (None, access.network):
        raise InputError(f"{files[0]} is for the network {access.network!r}: leave out --network")
    return access


def example_query(peer: str, access: "Access") -> str:
    """A command to copy."""
    reach = ["--broker", access.invitation or str(access.endpoints[0])]
    if access.network != DEFAULT_NETWORK and not access.invitation:
        reach += ["--network", access.network]
    words = [*reach, "--", peer] if peer.startswith("-") else [peer, *reach]
    return shlex.join(["gossipknn", "recommend", *words])
