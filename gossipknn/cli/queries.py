"""`gossipknn recommend`, `similar`, `predict` and `neighbors`: of a network, or from a file."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import asdict
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypeVar

import typer
from msgspec import structs, to_builtins

from gossipknn.cli import options, reaching
from gossipknn.cli.destinations import Output, check_outputs, table_of
from gossipknn.cli.output import notice, print_json, print_table, say
from gossipknn.cli.reading import note_if_k_is_cut, read
from gossipknn.core.settings import Settings
from gossipknn.errors import InputError
from gossipknn.recommend.answers import MAX_RECOMMENDATIONS, Recommendation, Wishes

if TYPE_CHECKING:
    from gossipknn.core.neighborhood import Neighborhood
    from gossipknn.core.ratings import Ratings
    from gossipknn.data.catalog import Catalog
    from gossipknn.recommend.asking import Audience
    from gossipknn.transport.client import Client

Answer = TypeVar("Answer")

_FROM_FILE = "From a file, with exact neighbors and no network"
Peer = Annotated[str, typer.Argument(metavar="PEER", help="A peer's name, or HOST/NAME.")]
Source = Annotated[
    str | None,
    typer.Option("--ratings", metavar="RATINGS", help="The table.", rich_help_panel=_FROM_FILE),
]
K = Annotated[int | None, typer.Option("--k", help="Neighbors.", rich_help_panel=_FROM_FILE)]
MetricOption = Annotated[
    str | None, typer.Option("--metric", metavar="MEASURE", rich_help_panel=_FROM_FILE)
]
Title = Annotated[str, typer.Argument(metavar="FILM", help="A title, or an id.")]

_WHICH, _WHOM = "Which films", "In place of PEER"
Count = Annotated[int, typer.Option("-n", min=1, max=MAX_RECOMMENDATIONS, help="How many films.")]
Offset = Annotated[int, typer.Option(min=0, help="Skip this many of the best first.")]
Genres = Annotated[
    list[str] | None,
    typer.Option(help="Only this genre, or any of several.", rich_help_panel=_WHICH),
]
MinYear = Annotated[int | None, typer.Option(help="From this year on.", rich_help_panel=_WHICH)]
MaxYear = Annotated[int | None, typer.Option(help="Up to this year.", rich_help_panel=_WHICH)]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="FILM", help="Not this one; may be repeated.", rich_help_panel=_WHICH),
]
Variety = Annotated[
    bool, typer.Option("--variety", help="Trade some accuracy for less known films.")
]
Liked = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILM", help="A visitor who liked this; may be repeated.", rich_help_panel=_WHOM
    ),
]
Disliked = Annotated[
    list[str] | None,
    typer.Option(metavar="FILM", help="And who disliked this.", rich_help_panel=_WHOM),
]
Everybody = Annotated[
    bool, typer.Option("--all", help="Everybody; it needs --out.", rich_help_panel=_WHOM)
]
Out = Annotated[
    Path | None,
    typer.Option(help="Save everybody's films: .csv or .parquet.", rich_help_panel=_WHOM),
]


class _File(NamedTuple):
    """A rating table that stands in for a network."""

    ratings: "Ratings"
    catalog: "Catalog"
    settings: Settings

    def held_by(self, peer: str) -> "Neighborhood":
        from gossipknn.recommend.offline import neighborhood_in

        note_if_k_is_cut(self.settings.k, len(self.ratings.users))
        return neighborhood_in(self.ratings, peer, self.settings)

    def audience(self) -> "Audience":
        from gossipknn.recommend.offline import audience_in

        return audience_in(self.ratings, self.settings)


def recommend(
    peer: Annotated[
        str | None, typer.Argument(metavar="[PEER]", help="A peer's name, or HOST/NAME.")
    ] = None,
    n: Count = 10,
    offset: Offset = 0,
    variety: Variety = False,
    genre: Genres = None,
    min_year: MinYear = None,
    max_year: MaxYear = None,
    exclude: Exclude = None,
    liked: Liked = None,
    disliked: Disliked = None,
    everybody: Everybody = False,
    out: Out = None,
    brokers: reaching.Brokers = None,
    network: reaching.Network = None,
    table: Source = None,
    k: K = None,
    metric: MetricOption = None,
    columns: options.Columns = None,
    changes: options.Changes = None,
    json: options.Json = False,
) -> None:
    """Films for a peer, for a visitor or for everybody, and why."""
    if [peer is not None, bool(liked or disliked), everybody].count(True) != 1:
        raise InputError("say for whom, in one way: a PEER, --liked FILM, or --all --out FILE")
    if everybody != bool(out) or (out and out.suffix.lower() not in (".csv", ".parquet")):
        raise InputError("--all goes with --out, which names a .csv or .parquet file")
    check_outputs([Output(out, table_of("recommendations", "user", "rank", "item"))], table)
    wishes = _wishes(n, offset, variety, genre, min_year, max_year, exclude)
    choices, file = structs.asdict(wishes), _file(table, columns, changes, k=k, metric=metric)
    liked, disliked = liked or [], disliked or []
    if out:
        return _save_all(out, file, brokers, network, wishes, json)

    if file:
        from gossipknn.recommend.asking import films_for, films_for_visitor

        if peer is None:
            films = films_for_visitor(
                file.audience(), file.catalog, liked, disliked, wishes, notice
            )
        else:
            films = films_for(file.held_by(peer), file.catalog, wishes, notice)
    elif peer is None:
        films = ask_network(
            brokers, network, lambda client: client.for_visitor(liked, disliked=disliked, **choices)
        )
    else:
        films = ask_network(brokers, network, lambda client: client.recommend(peer, **choices))
    return _show(films, f"to {peer or 'this visitor'}", {"peer": peer} if json else None)


def similar(
    film: Title,
    n: Count = 10,
    offset: Offset = 0,
    variety: Variety = False,
    genre: Genres = None,
    min_year: MinYear = None,
    max_year: MaxYear = None,
    exclude: Exclude = None,
    brokers: reaching.Brokers = None,
    network: reaching.Network = None,
    table: Source = None,
    columns: options.Columns = None,
    json: options.Json = False,
) -> None:
    """Films like one film: what those who like it also like."""
    wishes = _wishes(n, offset, variety, genre, min_year, max_year, exclude)
    if file := _file(table, columns, None):
        from gossipknn.recommend.asking import films_like

        films = films_like(file.audience(), file.catalog, film, wishes, notice)
    else:
        choices = structs.asdict(wishes)
        films = ask_network(brokers, network, lambda client: client.similar(film, **choices))
    _show(films, f"beside {film}", {"film": film} if json else None)


def predict(
    peer: Peer,
    film: Title,
    brokers: reaching.Brokers = None,
    network: reaching.Network = None,
    table: Source = None,
    k: K = None,
    metric: MetricOption = None,
    columns: options.Columns = None,
    changes: options.Changes = None,
    json: options.Json = False,
) -> None:
    """What a peer would make of one film."""
    if file := _file(table, columns, changes, k=k, metric=metric):
        from gossipknn.recommend.asking import predict_film

        answer = predict_film(file.held_by(peer), file.catalog, film)
    else:
        answer = ask_network(
            brokers, network, lambda client: client.predict(peer, film, by_title=True)
        )
    print_json({"peer": peer, **asdict(answer)}) if json else print_films([answer])


def neighbors(
    peer: Peer,
    n: Annotated[int | None, typer.Option("-n", min=1, help="Only the n most similar.")] = None,
    brokers: reaching.Brokers = None,
    network: reaching.Network = None,
    table: Source = None,
    k: K = None,
    metric: MetricOption = None,
    columns: options.Columns = None,
    changes: options.Changes = None,
    json: options.Json = False,
) -> None:
    """A peer's most similar peers."""
    from gossipknn.transport.questions import Neighbor

    if file := _file(table, columns, changes, titles=False, k=k, metric=metric):
        from gossipknn.recommend.asking import neighbors_in

        held = neighbors_in(file.held_by(peer))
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
        once = cache(notice)  # Every page of everybody's films has the same.
        async with Client(reaching.access_from(brokers, network), on_notice=once) as client:
            return await ask(client)

    return run(connect_and_ask())


def _wishes(
    n: int,
    offset: int,
    variety: bool,
    genres: list[str] | None,
    min_year: int | None,
    max_year: int | None,
    exclude: list[str] | None,
) -> Wishes:
    return Wishes(
        n=n,
        offset=offset,
        variety=variety,
        genre=tuple(genres or ()),
        min_year=min_year,
        max_year=max_year,
        exclude=tuple(exclude or ()),
        by_title=True,
    )


def _file(
    table: str | None,
    columns: str | None,
    changes: list[str] | None,
    *,
    titles: bool = True,
    **given: object,
) -> _File | None:
    if table is None:
        if columns or options.changes_from(changes, **given):
            raise InputError("a running peer has its own settings: they go only with --ratings")
        return None
    settings, dataset = options.settings_from(changes, **given), read(table, columns, titles=titles)
    return _File(dataset.ratings, dataset.catalog, settings)


def _show(films: list[Recommendation], whom: str, json: dict[str, str | None] | None) -> None:
    if json:
        print_json({**json, "recommendations": [asdict(film) for film in films]})
    elif films:
        print_films(films)
    else:
        say(f"Nothing to recommend {whom}: nobody in view likes a film that fits and is new.")


def _save_all(
    out: Path,
    file: _File | None,
    brokers: list[str] | None,
    network: str | None,
    wishes: Wishes,
    json: bool,
) -> None:
    from gossipknn.compute.cores import THREADS
    from gossipknn.recommend.asking import with_ids
    from gossipknn.recommend.everybody import Listed, everybodys_films, save_lists

    async def gather(client: "Client") -> list[Listed]:
        return sorted(
            [each async for each in client.recommend_all(**structs.asdict(wishes))],
            key=itemgetter(0),
        )

    lists: Iterable[Listed]
    if file:
        lists = everybodys_films(*file, with_ids(wishes, file.catalog, notice), THREADS)
    else:
        lists = ask_network(brokers, network, gather)
    users, rows = save_lists(out.expanduser(), lists, wishes.offset + 1)
    notice(f"saved {rows:,} films for {users:,} users in {out}")
    if json:
        print_json({"out": str(out), "users": users, "rows": rows})
