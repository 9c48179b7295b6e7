"""`gossipknn recommend`, `predict` and `neighbors`: of a running peer, or from a file."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from gossipknn.cli import options, reaching
from gossipknn.cli.output import print_json, print_table, say
from gossipknn.cli.reading import note_if_k_is_cut, read
from gossipknn.errors import InputError
from gossipknn.recommend.answers import Filter, Recommendation

if TYPE_CHECKING:
    from gossipknn.core.neighborhood import Neighborhood
    from gossipknn.data.catalog import Catalog
    from gossipknn.transport.client import Client

Answer = TypeVar("Answer")

_FROM_FILE = "From a file, with exact neighbors and no network"
Peer = Annotated[str, typer.Argument(metavar="PEER", help="A peer's name, or HOST/NAME.")]
Table = Annotated[
    str | None,
    typer.Option("--ratings", metavar="RATINGS", help="The table.", rich_help_panel=_FROM_FILE),
]
K = Annotated[int | None, typer.Option("--k", help="Neighbors.", rich_help_panel=_FROM_FILE)]
MetricOption = Annotated[
    str | None, typer.Option("--metric", metavar="MEASURE", rich_help_panel=_FROM_FILE)
]


def recommend(
    peer: Peer,
    n: Annotated[int, typer.Option("-n", min=1, max=1_000, help="How many films.")] = 10,
    genre: Annotated[str | None, typer.Option(help="Only this genre.")] = None,
    min_year: Annotated[int | None, typer.Option(help="Only from this year on.")] = None,
    max_year: Annotated[int | None, typer.Option(help="Only up to this year.")] = None,
    brokers: reaching.Brokers = None,
    network: reaching.Network = None,
    table: Table = None,
    k: K = None,
    metric: MetricOption = None,
    columns: options.Columns = None,
    changes: options.Changes = None,
    json: options.Json = False,
) -> None:
    """Films for a peer, and why."""
    only = Filter(genre, min_year, max_year)
    if from_file := _from_file(peer, table, columns, changes, k=k, metric=metric):
        from gossipknn.recommend import recommender

        films = recommender.recommend(*from_file, n, only)
    else:
        films = ask_network(
            brokers, network, lambda client: client.recommend(peer, n, **asdict(only))
        )
    if json:
        print_json({"peer": peer, "recommendations": [asdict(film) for film in films]})
    elif films:
        print_films(films)
    else:
        say(f"Nothing to recommend to {peer}: no peer in view likes a film that fits and is new.")


def predict(
    peer: Peer,
    film: Annotated[str, typer.Argument(metavar="FILM", help="A title, or an id.")],
    brokers: reaching.Brokers = None,
    network: reaching.Network = None,
    table: Table = None,
    k: K = None,
    metric: MetricOption = None,
    columns: options.Columns = None,
    changes: options.Changes = None,
    json: options.Json = False,
) -> None:
    """What a peer would make of one film."""
    if from_file := _from_file(peer, table, columns, changes, k=k, metric=metric):
        from gossipknn.recommend.asking import predict_film

        answer = predict_film(*from_file, film)
    else:
        answer = ask_network(brokers, network, lambda client: client.predict(peer, film))
    print_json({"peer": peer, **asdict(answer)}) if json else print_films([answer])


def neighbors(
    peer: Peer,
    n: Annotated[int | None, typer.Option("-n", min=1, help="Only the n most similar.")] = None,
    brokers: reaching.Brokers = None,
    network: reaching.Network = None,
    table: Table = None,
    k: K = None,
    metric: MetricOption = None,
    columns: options.Columns = None,
    changes: options.Changes = None,
    json: options.Json = False,
) -> None:
    """A peer's most similar peers."""
    from msgspec import to_builtins

    from gossipknn.transport.questions import Neighbor

    if from_file := _from_file(peer, table, columns, changes, k=k, metric=metric):
        from gossipknn.recommend.asking import neighbors_in

        held = neighbors_in(from_file[0])
        found = [Neighbor(name, None, similarity, shared) for name, similarity, shared in held]
    else:
        found = ask_network(brokers, network, lambda client: client.neighbors(peer))
    if json:
        print_json({"peer": peer, "neighbors": to_builtins(found[:n])})
    elif found:
        rows = [(one.name, f"{one.similarity:.4f}", one.shared, one.host or "") for one in found]
        print_table(["Neighbor", ">Similarity", ">Both rated", "" if table else "Host"], rows[:n])
    else:
        say(f"{peer} has no neighbors: no peer that it has met is at all like it.")


def print_films(films: Sequence[Recommendation]) -> None:
    has_stars = any(film.predicted is not None for film in films)
    rows = [
        (film.title, "" if film.predicted is None else f"{film.predicted:.1f}", film.reason())
        for film in films
    ]
    print_table(["Film", ">Stars" if has_stars else "", "Why"], rows)


def ask_network(
    brokers: list[str] | None, network: str | None, ask: Callable[["Client"], Awaitable[Answer]]
) -> Answer:
    from gossipknn.transport.client import Client
    from gossipknn.transport.loop import run

    async def connect_and_ask() -> Answer:
        async with Client(reaching.access_from(brokers, network)) as client:
            return await ask(client)

    return run(connect_and_ask())


def _from_file(
    peer: str, table: str | None, columns: str | None, changes: list[str] | None, **given: object
) -> tuple["Neighborhood", "Catalog"] | None:
    if table is None:
        if columns or options.changes_from(changes, **given):
            raise InputError("a running peer has its own settings: they go only with --ratings")
        return None
    from gossipknn.recommend.offline import neighborhood_in

    settings, dataset = options.settings_from(changes, **given), read(table, columns)
    note_if_k_is_cut(settings.k, len(dataset.ratings.users))
    return neighborhood_in(dataset.ratings, peer, settings), dataset.catalog
