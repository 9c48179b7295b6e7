"""`gossipknn node` on one person's export, and `gossipknn leave`."""

import sys
from collections.abc import Mapping
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from gossipknn.cli import reaching
from gossipknn.cli.output import say
from gossipknn.errors import InputError

if TYPE_CHECKING:
    from gossipknn.personal.collection import Collection
    from gossipknn.transport.access import Access

_PANEL = "With one person's export"
CatalogOption = Annotated[
    str | None,
    typer.Option(
        "--catalog",
        metavar="FOLDER",
        help="The network's list of films: a MovieLens folder, or a name such as ml-latest-small.",
        rich_help_panel=_PANEL,
    ),
]
Web = Annotated[
    bool, typer.Option("--web", help="Serve your page, to this machine.", rich_help_panel=_PANEL)
]
Port = Annotated[
    int | None,
    typer.Option(
        min=0, max=65535, help="The page's port; 0 takes a free one.", rich_help_panel=_PANEL
    ),
]
Data = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER",
        help="Where the node keeps its state: in your data folder unless given.",
        rich_help_panel=_PANEL,
    ),
]
Private = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILM", help="Never share this film; may be repeated.", rich_help_panel=_PANEL
    ),
]
Yes = Annotated[
    bool,
    typer.Option("--yes", help="Share without asking, even after `leave`.", rich_help_panel=_PANEL),
]


class Wishes(NamedTuple):
    """The options that only a person's node has."""

    catalog: str | None
    web: bool
    port: int | None
    data: Path | None
    private: list[str] | None
    yes: bool

    def is_for(self, source: str) -> bool:
        """Any of them says so too: an export that is half written cannot be told by its looks."""
        from gossipknn.data.personal import is_personal_export

        is_any_given = any(wish is not None and wish is not False for wish in self)
        return is_any_given or is_personal_export(source)


def run_personal_node(
    source: str, name: str, access: "Access", chosen: Mapping[str, object], wishes: Wishes
) -> None:
    from gossipknn.personal import membership
    from gossipknn.personal.collection import Collection
    from gossipknn.personal.export import Export
    from gossipknn.personal.member import Member
    from gossipknn.personal.page.server import listening_socket, serving
    from gossipknn.personal.page.views import Views
    from gossipknn.personal.state import claim, opened_state, state_path
    from gossipknn.transport.loop import on_interrupt, run

    path = state_path(membership.host_for(name, access), wishes.data)
    with claim(path), opened_state(path) as state, ExitStack() as stack:
        membership.check_name(state, name)
        has_page = wishes.web or wishes.port is not None
        listener = stack.enter_context(listening_socket(wishes.port)) if has_page else None
        collection = Collection(state)
        export = Export(source, wishes.catalog, collection)
        settings = run(membership.settings_for(state, access, export.naming, chosen))
        export.adopt()
        collection.keep_private(wishes.private or [])
        member = Member(name, access, settings, collection, export)
        _get_consent(name, access, collection, wishes.yes)
        membership.join(state, name, access, settings)
        say(f"{name} is starting, and runs until Ctrl-C.")

        async def serve() -> None:
            async with AsyncExitStack() as page:
                with on_interrupt(member.stop):
                    await member.share()
                    if listener:
                        routes = Views(member).routes()
                        url = await page.enter_async_context(serving(routes, listener))
                        say(f"Your page: {url}")
                    await member.run()

        run(serve())
        if member.has_left:
            say(f"{name} has left the network, so the node has stopped.")


def leave(
    name: Annotated[
        str | None, typer.Option(help="Needed only if this machine has several nodes.")
    ] = None,
    brokers: reaching.Brokers = None,
    network: reaching.Network = None,
    data: Annotated[Path | None, typer.Option(metavar="FOLDER", help="As for `node`.")] = None,
) -> None:
    """Stop sharing your ratings, and have the network that you last joined forget them."""
    from gossipknn.personal import membership
    from gossipknn.transport.loop import run

    if network and not brokers:
        raise InputError("--network goes with --broker: leave out both for the one last joined")
    access = reaching.access_from(brokers, network) if brokers else None
    path = membership.member_path((access and access.name) or name, data)
    farewell = run(membership.leave(path, access))
    say(f"{farewell}\nYour own ratings are still in {path}.")


def _get_consent(name: str, access: "Access", collection: "Collection", agreed: bool) -> None:
    """Once for each network. With no terminal to ask at, starting the node is the consent."""
    from gossipknn.personal.consent import disclosure
    from gossipknn.personal.membership import membership_in

    last = collection.state.membership
    has_left = last is not None and last.has_left
    if membership_in(collection.state, access) and not has_left:
        return
    can_ask = sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()
    if has_left and not (agreed or can_ask):  # Or a service that restarts would undo `leave`.
        raise InputError(f"{name} has left with `gossipknn leave`: pass --yes to share again")
    say(
        "\n  ".join(
            [
                "This node will share your ratings.",
                *map(": ".join, disclosure(name, access, collection).items()),
            ]
        )
    )
    if can_ask and not agreed and not typer.confirm("Share them?"):
        say("Nothing was shared.")
        raise typer.Exit(1)
