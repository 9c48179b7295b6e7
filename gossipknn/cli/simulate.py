"""`gossipknn simulate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gossipknn.cli import options
from gossipknn.cli.destinations import check_outputs
from gossipknn.cli.options import DEFAULTS
from gossipknn.cli.output import notice, print_json, print_table, say
from gossipknn.cli.progress import live_progress, print_summary, results_of
from gossipknn.cli.reading import note_if_k_is_cut, read
from gossipknn.core.settings import Settings
from gossipknn.errors import InputError
from gossipknn.simulation.scenario import MAX_ROUNDS, Event, Fault, Scenario, read_scenario

if TYPE_CHECKING:
    from gossipknn.data.dataset import Dataset
    from gossipknn.simulation.experiment import Experiment
    from gossipknn.simulation.run import Run

CHURN_ROUNDS = 100  # Under churn a network never settles, so something else must end the run.
FAIL_AT = 30  # Most networks have settled by then.
MAX_SEEDS = 1_000

Protocols = Annotated[
    list[str] | None,
    typer.Option(
        "--protocol", case_sensitive=False, help="Ours, ask, unless given; repeat it to compare."
    ),
]
Rounds = Annotated[
    int | None,
    typer.Option(min=1, max=MAX_ROUNDS, help="Run exactly this many rounds, not until settled."),
]
Hosts = Annotated[
    int | None, typer.Option(min=1, help="Spread the peers over hosts, and count bytes between.")
]
Seeds = Annotated[
    int, typer.Option(min=1, max=MAX_SEEDS, help="Run on this many seeds, from --seed up.")
]
ScenarioFile = Annotated[Path | None, typer.Option("--scenario", help="A TOML file of faults.")]
Churn = Annotated[
    float, typer.Option(metavar="RATE", help="The share of the peers replaced in each round.")
]
Fail = Annotated[float, typer.Option(metavar="SHARE", help="The share that crashes at once.")]
FailAt = Annotated[
    int | None,
    typer.Option(metavar="ROUND", min=1, help=f"When --fail strikes: {FAIL_AT} unless given."),
]
Csv = Annotated[Path | None, typer.Option(help="Save a row of results for each protocol and seed.")]
Report = Annotated[Path | None, typer.Option(help="Save a page of plots, such as run.html.")]


def simulate_command(
    source: options.Source,
    k: options.K = DEFAULTS.k,
    metric: options.MetricOption = DEFAULTS.metric,
    protocols: Protocols = None,
    rounds: Rounds = None,
    hosts: Hosts = None,
    seed: options.Seed = 0,
    seeds: Seeds = 1,
    scenario_file: ScenarioFile = None,
    churn: Churn = 0,
    fail: Fail = 0,
    fail_at: FailAt = None,
    out: options.Out = None,
    csv: Csv = None,
    report: Report = None,
    columns: options.Columns = None,
    changes: options.Changes = None,
    json: options.Json = False,
) -> None:
    """Gossip in memory, in simulated time, and measure recall against the exact graph."""
    from gossipknn.graph.graph import check_destination

    settings = options.settings_from(changes, k=k, metric=metric)
    scenario = _scenario(scenario_file, rounds, churn, fail, fail_at)
    if out:
        check_destination(out)
    check_outputs([out, csv, report], source, scenario_file)
    dataset = read(source, columns, titles=False)
    note_if_k_is_cut(settings.k, len(dataset.ratings.users))

    plans = [
        (replace(settings, protocol=protocol), (seed + offset) % 2**32)
        for protocol in dict.fromkeys(protocols or [settings.protocol])
        for offset in range(seeds)
    ]
    experiment = _experiment(dataset, plans, hosts, scenario)
    _print(experiment, json)
    if out:
        experiment.graph.save(out)
    if csv:
        experiment.save_csv(csv)
    if report:
        from gossipknn.simulation.report import write_report

        write_report(report, experiment, Path(source).name or source)
    for path in filter(None, [out, csv, report]):
        notice(f"saved {path}")


def _scenario(
    file: Path | None, rounds: int | None, churn: float, fail: float, fail_at: int | None
) -> Scenario:
    scenario = read_scenario(file) if file else Scenario()
    rounds, events = rounds or scenario.rounds, list(scenario.events)
    if fail:
        events.append(Event(Fault.CRASH, fail, at=fail_at or FAIL_AT))
    elif fail_at:
        raise InputError("--fail-at needs --fail, the share of the peers that crashes")
    if churn:
        rounds = rounds or CHURN_ROUNDS + max((event.at for event in events), default=0)
        events.append(Event(Fault.CHURN, churn, rounds=rounds))
    for event in events:
        if rounds and event.at > rounds:
            notice(f"the run ends after round {rounds}, before the {event}")
    return replace(scenario, rounds=rounds, events=tuple(events))


def _experiment(
    dataset: "Dataset", plans: list[tuple[Settings, int]], hosts: int | None, scenario: Scenario
) -> "Experiment":
    from gossipknn.core.host.warming import load_kernels
    from gossipknn.simulation.experiment import Experiment
    from gossipknn.simulation.run import simulate

    def run(settings: Settings, seed: int) -> "Run":
        with live_progress(f"{settings.protocol}, seed {seed}" if len(plans) > 1 else "") as show:
            load_kernels()
            return simulate(
                dataset.ratings, settings, seed=seed, hosts=hosts, scenario=scenario, on_round=show
            )

    experiment = Experiment(dataset, run(*plans[0]))
    for plan in plans[1:]:
        experiment.add(run(*plan))
    return experiment


def _print(experiment: "Experiment", json: bool) -> None:
    rounds, sampled = experiment.first.rounds, experiment.sampled
    if json:
        peers = len(experiment.dataset.ratings.users)
        print_json(results_of(rounds, peers, sampled=sampled) | experiment.record())
    elif len(experiment.all_trials) == 1:
        print_summary(rounds, sampled=sampled)
    else:
        print_table(["", *(f">{name}" for name in experiment.trials)], experiment.comparison())
        say(experiment.method)
