"""Several protocols on the same seeds and faults, and what their runs have in common."""

import csv
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.settings import Protocol, Settings
from gossipknn.data.dataset import Dataset
from gossipknn.graph.graph import Graph
from gossipknn.simulation.measuring import Round
from gossipknn.simulation.run import Run
from gossipknn.simulation.scenario import Scenario

GOOD_RECALL = 0.95

# What is compared: the name in files, the words for people, and the decimals worth showing.
OUTCOMES = {
    "recall": ("Recall at the end", 3),
    "rounds_to_95": ("Rounds until recall stays at 0.95", 1),
    "profiles_to_95": ("Profiles sent per peer until then", 0),
    "ratings_to_95": ("Ratings sent per peer until then", 0),
    "rounds": ("Rounds run", 1),
    "asks": ("Asks per peer", 0),
    "profiles": ("Profiles sent per peer", 0),
    "ratings": ("Ratings sent per peer", 0),
    "similarities": ("Similarities per peer", 0),
    "bytes": ("Bytes between hosts per peer", 0),
    "seconds": ("Seconds of gossip", 2),
}


class Estimate(NamedTuple):
    """A mean over seeds with its 95% interval, which takes two values or more."""

    mean: float
    low: float | None
    high: float | None
    runs: int


def estimate(values: Sequence[float]) -> Estimate:
    mean = statistics.fmean(values)
    if len(values) < 2:
        return Estimate(mean, None, None, len(values))
    from scipy.special import stdtrit

    margin = float(stdtrit(len(values) - 1, 0.975)) * statistics.stdev(values) / len(values) ** 0.5
    return Estimate(mean, mean - margin, mean + margin, len(values))


def first_lasting(rounds: Sequence[Round], recall: float) -> Round | None:
    """The round from which recall stays that high, if it ends that high."""
    found = None
    for each in reversed(rounds):
        if each.recall is None or each.recall < recall:
            break
        found = each
    return found


@dataclass(frozen=True, slots=True, eq=False)
class Trial:
    """What is kept of a run, whose hosts are too large to keep."""

    settings: Settings
    seed: int
    rounds: list[Round]

    @property
    def outcomes(self) -> dict[str, float | None]:
        good = first_lasting(self.rounds, GOOD_RECALL)
        values = asdict(self.rounds[-1]) | {"rounds": len(self.rounds)}
        if good:
            values.update(
                rounds_to_95=good.round, profiles_to_95=good.profiles, ratings_to_95=good.ratings
            )
        return {name: values.get(name) for name in OUTCOMES}


class Experiment:
    """Runs on one data set and scenario. The first run is the one that is shown in detail."""

    def __init__(self, dataset: Dataset, first: Run) -> None:
        self.dataset = dataset
        self.scenario: Scenario = first.scenario
        self.hosts = len(first.hosts)
        self.sampled = first.referee is not None and first.referee.sampled
        self.graph: Graph = first.graph
        self.alive = first.population.alive
        self.trials: dict[Protocol, list[Trial]] = {}
        self.loads: dict[Protocol, NDArray[np.int64]] = {}  # Of each protocol's first run.
        self.add(first)

    def add(self, run: Run) -> None:
        protocol = run.settings.protocol
        self.trials.setdefault(protocol, []).append(Trial(run.settings, run.seed, run.rounds))
        self.loads.setdefault(protocol, run.asks_answered())

    @property
    def all_trials(self) -> list[Trial]:
        return [trial for trials in self.trials.values() for trial in trials]

    @property
    def first(self) -> Trial:
        return self.all_trials[0]

    @property
    def method(self) -> str:
        """How the figures came about, in words."""
        seeds = len(self.all_trials) // len(self.trials)
        runs = f"Means of {seeds} seeds, with 95% intervals." if seeds > 1 else "One seed."
        return runs + " Recall is from a sample of the peers." * self.sampled

    def estimates(self, protocol: Protocol) -> dict[str, Estimate | None]:
        """Each over the runs that have it: one that ends below 0.95 has no rounds to 0.95."""
        outcomes = [trial.outcomes for trial in self.trials[protocol]]
        found = {name: [v for o in outcomes if (v := o[name]) is not None] for name in OUTCOMES}
        return {name: estimate(values) if values else None for name, values in found.items()}

    def comparison(self) -> list[list[str]]:
        """A table for people: a row for each outcome, with a column for each protocol."""
        columns = [(self.estimates(name), len(trials)) for name, trials in self.trials.items()]
        return [
            [words, *(_shown(estimates[name], decimals, runs) for estimates, runs in columns)]
            for name, (words, decimals) in OUTCOMES.items()
            if name != "bytes" or self.hosts > 1
        ]

    def record(self) -> dict[str, Any]:
        """All that it takes to run it again, and what came of it."""
        return {
            **self._origin(),
            "settings": self.first.settings.record(),
            "seed": self.first.seed,
            "scenario": asdict(self.scenario),
            "means": {
                protocol: {name: e and e._asdict() for name, e in self.estimates(protocol).items()}
                for protocol in self.trials
            },
            "runs": [
                {"protocol": trial.settings.protocol, "seed": trial.seed, **trial.outcomes}
                for trial in self.all_trials
            ],
        }

    def save_csv(self, path: Path) -> None:
        origin = self._origin() | {"faults": "; ".join(map(str, self.scenario.events))}
        rows = [
            {"protocol": trial.settings.protocol, "seed": trial.seed}
            | trial.outcomes
            | trial.settings.record()
            | origin
            for trial in self.all_trials
        ]
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)

    def _origin(self) -> dict[str, Any]:
        checksum = self.dataset.checksum
        return {"hosts": self.hosts, "version": version("gossipknn"), "checksum": checksum}


def _shown(found: Estimate | None, decimals: int, runs: int) -> str:
    if found is None:
        return "not reached"
    if found.high is None:
        decimals = 0 if found.mean.is_integer() and decimals == 1 else decimals
    margin = "" if found.high is None else f" ± {found.high - found.mean:,.{decimals}f}"
    part = f" ({found.runs} of {runs} runs)" if found.runs < runs else ""
    return f"{found.mean:,.{decimals}f}{margin}{part}"
