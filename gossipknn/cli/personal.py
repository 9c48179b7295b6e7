"""`gossipknn node` on one person's export."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from gossipknn.errors import InputError

if TYPE_CHECKING:
    from gossipknn.network.access import Access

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
    bool, typer.Option("--yes", help="Agree to share without being asked.", rich_help_panel=_PANEL)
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

        return any(wish is not None and wish is not False for wish in self) or is_personal_export(
            source
        )


def run_personal_node(
    export: str, name: str, access: "Access", chosen: Mapping[str, object], wishes: Wishes
) -> None:
    raise InputError("a node cannot run on one person's export yet")
