"""Convergence, cost and recovery from faults, each figure beside its target.

    uv run python -m simulator.benchmarks.faults DATASETS [CHECK ...]

DATASETS is a folder that holds ml-100k, ml-1m, movietweetings-100k and amazon-book. No figure is a
time, so other load on the machine changes nothing.
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import METRICS, Settings
from gossipknn.data.load import load
from gossipknn.simulation.experiment import first_lasting
from gossipknn.simulation.measuring import Round
from gossipknn.simulation.run import Run, simulate
from gossipknn.simulation.scenario import Event, Fault, Scenario
from simulator.benchmarks.running import in_a_new_process

SETTINGS = Settings(k=30)
INFINITY = float("inf")


class Figure(NamedTuple):
    what: str
    value: float  # Infinite for what never happened.
    least: float = -INFINITY
    most: float = INFINITY

    @property
    def met(self) -> bool:
        return self.least <= self.value <= self.most

    def cells(self) -> list[str]:
        value = f"{self.value:,.0f}" if self.value >= 1000 else f"{self.value:.4g}"
        target = f"≥ {self.least:,g}" if self.least > -INFINITY else f"≤ {self.most:,g}"
        verdict = [target, "yes" if self.met else "NO"] if "inf" not in target else ["", ""]
        return [self.what, value.replace("inf", "never"), *verdict]


def convergence(ratings: Ratings) -> Iterator[Figure]:
    rounds = simulate(ratings, SETTINGS, rounds=40).rounds
    good = first_lasting(rounds, 0.95)
    yield Figure("rounds to 0.95", _rounds_to(rounds, 0.95), most=12)
    yield Figure("profiles sent until then", good.profiles if good else INFINITY, most=150)
    yield Figure("ratings sent until then", good.ratings if good else INFINITY, most=32_000)
    yield Figure("rounds to 0.99", _rounds_to(rounds, 0.99), most=25)
    greedy = simulate(ratings, replace(SETTINGS, protocol="greedy"), rounds=12).rounds
    yield Figure("greedy: recall after 12 rounds", _lowest(greedy[-1:]))
    yield Figure("greedy: profiles sent until then", greedy[-1].profiles)
    yield Figure("greedy: ratings sent until then", greedy[-1].ratings)


def sparse(ratings: Ratings) -> Iterator[Figure]:
    rounds = simulate(ratings, SETTINGS, rounds=20).rounds
    yield Figure("rounds to 0.95", _rounds_to(rounds, 0.95), most=15)


def measures(ratings: Ratings) -> Iterator[Figure]:
    for metric in METRICS:
        rounds = simulate(ratings, replace(SETTINGS, metric=metric)).rounds
        yield Figure(f"{metric}: recall when settled", _lowest(rounds[-1:]), least=0.95)


def failure(ratings: Ratings) -> Iterator[Figure]:
    for share in (0.5, 0.8, 0.95):
        run = simulate(ratings, SETTINGS)
        run.population.apply(Event(Fault.CRASH, share))
        after = [run.step() for _ in range(60)]
        haunted = [number for number, each in enumerate(after, 1) if each.dead_neighbors]
        clean_from = INFINITY if after[-1].dead_neighbors else max(haunted, default=0) + 1
        yield Figure(f"{share:.0%} lost: rounds to 0.95", _rounds_to(after, 0.95), most=15)
        yield Figure(f"{share:.0%} lost: rounds until no list has the dead", clean_from, most=20)


def churn(ratings: Ratings) -> Iterator[Figure]:
    for share, target in (0.001, 0.97), (0.01, 0.88):
        run = simulate(ratings, SETTINGS)
        for _ in range(100):
            run.population.apply(Event(Fault.CHURN, share))
            run.step()
        what = f"{share:.1%} replaced a round: lowest recall in 100 rounds"
        yield Figure(what, _lowest(run.rounds[-100:]), least=target)


def newcomers(ratings: Ratings) -> Iterator[Figure]:
    run = simulate(ratings, SETTINGS, scenario=Scenario(absent=0.01))
    late = ~run.population.alive
    run.population.apply(Event(Fault.JOIN))
    for _ in range(8):
        run.step()
    assert run.referee
    truth = run.referee.truth(ratings, run.population.alive)
    hits, wanted = truth.hits(run.graph.indices)[late[truth.rows]], truth.wanted[late[truth.rows]]
    yield Figure("recall of newcomers after 8 rounds", hits.sum() / wanted.sum(), least=0.9)


def loss(ratings: Ratings) -> Iterator[Figure]:
    lossy = Scenario(rounds=50, events=(Event(Fault.LOSS, 0.2, rounds=50),))
    rounds = simulate(ratings, SETTINGS, scenario=lossy).rounds
    dropped = np.diff([each.dropped for each in rounds]).max() / SETTINGS.k
    yield Figure("20% of messages lost: rounds to 0.95", _rounds_to(rounds, 0.95), most=20)
    yield Figure("% of neighbors wrongly dropped in the worst round", 100 * dropped, most=1)


def partition(ratings: Ratings) -> Iterator[Figure]:
    split = Scenario(rounds=20 + 200 + 40, events=(Event(Fault.PARTITION, 0.5, 21, 200),))
    healed = simulate(ratings, SETTINGS, scenario=split).rounds[split.last_faulty_round :]
    yield Figure("split for 200 rounds: rounds to 0.95", _rounds_to(healed, 0.95), most=25)


def traffic(ratings: Ratings) -> Iterator[Figure]:
    run = simulate(ratings, SETTINGS, hosts=len(ratings.users))
    good, settled = first_lasting(run.rounds, 0.95), run.rounds[-1]
    later = [run.step() for _ in range(16)]
    per_round = (later[-1].bytes - settled.bytes) / len(later)
    yield Figure("a host each: bytes to 0.95", good.bytes if good else INFINITY, most=100_000)
    yield Figure("a host each: bytes a round when settled", per_round, most=1_000)


def memory(ratings: Ratings, rounds: int = 2_000) -> Iterator[Figure]:
    # In a new process, where growth cannot hide in what an earlier check has freed.
    sizes = in_a_new_process(_megabytes_under_churn, ratings, rounds)
    # Peaks, as memory rises and falls between two sweeps of the tables.
    _, second, _, fourth = (quarter.max() for quarter in np.array_split(sizes, 4))
    yield Figure(f"1% churn for {rounds:,} rounds: peak MB in the second quarter", second)
    yield Figure("peak MB in the last quarter", fourth)
    yield Figure("the last over the second", fourth / second, most=1.1)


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
    process, each_round = psutil.Process(), islice(endless_churn(ratings, SETTINGS, 0.01), rounds)
    return [process.memory_info().rss / 1e6 for _ in each_round]


def _rounds_to(rounds: Sequence[Round], recall: float) -> float:
    """How many of these rounds it takes for recall to get that high and stay there."""
    good = first_lasting(rounds, recall)
    return good.round - rounds[0].round + 1 if good else INFINITY


def _lowest(rounds: Sequence[Round]) -> float:
    return min(each.recall or 0 for each in rounds)


CHECKS: dict[Callable[[Ratings], Iterator[Figure]], list[str]] = {
    convergence: ["ml-1m"],
    sparse: ["movietweetings-100k", "amazon-book"],
    measures: ["ml-100k"],
    failure: ["ml-1m"],
    churn: ["ml-1m"],
    newcomers: ["ml-1m"],
    loss: ["ml-1m"],
    partition: ["ml-1m"],
    traffic: ["ml-100k"],
    memory: ["ml-1m"],
}


def main() -> None:
    by_name = {check.__name__: check for check in CHECKS}
    parser = argparse.ArgumentParser(description="Measure gossip against its targets.")
    parser.add_argument("datasets", type=Path, help="the folder that holds the data sets")
    parser.add_argument("checks", nargs="*", help=f"all, unless some of: {', '.join(by_name)}")
    parser.add_argument("--ratings", help="use these ratings for every check instead")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(by_name):
        parser.error(f"there is no check {unknown.pop()!r}: choose from {', '.join(by_name)}")

    print("| Check | Data | Per peer, with k = 30 | Measured | Target | Met |")
    print("|---|---|---|--:|--:|---|")
    all_met = True
    for check in map(by_name.__getitem__, arguments.checks or by_name):
        usual = [arguments.datasets / name for name in CHECKS[check]]
        for source in [arguments.ratings] if arguments.ratings else usual:
            for figure in check(load(source).ratings):
                cells = [check.__name__, Path(source).name, *figure.cells()]
                print(f"| {' | '.join(cells)} |", flush=True)
                all_met &= figure.met
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
