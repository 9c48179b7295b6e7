"""A person's commands: `gossipknn join`, `gossipknn node` on an export, and `gossipknn leave`."""

import sys
import webbrowser
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from socket import socket
from threading import Thread
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from gossipknn.cli import logs, reaching
from gossipknn.cli.output import notice, say
from gossipknn.errors import InputError

if TYPE_CHECKING:
    from gossipknn.core.settings import Settings
    from gossipknn.personal.collection import Collection
    from gossipknn.personal.person import Person
    from gossipknn.transport.access import Access

_option = partial(typer.Option, rich_help_panel="For one person")
CatalogOption = Annotated[
    str | None,
    _option(
        "--catalog",
        metavar="FOLDER",
        help="The network's list of films: a MovieLens folder, or a name such as ml-latest-small.",
    ),
]
Web = Annotated[bool, _option("--web", help="Serve your page, to this machine.")]
Port = Annotated[int | None, _option(min=0, max=65535, help="The page's port; 0 takes a free one.")]
Data = Annotated[
    Path | None,
    _option(metavar="FOLDER", help="Where your state is kept: in your data folder unless given."),
]
Private = Annotated[
    list[str] | None, _option(metavar="FILM", help="Never share this film; may be repeated.")
]
Yes = Annotated[bool, _option("--yes", help="Share without asking, even after `leave`.")]
Variety = Annotated[
    bool | None,
    _option("--variety/--no-variety", help="More lesser-known films on your page. It is kept."),
]
UsesBackground = Annotated[
    bool | None,
    _option(
        "--background/--no-background",
        help="Recommend from the catalog's public ratings too, as at first. It is kept.",
    ),
]


class PersonalOptions(NamedTuple):
    """The options that only a person's node has."""

    catalog: str | None
    web: bool
    port: int | None
    data: Path | None
    private: list[str] | None
    yes: bool
    variety: bool | None = None
    background: bool | None = None

    def is_for(self, source: str) -> bool:
        """Any of them says so too: an export that is half written cannot be told by its looks."""
        from gossipknn.data.personal import is_personal_export

        is_any_given = self != PersonalOptions(None, False, None, None, None, False)
        return is_any_given or is_personal_export(source)


def join(
    invitation: Annotated[
        Path, typer.Argument(metavar="FILE.invitation", help="From your club's organizer.")
    ],
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
    port: Port = None,
    data: Data = None,
    catalog: CatalogOption = None,
    variety: Variety = None,
    background: UsesBackground = None,
) -> None:
    """Open your film club's page, the first time and after. Nothing is shared until you agree."""
    from gossipknn.personal.catalog import catalog_for
    from gossipknn.personal.consent import has_agreed
    from gossipknn.personal.export import ExportReader, last_export
    from gossipknn.personal.page.server import listening_socket
    from gossipknn.personal.person import Person
    from gossipknn.transport.invitation import read_invitation
    from gossipknn.transport.loop import run

    access = read_invitation(invitation)
    if url := _running_page(access, data):
        say(f"gossipknn is running already. Your page: {url}")
        if browser:
            webbrowser.open(url)
        return
    with logs.logged(logs.Format.TEXT, logs.Level.ERROR), _collection_of(None, access, data) as own:
        last = own.state.membership
        name = last.name if last and not last.has_left else str(access.name)
        films, source = catalog_for(access, catalog)
        export = ExportReader(last_export(own.state), films, own)
        export.adopt()
        person = Person(name, access, own, export, source)
        person.prefer(variety=variety, background=background)
        with listening_socket(port) as listener:
            settings = run(person.settings()) if has_agreed(own.state, access) else None
            _serve(person, settings, listener, browser)


def run_personal_node(
    source: str, name: str, access: "Access", chosen: Mapping[str, object], wishes: PersonalOptions
) -> None:
    from gossipknn.personal.catalog import catalog_for
    from gossipknn.personal.consent import inherit_marks
    from gossipknn.personal.export import ExportReader
    from gossipknn.personal.page.server import listening_socket
    from gossipknn.personal.person import Person
    from gossipknn.transport.loop import run

    has_page = wishes.web or wishes.port is not None
    with (
        _collection_of(name, access, wishes.data) as own,
        listening_socket(wishes.port) if has_page else nullcontext() as listener,
    ):
        films, catalog_source = catalog_for(access, wishes.catalog)
        export = ExportReader(source, films, own)
        person = Person(name, access, own, export, catalog_source, chosen, takes_drops=False)
        settings = run(person.settings())
        inherit_marks(own.state, Path(source).expanduser())
        export.adopt()
        own.keep_private(wishes.private or [])
        person.prefer(variety=wishes.variety, background=wishes.background)
        has_yes = _get_consent(person, wishes.yes, has_page)
        _serve(person, settings if has_yes else None, listener)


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
    say(f"{run(membership.leave(path, access))}\nYour own ratings are still in {path}.")


@contextmanager
def _collection_of(
    name: str | None, access: "Access", folder: Path | None
) -> Iterator["Collection"]:
    """With no name, of whoever last used the invitation."""
    from gossipknn.personal.collection import Collection
    from gossipknn.personal.consent import state_path_for
    from gossipknn.personal.membership import check_name
    from gossipknn.personal.state import claim, opened_state

    path = state_path_for(name or str(access.name), access, folder)
    with claim(path), opened_state(path) as state:
        if name:
            check_name(state, name)
        with suppress(OSError):
            state.page_url = None  # Until this process serves one.
        yield Collection(state)


def _running_page(access: "Access", folder: Path | None) -> str | None:
    """Its address, if this person is in this club in another window."""
    from gossipknn.personal.consent import has_agreed
    from gossipknn.personal.state import AlreadyRunning, claim, opened_state, state_path

    try:
        with claim(path := state_path(str(access.name), folder)):
            return None
    except AlreadyRunning:
        with opened_state(path) as state:
            return state.page_url if has_agreed(state, access) or not state.membership else None


def _get_consent(person: "Person", said_yes: bool, has_page: bool) -> bool:
    """False if it is left to the page to ask."""
    from gossipknn.personal.consent import disclosure, has_agreed

    if has_agreed(person.collection.state, person.access):
        return True
    terms = disclosure(person.name, person.access, person.collection)
    text = "\n  ".join(["This node will share your ratings.", *map(": ".join, terms.items())])
    if said_yes:
        say(text)
        return True
    if sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty():
        notice(text)  # Beside the question, even if the output is piped.
        if typer.confirm("Share them?", err=True):
            return True
        notice("Nothing was shared.")
        raise typer.Exit(1)
    if has_page:
        return False
    say(text)
    raise InputError(
        "nothing was shared, as there is no terminal to ask you at: pass --yes to agree, or --web"
        " to decide on your page"
    )


def _serve(
    person: "Person",
    settings: "Settings | None",
    listener: socket | None,
    opens_browser: bool = False,
) -> None:
    """It shares at once only if it is given settings, which follow a yes."""
    from gossipknn.personal.page.server import serving
    from gossipknn.transport.loop import on_interrupt, run

    async def serve() -> None:
        async with AsyncExitStack() as stack:
            stack.enter_context(on_interrupt(person.stop))
            if settings:
                await person.agree(settings)
            if listener:
                url = await stack.enter_async_context(serving(person, listener))
                say(
                    f"Your page: {url}"
                    + ("" if settings else "\nNothing is shared until you agree.")
                )
                if opens_browser:  # In a thread, as some browsers never return.
                    Thread(target=webbrowser.open, args=[url], daemon=True).start()
            await person.run()

    say(f"{person.name} is starting, and runs until Ctrl-C.")
    run(serve())
    if person.standing == "left":
        say(f"{person.name} has left the network, and shares nothing.")
