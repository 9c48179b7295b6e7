"""`gossipknn evaluate`."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gossipknn.cli import options
from gossipknn.cli.destinations import REPORT, Output, check_outputs
from gossipknn.cli.options import DEFAULTS
from gossipknn.cli.output import notice, print_json, print_table, say
from gossipknn.cli.queries import Variety
from gossipknn.cli.reading import read
from gossipknn.cli.simulate import Rounds, ScenarioFile
from gossipknn.errors import InputError
from gossipknn.simulation.scenario import Scenario, read_scenario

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
Every = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Also mark gossip after every Nth round.")
]
Hosts = Annotated[int | None, typer.Option(min=1, help="Spread the peers over this many hosts.")]
Baselines = Annotated[bool, typer.Option(help="Tune and mark the central methods too.")]
Report = Annotated[Path | None, typer.Option(help="Save a page of plots, such as quality.html.")]


def evaluate_command(
    source: options.Source,
    ks: Ks = None,
    metric: options.MetricOption = options.USUAL_METRIC,
    way: WayOption = None,
    holdout: Holdout = None,
    test: Test = None,
    users: Users = 2000,
    every: Every = None,
    rounds: Rounds = None,
    scenario_file: ScenarioFile = None,
    hosts: Hosts = None,
    variety: Variety = False,
    baselines: Baselines = True,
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
    check_outputs([Output(report, REPORT)], source, test, scenario_file)
    scenario = read_scenario(scenario_file) if scenario_file else Scenario()
    split, notices = _split(source, test, columns, way, holdout, seed)

    evaluation = evaluate(
        split,
        settings,
        wanted,
        users=users,
        seed=seed,
        scenario=replace(scenario, rounds=rounds) if rounds else scenario,
        hosts=hosts,
        every=every,
        variety=variety,
        baselines=baselines,
        on_step=notice,
    )
    for note in evaluation.notes:
        notice(note)
    evaluation = replace(evaluation, notes=notices + evaluation.notes)
    if json:
        print_json(evaluation.record())
    else:
        for headers, rows in [evaluation.table_by_round()] * bool(every) + [evaluation.table()]:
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
) -> tuple["Split", list[str]]:
    """With what was noticed in reading."""
    from gossipknn.evaluation import splits

    dataset = read(source, columns, titles=False, times=way == Way.TIME)
    ratings, notices = dataset.ratings, [*dataset.notices]
    if test:
        held_out = read(str(test), columns, titles=False)
        return splits.split_as_given(ratings, held_out.ratings), [*notices, *held_out.notices]
    share = splits.USUAL_SHARE if holdout is None else holdout
    if way == Way.TIME:
        return splits.split_by_time(ratings, share), notices
    return splits.split_at_random(ratings, share, seed), notices
