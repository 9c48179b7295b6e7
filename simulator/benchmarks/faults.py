"""Convergence, cost and recovery from faults, in the simulator.

    uv run python -m simulator.benchmarks.faults DATASETS [CHECK ...]

DATASETS is a folder that holds ml-100k, ml-1m, movietweetings-100k and amazon-book. No figure is a
time, so other load on the machine changes nothing.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np
import psutil

from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import METRICS, Settings
from gossipknn.data.load import load
from gossipknn.simulation.experiment import first_lasting
from gossipknn.simulation.measuring import Round, is_over
from gossipknn.simulation.run import Run, simulate
from gossipknn.simulation.scenario import Event, Fault, Scenario
from simulator.benchmarks import shapes
from simulator.benchmarks.running import in_a_new_process, print_row
from simulator.benchmarks.sealed_bytes import SealedBytes

SETTINGS = Settings(k=30)
# With a host for each peer, every one would fetch nearly the whole table as its sample.
UNSAMPLED = replace(SETTINGS, sample_ratings=0)
HOSTS = 20  # So that a crash of 95% leaves one.
NEVER = float("inf")

Figures = Iterator[tuple[str, float]]


def convergence(ratings: Ratings) -> Figures:
    rounds = simulate(ratings, SETTINGS).rounds
    good = first_lasting(rounds, 0.95)
    yield "rounds to 0.95", _rounds_to(rounds, 0.95)
    yield "profiles sent until then", good.profiles if good else NEVER
    yield "ratings sent until then", good.ratings if good else NEVER
    yield "rounds to 0.99", _rounds_to(rounds, 0.99)
    settled = rounds[-1]
    yield f"recall when settled, in round {settled.round}", settled.recall or 0
    yield "ratings sent until then", settled.ratings
    yield "similarities computed until then", settled.similarities


def sparse(ratings: Ratings) -> Figures:
    run = Run(ratings, SETTINGS)
    while (run.step().recall or 0) < 0.99 and len(run.rounds) < 60:
        pass
    for recall in 0.95, 0.99:
        yield f"rounds to {recall}", _rounds_to(run.rounds, recall)


def measures(ratings: Ratings) -> Figures:
    for metric in METRICS:
        rounds = simulate(ratings, replace(SETTINGS, metric=metric)).rounds
        yield f"{metric}: recall when settled", _lowest(rounds[-1:])


def failure(ratings: Ratings) -> Figures:
    for share in (0.5, 0.8, 0.95):
        run = simulate(ratings, SETTINGS, hosts=HOSTS)
        yield from _recovery(run, share, f"{share:.0%} of {HOSTS} hosts crash")


def outage(ratings: Ratings) -> Figures:
    run = simulate(ratings, SETTINGS, hosts=HOSTS)
    before, after = run.rounds[-1], _after(run, Event(Fault.OUTAGE, rounds=10), 40)
    what = f"the broker of {HOSTS} hosts down for 10 rounds"
    yield f"{what}: lowest recall", _lowest(after)
    yield "% of neighbors wrongly dropped", 100 * (after[-1].dropped - before.dropped) / SETTINGS.k


def churn(ratings: Ratings) -> Figures:
    for share in 0.001, 0.01:
        after = _after(simulate(ratings, SETTINGS), Event(Fault.CHURN, share, rounds=100), 100)
        yield f"{share:.1%} replaced a round: lowest recall in 100 rounds", _lowest(after)


def newcomers(ratings: Ratings) -> Figures:
    run = simulate(ratings, SETTINGS, scenario=Scenario(absent=0.01))
    late = [ratings.users[row] for row in np.flatnonzero(~run.population.alive).tolist()]
    _after(run, Event(Fault.JOIN), 8)
    yield "recall of newcomers after 8 rounds", run.recall(late) or 0


def loss(ratings: Ratings) -> Figures:
    rounds = _after(Run(ratings, SETTINGS), Event(Fault.LOSS, 0.2, rounds=50), 50)
    dropped = np.diff([each.dropped for each in rounds]).max() / SETTINGS.k
    yield "20% of messages lost: rounds to 0.95", _rounds_to(rounds, 0.95)
    yield "% of neighbors wrongly dropped in the worst round", 100 * dropped


def partition(ratings: Ratings) -> Figures:
    split = Event(Fault.PARTITION, 0.5, at=21, rounds=200)
    healed = simulate(ratings, SETTINGS, rounds=260, scenario=split).rounds[split.last :]
    yield "split for 200 rounds: rounds to 0.95", _rounds_to(healed, 0.95)


def conduct(ratings: Ratings) -> Figures:
    for fault, verb in (Fault.LIE, "lie"), (Fault.FREE_RIDE, "never reply"):
        run = simulate(ratings, SETTINGS, rounds=40, scenario=Event(fault, 0.2))
        others = set(ratings.users) - set(run.struck(fault))
        yield f"20% {verb}: the others' recall after 40 rounds", run.recall(others) or 0
        yield "profiles sent until then", run.rounds[-1].profiles
    calm = simulate(ratings, SETTINGS, rounds=40, measure=False)
    yield "profiles sent in 40 rounds if all behave", calm.rounds[-1].profiles


def alone(ratings: Ratings) -> Figures:
    peers = len(ratings.users)
    sealed = SealedBytes(run := Run(ratings, UNSAMPLED, hosts=peers))
    while (run.step().recall or 0) < 0.95 and len(run.rounds) < 60:
        pass
    good = first_lasting(run.rounds, 0.95)
    yield "a host each, no samples: bytes to 0.95", good.bytes if good else NEVER
    yield "the same envelopes, sealed", sealed.envelopes / peers
    yield "and for challenges and proofs", sealed.proofs / peers
    while not is_over(run.rounds, run.scenario):
        run.step()
    settled, later = run.rounds[-1], [run.step() for _ in range(8)]
    yield "bytes a round when settled", (later[-1].bytes - settled.bytes) / len(later)
    yield from _recovery(run, 0.95, "then 95% crash")


def memory(ratings: Ratings, rounds: int = 2_000) -> Figures:
    # In a new process, where growth cannot hide in what an earlier check has freed.
    sizes = in_a_new_process(_megabytes_under_churn, ratings, rounds)
    # Peaks, as memory rises and falls between two sweeps of the tables.
    _, second, _, fourth = (quarter.max() for quarter in np.array_split(sizes, 4))
    yield f"5% churn for {rounds:,} rounds: the process's peak MB in the second quarter", second
    yield "peak MB in the last quarter", fourth


def endless_churn(ratings: Ratings, settings: Settings, share: float) -> Iterator[Run]:
    """Yields after each round. Every newcomer has a new name, and rates a film that is new too."""
    run = Run(ratings, settings, hosts=2, measure=False)
    people, serials = run.population, count()
    while True:
        rows = people.some(people.alive, share)
        people.remove(rows, say_goodbye=False)
        for host in run.hosts:
            own_rows = [row for row in rows.tolist() if people.host_of(row) is host]
            profiles = {  # Padded, so that the names sort as the rows do.
                f"newcomer {serial:09}": ratings.profile(row) | {f"new film {serial}": 4.0}
                for row, serial in zip(own_rows, serials, strict=False)
            }
            people.put_on(host, np.array(own_rows, np.intp), Ratings.from_profiles(profiles))
        run.step()
        yield run


def _megabytes_under_churn(ratings: Ratings, rounds: int) -> list[float]:
    process, each_round = psutil.Process(), islice(endless_churn(ratings, SETTINGS, 0.05), rounds)
    return [process.memory_info().rss / 1e6 for _ in each_round]


def _recovery(run: Run, share: float, what: str) -> Figures:
    after = _after(run, Event(Fault.CRASH, share), 40)
    haunted = [number for number, each in enumerate(after, 1) if each.dead_neighbors]
    yield f"{what}: rounds to 0.95", _rounds_to(after, 0.95)
    clean_from = NEVER if after[-1].dead_neighbors else max(haunted, default=0) + 1
    yield "rounds until no list has the dead", clean_from


def _after(run: Run, event: Event, rounds: int) -> list[Round]:
    run.population.apply(event)
    return [run.step() for _ in range(rounds)]


def _rounds_to(rounds: Sequence[Round], recall: float) -> float:
    """How many of these rounds it takes for recall to get that high and stay there."""
    good = first_lasting(rounds, recall)
    return good.round - rounds[0].round + 1 if good else NEVER


def _lowest(rounds: Sequence[Round]) -> float:
    return min(each.recall or 0 for each in rounds)


GENERATED: dict[str, Callable[[], object]] = {
    "100,000 users, most with one rating": shapes.very_sparse,
    "16,000 with 6 ratings, and a film that all rated": lambda: shapes.with_a_film_for_all(
        shapes.short_profiles(), stars=1
    ),
    "400 isolated groups, and a film that all rated": lambda: shapes.with_a_film_for_all(
        shapes.isolated_groups(), stars=5
    ),
}
CHECKS: dict[Callable[[Ratings], Figures], list[str]] = {
    convergence: ["ml-1m"],
    sparse: ["movietweetings-100k", "amazon-book", *GENERATED],
    measures: ["ml-100k"],
    failure: ["ml-1m"],
    outage: ["ml-1m"],
    churn: ["ml-1m"],
    newcomers: ["ml-1m"],
    loss: ["ml-1m"],
    partition: ["ml-1m"],
    conduct: ["ml-1m"],
    alone: ["ml-100k"],
    memory: ["ml-100k"],
}


def main() -> None:
    by_name = {check.__name__: check for check in CHECKS}
    parser = argparse.ArgumentParser(description="Measure gossip, with and without faults.")
    parser.add_argument("datasets", type=Path, help="the folder that holds the data sets")
    parser.add_argument("checks", nargs="*", help=f"all, unless some of: {', '.join(by_name)}")
    parser.add_argument("--ratings", help="use these ratings for every check instead")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(by_name):
        parser.error(f"there is no check {unknown.pop()!r}: choose from {', '.join(by_name)}")

    print("| Check | Data | Per peer, with k = 30 | Measured |\n|---|---|---|--:|")
    for check in map(by_name.__getitem__, arguments.checks or by_name):
        for name in [arguments.ratings] if arguments.ratings else CHECKS[check]:
            source = GENERATED[name]() if name in GENERATED else arguments.datasets / name
            for what, value in check(load(arguments.ratings or source, titles=False).ratings):
                shown = f"{value:,.0f}" if value >= 100 else f"{value:.4g}"
                print_row(check.__name__, Path(name).name, what, shown.replace("inf", "never"))


if __name__ == "__main__":
    main()
