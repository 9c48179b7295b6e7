"""`gossipknn simulate`."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gossipknn.cli import options
from gossipknn.cli.destinations import REPORT, RESULTS, Output, check_outputs
from gossipknn.cli.options import DEFAULTS
from gossipknn.cli.output import notice, print_json, print_table, say
from gossipknn.cli.progress import live_progress, print_summary, results_of
from gossipknn.cli.reading import read
from gossipknn.core.settings import Settings
from gossipknn.disk import replacing
from gossipknn.errors import InputError
from gossipknn.simulation.scenario import MAX_ROUNDS, Event, Fault, Scenario, read_scenario

if TYPE_CHECKING:
    from gossipknn.simulation.experiment import Experiment

CHURN_ROUNDS = 100  # Under churn a network never settles, so something else must end the run.
FAIL_AT = 30  # Most networks have settled by then.
MAX_SEEDS = 1_000
SAMPLING_HOSTS = 50  # With more, their samples would be most of the run, and change no list.
COLUMNS_AT_ONCE = 3  # Of results, to fit a terminal.

Ks = Annotated[
    list[int] | None, typer.Option("--k", help=f"Neighbors per peer: {DEFAULTS.k} unless given.")
]
Metrics = Annotated[
    list[str] | None,
    typer.Option("--metric", metavar="MEASURE", help=f"{DEFAULTS.metric} unless given."),
]
Protocols = Annotated[
    list[str] | None,
    typer.Option(
        "--protocol", metavar="PROTOCOL", help="ask (the default), greedy or FILE.py:NAME."
    ),
]
Rounds = Annotated[
    int | None,
    typer.Option(min=1, max=MAX_ROUNDS, help="Run exactly this many rounds, not until settled."),
]
Hosts = Annotated[
    list[int] | None,
    typer.Option(min=1, help="Spread the peers over hosts, and count bytes between."),
]
Seeds = Annotated[
    int, typer.Option(min=1, max=MAX_SEEDS, help="Run on this many seeds, from --seed up.")
]
ScenarioFile = Annotated[Path | None, typer.Option("--scenario", help="A TOML file of faults.")]
ScenarioFiles = Annotated[
    list[Path] | None, typer.Option("--scenario", help="A TOML file of faults.")
]
Churn = Annotated[
    list[float] | None,
    typer.Option(metavar="RATE", help="The share of the peers replaced in each round."),
]
Fail = Annotated[
    list[float] | None, typer.Option(metavar="SHARE", help="The share that crashes at once.")
]
FailAt = Annotated[
    int | None,
    typer.Option(metavar="ROUND", min=1, help=f"When --fail strikes: {FAIL_AT} unless given."),
]
Csv = Annotated[Path | None, typer.Option(help="Save a row of results for each run.")]
Report = Annotated[Path | None, typer.Option(help="Save a page of plots, such as run.html.")]


def simulate_command(
    source: options.Source,
    ks: Ks = None,
    metrics: Metrics = None,
    protocols: Protocols = None,
    rounds: Rounds = None,
    hosts: Hosts = None,
    seed: options.Seed = 0,
    seeds: Seeds = 1,
    scenario_files: ScenarioFiles = None,
    churn: Churn = None,
    fail: Fail = None,
    fail_at: FailAt = None,
    out: options.Out = None,
    csv: Csv = None,
    report: Report = None,
    columns: options.Columns = None,
    changes: options.Changes = None,
    json: options.Json = False,
) -> None:
    """Gossip in memory, in simulated time, and measure recall against the exact graph.

    Repeat --k, --metric, --protocol, --set, --hosts, --scenario, --churn or --fail to compare every
    combination.
    """
    from gossipknn.graph.graph import check_destination
    from gossipknn.simulation.sweep import experiment_on, plans_for

    if fail_at and not fail:
        raise InputError("--fail-at needs --fail, the share of the peers that crashes")
    if max(hosts or [1]) > SAMPLING_HOSTS and "sample_ratings" not in " ".join(changes or []):
        changes = [*(changes or []), "sample_ratings=0"]
        notice("so many hosts draw no samples to recommend from, unless you --set sample_ratings")
    files = scenario_files or []
    faults = product([*map(read_scenario, files)] or [Scenario()], churn or [0], fail or [0])
    plans = plans_for(
        _settings(changes, protocol=protocols, k=ks, metric=metrics),
        hosts or [None],
        [_scenario(*each, fail_at or FAIL_AT, rounds) for each in faults],
        [(seed + offset) % 2**32 for offset in range(seeds)],
    )
    if out:
        check_destination(out)
    check_outputs([out, Output(csv, RESULTS), Output(report, REPORT)], source, *files)
    dataset = read(source, columns, titles=False)

    experiment = experiment_on(dataset, plans, live_progress)
    for caveat in experiment.caveats:
        if caveat not in dataset.notices:  # Those were shown as it was read.
            notice(caveat)
    _print(experiment, json)
    if out:
        experiment.graph.save(out)
    if csv:
        with replacing(csv.expanduser()) as draft:
            experiment.frame().write_csv(draft)
    if report:
        from gossipknn.simulation.report import write_report

        write_report(report, experiment, Path(source).name or source)
    for path in filter(None, [out, csv, report]):
        notice(f"saved {path}")


def _settings(changes: list[str] | None, **given: list[int] | list[str] | None) -> list[Settings]:
    """For every combination of the values that were given."""
    from gossipknn.simulation.sweep import combinations

    choices: dict[str, list[object]] = {name: [*each] for name, each in given.items() if each}
    for change in changes or []:
        for name, value in options.changes_from([change]).items():
            choices.setdefault(name, []).append(value)
    return [options.settings_from(None, **each) for each in combinations(choices)]


def _scenario(
    scenario: Scenario, churn: float, fail: float, fail_at: int, rounds: int | None
) -> Scenario:
    rounds, events = rounds or scenario.rounds, list(scenario.events)
    if fail:
        events.append(Event(Fault.CRASH, fail, at=fail_at))
    if churn:
        rounds = rounds or CHURN_ROUNDS + max((event.at for event in events), default=0)
        events.append(Event(Fault.CHURN, churn, rounds=rounds))
    return replace(scenario, rounds=rounds, events=events)


def _print(experiment: "Experiment", json: bool) -> None:
    rounds, sampled = experiment.first.trials[0].rounds, experiment.sampled
    if json:
        peers = len(experiment.dataset.ratings.users)
        print_json(results_of(rounds, peers, sampled=sampled) | experiment.record())
    elif experiment.run_count == 1:
        print_summary(rounds, sampled=sampled)
    else:
        labels, rows = [f">{label}" for label in experiment.variants], experiment.comparison()
        for at in range(0, len(labels), COLUMNS_AT_ONCE):
            some = slice(at, at + COLUMNS_AT_ONCE)
            print_table(["", *labels[some]], [[words, *cells[some]] for words, *cells in rows])
            say("")
        say(experiment.method)
