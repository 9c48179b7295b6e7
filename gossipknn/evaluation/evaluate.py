"""Choose each method's setting on validation ratings, and then mark it on the test ratings."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, Literal

from gossipknn.core.settings import Settings
from gossipknn.evaluation.central import ALS_CHOICES, EASE_PENALTIES, VOTE_KS, Central
from gossipknn.evaluation.exam import Exam, Marks
from gossipknn.evaluation.gossip import gossiping, peers_of
from gossipknn.evaluation.splits import Split
from gossipknn.simulation.run import NO_FAULTS, AnyScenario, Run
from gossipknn.simulation.scenario import Scenario

LABELS = {
    "ndcg": "nDCG@10",
    "ndcg_few": "few",
    "recall": "recall@10",
    "coverage": "coverage",
    "top100_share": "top 100",
    "rmse": "RMSE",
}
# Fixed, so that one command gives one table on any machine.
_MOST_EASE_BYTES = 2 * 10**9
_MOST_CENTRAL_RATINGS = 3_000_000  # Our recommender reads them all for each user.

OnStep = Callable[[str], object]


@dataclass(frozen=True, slots=True)
class Stage:
    """How good the peers' films were after some round."""

    round: int
    marks: Marks

    def record(self) -> dict[str, Any]:
        return {"round": self.round, **asdict(self.marks)}


@dataclass(frozen=True, slots=True)
class Result:
    method: Literal["gossip", "userknn", "ease", "popular", "central", "als"]
    marks: Marks  # On the test ratings.
    k: int | None = None
    penalty: int | None = None
    validation_ndcg: float | None = None  # Of gossip, if there were several k to choose from.
    chosen: bool = True  # False for a k that lost on the validation ratings.
    als: dict[str, int] | None = None  # Its settings.
    rounds: list[Stage] = field(default_factory=list)  # Of gossip, if marked on the way.

    @property
    def setting(self) -> str:
        if self.k:
            was_chosen = self.chosen and self.validation_ndcg is not None
            return f"k = {self.k}{', chosen' if was_chosen else ''}"
        if self.als:
            return f"{self.als['factors']} factors"
        return f"penalty {self.penalty}" if self.penalty else ""

    def record(self) -> dict[str, Any]:
        fields = asdict(self)
        fields["rounds"] = [stage.record() for stage in self.rounds]
        return {"method": self.method, "k": self.k, **fields.pop("marks"), **fields}


@dataclass(frozen=True, slots=True)
class Evaluation:
    results: list[Result]
    users: int  # How many were tested.
    protocol: str  # How, in a few sentences.
    notes: list[str]  # All that a reader of its figures should know.

    @property
    def chosen(self) -> Result:
        return next(each for each in self.results if each.method == "gossip" and each.chosen)

    def record(self) -> dict[str, Any]:
        results = [result.record() for result in self.results]
        return {**asdict(self), "results": results, "chosen_k": self.chosen.k}

    def table(self) -> tuple[list[str], list[list[str]]]:
        names = [[result.method, result.setting] for result in self.results]
        return _table(["method", "setting"], names, [result.record() for result in self.results])

    def table_by_round(self) -> tuple[list[str], list[list[str]]]:
        """Of the chosen k."""
        stages = self.chosen.rounds
        names = [[str(stage.round), f"{stage.marks.answered:.0%}"] for stage in stages]
        return _table(["round", "online"], names, [stage.record() for stage in stages])


def evaluate(
    split: Split,
    settings: Settings,
    ks: Sequence[int] = (),
    *,
    users: int = 2000,
    seed: int = 0,
    scenario: AnyScenario = NO_FAULTS,
    hosts: int | None = None,
    every: int | None = None,
    variety: bool = False,
    baselines: bool = True,
    on_step: OnStep = lambda _: None,
) -> Evaluation:
    """Mark gossip at each of `ks`, or else at `settings.k`, and the central methods.

    Gossip is marked when its run ends, and on the way after `every` so many rounds.
    """
    plans = [replace(settings, k=k) for k in sorted(set(ks))] or [settings]
    test, validation = Exam(split, users, seed), Exam(split.validation(seed), users, seed)
    notes: list[str] = []

    def sit(exam: Exam, plan: Settings, every: int | None) -> tuple[Run, list[Stage]]:
        on_step(f"gossiping with k = {plan.k}{' for validation' if exam is validation else ''}")
        run = Run(exam.train, plan, seed=seed, hosts=hosts, scenario=scenario, measure=False)
        mark = partial(exam.mark, peers_of(run, exam.train, variety), with_stars=exam is test)
        stages = [Stage(at, mark()) for at in gossiping(run) if every and at % every == 0]
        if not stages or stages[-1].round < len(run.rounds):
            stages.append(Stage(len(run.rounds), mark()))
        return run, stages

    tried = {p.k: sit(validation, p, None)[1][-1].marks.ndcg for p in plans if len(plans) > 1}
    best = max(tried, key=tried.__getitem__, default=plans[0].k)
    results = []
    for plan in plans:
        run, stages = sit(test, plan, every)
        marks, rounds = stages[-1].marks, stages if every else []
        result = Result("gossip", marks, plan.k, validation_ndcg=tried.get(plan.k), rounds=rounds)
        results.append(replace(result, chosen=plan.k == best))
        notes += run.caveats
        if marks.answered < 1:
            notes.append(
                f"with k = {plan.k}, gossip is marked on the {marks.answered:.0%} of the users who "
                "end online, and any other method on all"
            )
    if baselines:
        results += _central_results(test, validation, notes, on_step)
    if variety:
        notes.append("gossip was asked for variety, and no other method")
    protocol = _protocol(split, test, run.scenario, tried)
    return Evaluation(results, len(test.rows), protocol, list(dict.fromkeys(notes)))


def _protocol(split: Split, test: Exam, scenario: Scenario, tried: dict[int, float]) -> str:
    least = split.test.values[split.test.values >= test.relevant_from].min()
    sentences = [
        f"Tested on {split.description}, for {len(test.rows):,} users.",
        f"Those of {least:g} or more are relevant."
        if split.test.has_stars
        else "All are relevant.",
        f'"Few" is nDCG@10 for users with at most {test.few:,} ratings to learn from, and '
        '"top 100" the share of places that the 100 most rated items take.',
    ]
    if scenario.events:
        sentences.append(f"Gossip met {', '.join(map(str, scenario.events))}.")
    if tried:
        marks = ", ".join(f"{ndcg:.4f} with k = {k}" for k, ndcg in tried.items())
        sentences.append(f"On validation, nDCG@10 was {marks}.")
    return " ".join(sentences)


def _central_results(
    test: Exam, validation: Exam, notes: list[str], on_step: OnStep
) -> list[Result]:
    """Each is tuned on `validation`. `notes` is told of any that is skipped."""
    central, rehearsal = Central(test), Central(validation)
    on_step("tuning the central vote")
    k = _climb(VOTE_KS, 50, lambda k: validation.ndcg_of(rehearsal.vote(k)))
    results = [Result("userknn", test.mark(central.vote(k)), k=k)]
    if central.ease_bytes <= _MOST_EASE_BYTES:
        on_step("tuning EASE")
        penalty = _climb(EASE_PENALTIES, 128, lambda p: validation.ndcg_of(rehearsal.ease(p)))
        results.append(Result("ease", test.mark(central.ease(penalty)), penalty=penalty))
    else:
        notes.append(
            f"EASE was skipped: it would take {central.ease_bytes / 1e9:,.1f} GB of memory, "
            f"and is allowed {_MOST_EASE_BYTES / 1e9:g}"
        )
    results.append(Result("popular", test.mark(central.popular())))
    if len(test.train.values) > _MOST_CENTRAL_RATINGS:
        notes.append(f"central and als were skipped: over {_MOST_CENTRAL_RATINGS:,} ratings")
        return results
    on_step("trying our recommender on all the ratings")
    results.append(Result("central", test.mark(central.ours())))
    if find_spec("implicit"):
        on_step("tuning ALS")
        als = _tuned_als(validation, rehearsal)
        results.append(Result("als", test.mark(central.als(**als)), als=als))
    return results


def _tuned_als(validation: Exam, rehearsal: Central) -> dict[str, int]:
    """One setting after another, as a whole grid would take hundreds of fits."""
    best = {name: choices[2] for name, choices in ALS_CHOICES.items()}
    ndcg = cache(lambda **settings: validation.ndcg_of(rehearsal.als(**settings)))

    def merit(name: str, value: int) -> float:
        return ndcg(**best | {name: value})

    for name, choices in reversed(ALS_CHOICES.items()):
        best[name] = _climb(choices, best[name], partial(merit, name), reach=1)
    return best


def _climb(
    choices: Sequence[int], start: int, merit: Callable[[int], float], reach: int = 2
) -> int:
    """A choice with none better within reach. A single step may be downhill only by noise."""
    merit, best = cache(merit), start
    while True:
        at = choices.index(best)
        better = max([best, *choices[max(at - reach, 0) : at + reach + 1]], key=merit)
        if better == best:
            return best
        best = better


def _table(
    headers: list[str], names: list[list[str]], records: list[dict[str, Any]]
) -> tuple[list[str], list[list[str]]]:
    """Headers and rows. A column that would be empty is left out."""
    keys = [key for key in LABELS if any(record[key] is not None for record in records)]
    rows = [
        name + ["" if record[key] is None else f"{record[key]:.4f}" for key in keys]
        for name, record in zip(names, records, strict=True)
    ]
    return [*headers, *(LABELS[key] for key in keys)], rows
