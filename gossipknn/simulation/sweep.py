"""A run for every combination of some choices, on the same seeds."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gossipknn.core.settings import Settings
from gossipknn.data.dataset import Dataset
from gossipknn.errors import InputError
from gossipknn.simulation.experiment import Experiment
from gossipknn.simulation.measuring import Round
from gossipknn.simulation.run import (
    NO_FAULTS,
    AnyScenario,
    Run,
    dataset_from,
    scenario_from,
    settings_from,
    simulate,
)
from gossipknn.simulation.scenario import Scenario

if TYPE_CHECKING:
    import polars as pl

MAX_RUNS = 100_000

# Given "run 2 of 6", it gives what to call with each of that run's rounds.
Progress = Callable[[str], AbstractContextManager[Callable[[Round], object]]]


class Plan(NamedTuple):
    settings: Settings
    hosts: int | None
    scenario: Scenario
    seed: int


def sweep(
    ratings: Any,
    settings: Settings | None = None,
    *,
    columns: str | None = None,
    seeds: int | Iterable[int] = 1,
    rounds: int | None = None,
    hosts: int | Sequence[int] | None = None,
    scenario: AnyScenario | Sequence[AnyScenario] = NO_FAULTS,
    by_round: bool = False,
    **choices: object,
) -> "pl.DataFrame":
    """Simulate every combination of some settings, as in `sweep("ml-100k", k=[10, 20], seeds=5)`.

    Args:
        ratings: Whatever `simulate` takes.
        settings: Those that are not varied, if not the defaults.
        columns: A table's columns, as in "who,film,stars", and the options that `load` lists.
        seeds: How many to run each combination on, from 0 up, or the seeds themselves.
        rounds: Run exactly this many. Otherwise the scenario's, or until the peers have settled.
        hosts: How many hosts carry the peers, or a list of such numbers to try.
        scenario: A `Scenario`, an `Event` or a file's path, or a list of those to try in turn.
        by_round: Give a row for each round of each run, with the fields of a `Round`.
        choices: Settings by name, each with one value or a list of values to try.

    Returns:
        A polars frame with a row for each run: what was varied, the seed, the results, and all
        else that it takes to run it again.
    """
    scenarios = [scenario_from(each) for each in _listed("scenario", scenario)]
    plans = plans_for(
        [settings_from(settings, each) for each in combinations(choices)],
        _listed("hosts", hosts),
        [replace(each, rounds=rounds) if rounds is not None else each for each in scenarios],
        _listed("seeds", range(seeds) if isinstance(seeds, int) else seeds),
    )
    return experiment_on(dataset_from(ratings, columns), plans).frame(by_round)


def combinations(choices: Mapping[str, object]) -> list[dict[str, object]]:
    lists = [_listed(name, values) for name, values in choices.items()]
    _check_size(lists)
    return [dict(zip(choices, values, strict=True)) for values in product(*lists)]


def plans_for(
    settings: Sequence[Settings],
    hosts: Sequence[int | None],
    scenarios: Sequence[Scenario],
    seeds: Sequence[int],
) -> list[Plan]:
    _check_size([settings, hosts, scenarios, seeds])
    return [Plan(*each) for each in product(settings, hosts, scenarios, seeds)]


def experiment_on(
    dataset: Dataset,
    plans: Sequence[Plan],
    progress: Progress = lambda _: nullcontext(lambda _: None),
) -> Experiment:
    def run(number: int) -> Run:
        with progress(f"run {number + 1} of {len(plans)}" if len(plans) > 1 else "") as show:
            return simulate(dataset, **plans[number]._asdict(), on_round=show)

    experiment = Experiment(run(0))
    for number in range(1, len(plans)):
        experiment.add(run(number))
    return experiment


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    if not (listed := list(values)):
        raise InputError(f"there is nothing to try for {name}: give it a value or more")
    return listed


def _check_size(lists: Sequence[Sequence[object]]) -> None:
    if (runs := math.prod(map(len, lists))) > MAX_RUNS:
        raise InputError(f"that makes {runs:,} runs, and the most is {MAX_RUNS:,}: vary less")
