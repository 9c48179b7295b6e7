"""`gossipknn evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gossipknn.cli import options
from gossipknn.cli.destinations import check_outputs
from gossipknn.cli.options import DEFAULTS
from gossipknn.cli.output import notice, print_json, print_table, say
from gossipknn.cli.reading import note_if_k_is_cut, read
from gossipknn.errors import InputError

if TYPE_CHECKING:
    from gossipknn.evaluation.splits import Split


class Way(StrEnum):
    RANDOM = "random"
    TIME = "time"


Ks = Annotated[
    list[str] | None,
    typer.Option(
        "--k",
        metavar="K[,K...]",
        help=f"Neighbors per peer: {DEFAULTS.k} unless given. Of several, validation picks one.",
    ),
]
WayOption = Annotated[
    Way | None,
    typer.Option("--split", case_sensitive=False, help="Hold out random ratings, or the latest."),
]
Holdout = Annotated[
    float | None, typer.Option(metavar="SHARE", help="The share to hold out: 0.2 unless given.")
]
Test = Annotated[
    Path | None, typer.Option(help="Test on these ratings, and train on all of RATINGS.")
]
Users = Annotated[int, typer.Option(min=1, help="Test a sample of at most this many users.")]
Report = Annotated[Path | None, typer.Option(help="Save a page of plots, such as quality.html.")]


def evaluate_command(
    source: options.Source,
    ks: Ks = None,
    metric: options.MetricOption = DEFAULTS.metric,
    way: WayOption = None,
    holdout: Holdout = None,
    test: Test = None,
    users: Users = 2000,
    seed: options.Seed = 0,
    report: Report = None,
    columns: options.Columns = None,
    changes: options.Changes = None,
    json: options.Json = False,
) -> None:
    """Measure the recommendations on held-out ratings, beside tuned central recommenders."""
    from gossipknn.evaluation.evaluate import evaluate

    settings = options.settings_from(changes, metric=metric)
    wanted = [settings.changed({"k": k}).k for listed in ks or [] for k in listed.split(",")]
    if test and (way or holdout is not None):
        raise InputError("--test gives the held-out ratings: leave out --split and --holdout")
    check_outputs([report], source, test)
    split = _split(source, test, columns, way, holdout, seed)
    note_if_k_is_cut(max(wanted, default=settings.k), len(split.train.users))

    evaluation = evaluate(split, settings, wanted, users=users, seed=seed, on_step=notice)
    for note in evaluation.notes:
        notice(note)
    if json:
        print_json(evaluation.record())
    else:
        headers, rows = evaluation.table()
        print_table([*headers[:2], *(f">{header}" for header in headers[2:])], rows)
        say(evaluation.protocol)
    if report:
        from gossipknn.evaluation.report import write_report

        write_report(report, evaluation, Path(source).name or source)
        notice(f"saved {report}")


def _split(
    source: str,
    test: Path | None,
    columns: str | None,
    way: Way | None,
    holdout: float | None,
    seed: int,
) -> "Split":
    from gossipknn.evaluation import splits

    ratings = read(source, columns, titles=False, times=way == Way.TIME).ratings
    if test:
        return splits.split_as_given(ratings, read(str(test), columns, titles=False).ratings)
    share = splits.USUAL_SHARE if holdout is None else holdout
    if way == Way.TIME:
        return splits.split_by_time(ratings, share)
    return splits.split_at_random(ratings, share, seed)
