"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from gossipknn.core.settings import METRICS, Settings, loaded
from gossipknn.errors import InputError

DEFAULTS = Settings()
USUAL_METRIC = str(DEFAULTS.metric)

Source = Annotated[
    str,
    typer.Argument(
        metavar="RATINGS", help="A file, a folder, a zip, or a data set's name such as ml-1m."
    ),
]
Columns = Annotated[
    str | None,
    typer.Option(
        metavar="USER,ITEM[,RATING[,TIME]]",
        help="The table's columns, by header or by number from 1, if their names do not tell. Add,"
        " or give alone: values=stars|counts, unrated=NUMBER|none, and rows=users|items for grids.",
    ),
]
K = Annotated[int, typer.Option("--k", help="Neighbors per peer.")]
MetricOption = Annotated[
    str, typer.Option("--metric", metavar="MEASURE", help=f"{', '.join(METRICS)}, or FILE.py:NAME.")
]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Any other setting; may be repeated."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Decides every random draw.")]
Out = Annotated[Path | None, typer.Option(help="Save the graph: .csv, .parquet, .npz or .graphml.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def settings_from(changes: list[str] | None, **options: object) -> Settings:
    """The settings that a command's own options and its `--set` options describe."""
    return DEFAULTS.changed(changes_from(changes, **options))


def changes_from(changes: list[str] | None, **options: object) -> dict[str, object]:
    """The settings that the user chose, by name. An option that is None was not given."""
    options = {name: value for name, value in options.items() if value is not None}
    usual = DEFAULTS.record()
    given = {name: str(value) for name, value in options.items() if value != usual.get(name)}
    for change in changes or []:
        name, equals, value = map(str.strip, change.partition("="))
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, such as visitors=100, not {change!r}")
        if given.setdefault(name, value) != value:
            raise InputError(f"{name} is given as both {given[name]} and {value}: keep one")
        options[name] = value
    return {name: loaded(name, value) for name, value in options.items()}
