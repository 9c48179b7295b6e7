"""`gossipknn apply`."""

from pathlib import Path
from typing import Annotated

import typer

from gossipknn.cli import options
from gossipknn.cli.output import notice, print_json, say

New = Annotated[str, typer.Argument(metavar="NEW", help="The new table: a file, folder or zip.")]
To = Annotated[Path, typer.Option(metavar="FILE", help="The table that the running nodes read.")]
AllowShrink = Annotated[
    bool, typer.Option("--allow-shrink", help="It may lack over a tenth of the users or ratings.")
]


def apply(
    new: New,
    to: To,
    allow_shrink: AllowShrink = False,
    columns: options.Columns = None,
    json: options.Json = False,
) -> None:
    """Check a new rating table, and swap it in while the nodes go on answering."""
    from gossipknn.node.table import applying as table

    changes, notices = table.apply(new, to, columns, allow_shrink=allow_shrink)
    for text in notices:
        notice(text)
    if json:
        print_json({what: len(users) for what, users in changes._asdict().items()})
    else:
        say(f"Replaced {to} ({changes}). Nodes that read it take it up within seconds.")
