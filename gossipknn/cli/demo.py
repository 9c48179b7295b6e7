"""`gossipknn demo`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from gossipknn.cli import options
from gossipknn.cli.launch import DEFAULT_PROCESSES, INTERRUPTED
from gossipknn.cli.output import notice, print_json, say
from gossipknn.cli.progress import live_progress, print_summary, results_of
from gossipknn.cli.queries import print_films
from gossipknn.cli.reading import read

if TYPE_CHECKING:
    from gossipknn.node.launching.launch import Launch

FAVORITES_SHOWN = 4
MOST_ROUNDS_TO_SAMPLE = 10


def demo(
    peers: Annotated[int, typer.Option(min=2, help="How many people to generate.")] = 1_000,
    k: options.K = 30,
    metric: options.MetricOption = "cosine",
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """The whole product on generated ratings: launch peers, watch them gossip, ask for films."""
    from gossipknn.node.launching.processes import prepare_for_hosts

    settings = options.settings_from([], k=k, metric=metric)
    prepare_for_hosts()

    from gossipknn.node.launching.launch import launch
    from gossipknn.transport.client import Client
    from gossipknn.transport.loop import run, until_interrupted

    dataset = read(f"generated:users={peers},seed={seed}")
    ratings = dataset.ratings
    row = int(ratings.lengths.argsort(kind="stable")[peers // 2])  # An ordinary person.
    peer, profile = ratings.users[row], ratings.profile(row)

    async def work() -> None:
        notice(
            f"{peers:,} peers, in {DEFAULT_PROCESSES} processes, will gossip over a local broker."
        )
        with live_progress() as show:
            async with launch(
                dataset, settings, processes=DEFAULT_PROCESSES, seed=seed
            ) as launched:
                await launched.settle(show)
                rounds = [*launched.rounds]
                await _gather_samples(launched)
                async with Client(launched.access) as client:
                    films = await client.recommend(peer)
        sampled = launched.referee.sampled
        if json:
            answer = {"peer": peer, "recommendations": [asdict(film) for film in films]}
            print_json(results_of(rounds, peers, sampled=sampled) | answer)
            return
        print_summary(rounds, sampled=sampled)
        favorites = sorted(profile, key=lambda item: -profile[item])[:FAVORITES_SHOWN]
        titles = " / ".join(dataset.catalog[item].title for item in favorites)
        say(f"\nPeer {peer} has rated {len(profile)} films, and likes {titles}.")
        say("Asked over MQTT, it recommends from the profiles that it was sent:\n")
        print_films(films)

    if run(until_interrupted(work())):
        raise typer.Exit(INTERRUPTED)


async def _gather_samples(launched: "Launch") -> None:
    """Hosts fill their samples once they have settled, and are done when no more profiles come."""
    for _ in range(MOST_ROUNDS_TO_SAMPLE):
        before = launched.fleet.totals["sample_profiles"]
        await launched.step()
        if 0 < launched.fleet.totals["sample_profiles"] <= 1.01 * before:
            return
