"""The results of several runs on one data set, compared over their seeds."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.settings import Settings
from gossipknn.simulation.measuring import Round
from gossipknn.simulation.scenario import Scenario

if TYPE_CHECKING:
    import polars as pl

    from gossipknn.simulation.run import Run

GOOD_RECALL = 0.95

# What is compared: the name in files, the words for people, and the decimals worth showing.
OUTCOMES = {
    "recall": ("Recall at the end", 3),
    "rounds_to_95": ("Rounds until recall stays at 0.95", 1),
    "profiles_to_95": ("Profiles sent per peer until then", 0),
    "ratings_to_95": ("Ratings sent per peer until then", 0),
    "similarities_to_95": ("Similarities per peer until then", 0),
    "bytes_to_95": ("Bytes between hosts per peer until then", 0),
    "rounds": ("Rounds run", 1),
    "asks": ("Asks per peer", 0),
    "profiles": ("Profiles sent per peer", 0),
    "ratings": ("Ratings sent per peer", 0),
    "similarities": ("Similarities per peer", 0),
    "bytes": ("Bytes between hosts per peer", 0),
    "sample_ratings": ("Ratings per peer for hosts' samples, apart", 0),
    "sample_bytes": ("Bytes per peer for hosts' samples, apart", 0),
    "seconds": ("Seconds of gossip", 2),
}


class Estimate(NamedTuple):
    """A mean over seeds with its 95% interval, which takes two values or more."""

    mean: float
    low: float | None
    high: float | None
    runs: int


def estimate(values: Sequence[float]) -> Estimate:
    mean = float(np.mean(values))
    if len(values) < 2:
        return Estimate(mean, None, None, len(values))
    from scipy.special import stdtrit

    margin = float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1)) / len(values) ** 0.5
    return Estimate(mean, mean - margin, mean + margin, len(values))


def first_lasting(rounds: Sequence[Round], recall: float) -> Round | None:
    """The round from which recall stays that high, if it ends that high."""
    found = None
    for each in reversed(rounds):
        if each.recall is None or each.recall < recall:
            break
        found = each
    return found


class Trial(NamedTuple):
    """What is kept of a run, whose hosts are too large to keep."""

    seed: int
    rounds: list[Round]

    @property
    def outcomes(self) -> dict[str, float | None]:
        values = asdict(self.rounds[-1]) | {"rounds": len(self.rounds)}
        if good := first_lasting(self.rounds, GOOD_RECALL):
            costs = asdict(good) | {"rounds": good.round}
            values |= {f"{name}_to_95": cost for name, cost in costs.items()}
        return {name: values.get(name) for name in OUTCOMES}


@dataclass(frozen=True, slots=True, eq=False)
class Variant:
    """Runs that differ only in their seeds."""

    settings: Settings
    hosts: int
    scenario: Scenario  # Without the events that came after the end.
    load: NDArray[np.int64]  # The asks that each peer answered, in the first run.
    trials: list[Trial] = field(default_factory=list)

    @property
    def choices(self) -> dict[str, Any]:
        return {**self.settings.record(), "hosts": self.hosts, "faults": str(self.scenario)}

    def estimates(self) -> dict[str, Estimate | None]:
        """Each over the runs that have it: one that ends below 0.95 has no rounds to 0.95."""
        outcomes = [trial.outcomes for trial in self.trials]
        found = {name: [v for o in outcomes if (v := o[name]) is not None] for name in OUTCOMES}
        return {name: estimate(values) if values else None for name, values in found.items()}


class Experiment:
    """Runs on one data set. The first is the one that is shown in detail."""

    def __init__(self, first: "Run") -> None:
        self.dataset, self.graph, self.alive = first.dataset, first.graph, first.population.alive
        self.sampled = first.referee is not None and first.referee.sampled
        self.caveats: list[str] = []
        self._variants: dict[object, Variant] = {}
        self.first = self.add(first)

    def add(self, run: "Run") -> Variant:
        met = [event for event in run.scenario.events if event.at <= len(run.rounds)]
        scenario = replace(run.scenario, events=met)
        variant = Variant(run.settings, len(run.hosts), scenario, run.asks_answered())
        variant = self._variants.setdefault((*variant.choices.values(), run.scenario), variant)
        # A repeat would narrow the intervals, and add nothing.
        if all(trial.seed != run.seed for trial in variant.trials):
            variant.trials.append(Trial(run.seed, run.rounds))
        self.caveats += [caveat for caveat in run.caveats if caveat not in self.caveats]
        return variant

    @property
    def variants(self) -> dict[str, Variant]:
        """By a label that says what sets each apart, or else names its protocol."""
        labeled, varied = {}, self.varied or ["protocol"]
        for number, variant in enumerate(self._variants.values(), 1):
            choices = variant.choices
            label = ", ".join(
                f"{choices[name] or 'no faults'}"
                if name in ("protocol", "metric", "faults")
                else f"{name}={choices[name]}"
                for name in varied
            )
            labeled[f"{label} ({number})" if label in labeled else label] = variant
        return labeled

    @property
    def varied(self) -> list[str]:
        choices = [variant.choices for variant in self._variants.values()]
        return [name for name in choices[0] if len({each[name] for each in choices}) > 1]

    @property
    def run_count(self) -> int:
        return sum(len(variant.trials) for variant in self._variants.values())

    @property
    def method(self) -> str:
        """How the figures came about, in words."""
        seeds = len(self.first.trials)
        return f"Means of {seeds} seeds, with 95% intervals." if seeds > 1 else "One seed."

    def comparison(self) -> list[list[str]]:
        """A table for people: a row for each outcome, with a column for each variant."""
        variants = self._variants.values()
        columns = [(variant.estimates(), len(variant.trials)) for variant in variants]
        return [
            [words, *(_shown(estimates[name], decimals, runs) for estimates, runs in columns)]
            for name, (words, decimals) in OUTCOMES.items()
            if "bytes" not in name or any(variant.hosts > 1 for variant in variants)
        ]

    def record(self) -> dict[str, Any]:
        """All that it takes to run it again, and what came of it."""
        names = dict.fromkeys(["protocol", *self.varied])
        return {
            **self._origin(),
            "hosts": self.first.hosts,
            "settings": self.first.settings.record(),
            "seed": self.first.trials[0].seed,
            "scenario": asdict(self.first.scenario),
            "caveats": self.caveats,
            "means": {
                label: {name: e and e._asdict() for name, e in variant.estimates().items()}
                for label, variant in self.variants.items()
            },
            "runs": [
                {name: variant.choices[name] for name in names}
                | {"seed": trial.seed, **trial.outcomes}
                for variant in self._variants.values()
                for trial in variant.trials
            ],
        }

    def frame(self, by_round: bool = False) -> "pl.DataFrame":
        """A row for each run, or for each round of each: what was varied first, the rest last."""
        import polars as pl

        names, origin, rows = dict.fromkeys(["protocol", *self.varied]), self._origin(), []
        for variant in self._variants.values():
            choices = variant.choices
            for trial in variant.trials:
                results = map(asdict, trial.rounds) if by_round else [trial.outcomes]
                rows += [names | {"seed": trial.seed} | each | choices | origin for each in results]
        frame = pl.DataFrame(rows, infer_schema_length=None)
        return frame.cast({pl.Null: pl.Float64})  # A result that no run reached is still a number.

    def _origin(self) -> dict[str, Any]:
        return {"version": version("gossipknn"), "checksum": self.dataset.checksum}


def _shown(found: Estimate | None, decimals: int, runs: int) -> str:
    if found is None:
        return "not reached"
    if found.high is None:
        decimals = 0 if found.mean.is_integer() and decimals == 1 else decimals
    margin = "" if found.high is None else f" ± {found.high - found.mean:,.{decimals}f}"
    part = f" ({found.runs} of {runs} runs)" if found.runs < runs else ""
    return f"{found.mean:,.{decimals}f}{margin}{part}"
