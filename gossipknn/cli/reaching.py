"""The options that say how to reach a network."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from gossipknn.core.addresses import DEFAULT_NETWORK

if TYPE_CHECKING:
    from gossipknn.network.access import Access

Brokers = Annotated[
    list[str] | None,
    typer.Option(
        "--broker",
        metavar="URL",
        envvar="GOSSIPKNN_BROKER",
        help="The broker, such as mqtt://127.0.0.1:1883. Repeat it for a cluster.",
    ),
]
Network = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Which of the broker's networks: main unless given."),
]


def access_from(brokers: list[str] | None, network: str | None) -> "Access":
    """With no broker given, the one that `gossipknn broker` starts."""
    from gossipknn.network.access import LOCAL_BROKER, Access

    urls = [url for given in brokers or [LOCAL_BROKER] for url in given.split(",")]
    return Access(tuple(urls), network or DEFAULT_NETWORK)


def example_query(peer: str, access: "Access") -> str:
    """A command to copy."""
    network = [] if access.network == DEFAULT_NETWORK else ["--network", access.network]
    reach = ["--broker", str(access.endpoints[0]), *network]
    words = [*reach, "--", peer] if peer.startswith("-") else [peer, *reach]
    return shlex.join(["gossipknn", "recommend", *words])
