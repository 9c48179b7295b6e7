"""`gossipknn launch`."""

import os
import random
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from gossipknn.cli import options, reaching
from gossipknn.cli.destinations import check_outputs
from gossipknn.cli.options import DEFAULTS
from gossipknn.cli.output import notice, print_json
from gossipknn.cli.progress import live_progress, print_summary, results_of
from gossipknn.cli.reading import note_if_k_is_cut, read
from gossipknn.cli.simulate import Rounds, ScenarioFile
from gossipknn.errors import InputError
from gossipknn.simulation.scenario import Scenario, read_scenario

if TYPE_CHECKING:
    from gossipknn.data.dataset import Dataset

INTERRUPTED = 130  # The status that shells give a command ended by Ctrl-C.
DEFAULT_PROCESSES = max(2, min(os.cpu_count() or 2, 8))

Peers = Annotated[int | None, typer.Option(min=1, help="Only this many users, drawn by --seed.")]
Processes = Annotated[int, typer.Option(help="Host processes: from 1 to one for each peer.")]
Serve = Annotated[bool, typer.Option("--serve", help="Stay up for queries until Ctrl-C.")]
Port = Annotated[
    int, typer.Option(min=0, max=65535, help="The embedded broker's port; 0 takes a free one.")
]


def launch(
    source: options.Source,
    peers: Peers = None,
    processes: Processes = DEFAULT_PROCESSES,
    k: options.K = DEFAULTS.k,
    metric: options.MetricOption = options.USUAL_METRIC,
    protocol: Annotated[str, typer.Option(help="ask, greedy, or FILE.py:NAME.")] = "ask",
    serve: Serve = False,
    brokers: reaching.Brokers = None,
    network: reaching.Network = None,
    port: Port = 0,
    rounds: Rounds = None,
    scenario_file: ScenarioFile = None,
    seed: options.Seed = 0,
    out: options.Out = None,
    columns: options.Columns = None,
    changes: options.Changes = None,
    json: options.Json = False,
) -> None:
    """Run peers in real processes over a real broker: the embedded one, unless --broker."""
    from gossipknn.node.launching.processes import prepare_for_hosts

    settings = options.settings_from(changes, k=k, metric=metric, protocol=protocol)
    scenario = read_scenario(scenario_file) if scenario_file else Scenario()
    scenario = replace(scenario, rounds=rounds or scenario.rounds)
    if (port and brokers) or (network and not brokers):
        raise InputError("--port is for the embedded broker, and --network for a --broker")
    if serve and scenario.rounds and not scenario.events:
        raise InputError("--serve gossips until it is stopped: leave out --rounds")
    access = reaching.access_from(brokers, network) if brokers else None
    prepare_for_hosts()

    from gossipknn.data.titles import item_naming
    from gossipknn.graph.graph import check_destination
    from gossipknn.node.launching import launch as launching
    from gossipknn.transport.loop import run, until_interrupted

    if out:
        check_destination(out)
    check_outputs([out], source, scenario_file)
    dataset = _some_users(read(source, columns), peers, seed)
    if access and dataset.doubt:  # Others would see it.
        raise InputError(dataset.doubt)
    if settings.naming == DEFAULTS.naming:
        settings = replace(settings, naming=item_naming(dataset.catalog))
    users = dataset.ratings.users
    note_if_k_is_cut(settings.k, len(users))

    async def work() -> None:
        async with launching.launch(
            dataset,
            settings,
            processes=processes,
            access=access,
            port=port,
            seed=seed,
            scenario=scenario,
        ) as launched:
            url = launched.access.endpoints[0]
            notice(f"{len(users):,} peers in {len(launched.fleet.members)} processes, at {url}")
            with live_progress() as show:
                await launched.settle(show)
            if out:
                launched.graph.save(out)
                notice(f"saved {out}")
            sampled = launched.referee.sampled
            if json:
                results = results_of(launched.rounds, len(users), sampled=sampled)
                print_json(results | {"broker": str(url)})
            else:
                print_summary(launched.rounds, sampled=sampled)
            if serve:
                example = reaching.example_query(users[0], launched.access)
                notice(f"Serving until Ctrl-C. Try: {example}")
                await launched.serve()

    if run(until_interrupted(work())) and not serve:
        raise typer.Exit(INTERRUPTED)


def _some_users(dataset: "Dataset", peers: int | None, seed: int) -> "Dataset":
    users = len(dataset.ratings.users)
    if peers is None or peers == users:
        return dataset
    if peers > users:
        raise InputError(f"--peers is {peers:,}, but the ratings have only {users:,} users")
    rows = sorted(random.Random(seed).sample(range(users), peers))
    return replace(dataset, ratings=dataset.ratings.take(rows))
