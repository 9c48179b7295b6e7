"""Choose each method's setting on validation ratings, and then mark it on the test ratings."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any, Literal

from gossipknn.core.settings import Settings
from gossipknn.evaluation.central import EASE_PENALTIES, VOTE_KS, Central
from gossipknn.evaluation.exam import Exam, Marks
from gossipknn.evaluation.gossip import gossip
from gossipknn.evaluation.splits import Split

LABELS = {
    "ndcg": "nDCG@10",
    "recall": "recall@10",
    "coverage": "coverage",
    "rmse": "RMSE",
    "validation_ndcg": "validation",
}
# Fixed, so that one command gives one table on any machine.
_MOST_EASE_BYTES = 2 * 10**9


@dataclass(frozen=True, slots=True)
class Result:
    method: Literal["gossip", "userknn", "ease", "popular"]
    marks: Marks  # On the test ratings.
    k: int | None = None
    penalty: int | None = None
    validation_ndcg: float | None = None  # Of gossip, if there were several k to choose from.
    chosen: bool = True  # False for a k that lost on the validation ratings.

    @property
    def setting(self) -> str:
        if self.k:
            was_chosen = self.chosen and self.validation_ndcg is not None
            return f"k = {self.k}{', chosen' if was_chosen else ''}"
        return f"penalty {self.penalty}" if self.penalty else ""

    def record(self) -> dict[str, Any]:
        fields = asdict(self)
        return {"method": self.method, "k": self.k, **fields.pop("marks"), **fields}


@dataclass(frozen=True, slots=True)
class Evaluation:
    results: list[Result]
    users: int  # How many were tested.
    protocol: str  # How, in a sentence or two.
    notes: list[str]

    @property
    def chosen(self) -> Result:
        return next(each for each in self.results if each.method == "gossip" and each.chosen)

    def record(self) -> dict[str, Any]:
        results = [result.record() for result in self.results]
        return {**asdict(self), "results": results, "chosen_k": self.chosen.k}

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Headers and rows. A column that would be empty is left out."""
        records = [result.record() for result in self.results]
        keys = [key for key in LABELS if any(record[key] is not None for record in records)]
        rows = [
            [result.method, result.setting]
            + ["" if record[key] is None else f"{record[key]:.4f}" for key in keys]
            for result, record in zip(self.results, records, strict=True)
        ]
        return ["method", "setting", *(LABELS[key] for key in keys)], rows


def evaluate(
    split: Split,
    settings: Settings,
    ks: Sequence[int] = (),
    *,
    users: int = 2000,
    seed: int = 0,
    on_step: Callable[[str], object] = lambda _: None,
) -> Evaluation:
    """Mark gossip at each of `ks`, or else at `settings.k`, and the central methods."""
    plans = [replace(settings, k=k) for k in sorted(set(ks))] or [settings]
    test, validation = Exam(split, users, seed), Exam(split.validation(seed), users, seed)
    results = _gossip_results(test, validation, plans, seed, on_step)
    central, rehearsal, notes = Central(test), Central(validation), []

    on_step("tuning the central vote")
    k = _climb(VOTE_KS, 50, lambda k: validation.ndcg_of(rehearsal.vote(k)))
    results.append(Result("userknn", test.mark(central.vote(k)), k=k))
    if central.ease_bytes <= _MOST_EASE_BYTES:
        on_step("tuning EASE")
        penalty = _climb(EASE_PENALTIES, 128, lambda p: validation.ndcg_of(rehearsal.ease(p)))
        results.append(Result("ease", test.mark(central.ease(penalty)), penalty=penalty))
    else:
        notes.append(
            f"EASE was skipped: it would take {central.ease_bytes / 1e9:,.1f} GB of memory, "
            f"and is allowed {_MOST_EASE_BYTES / 1e9:g}."
        )
    results.append(Result("popular", test.mark(central.popular())))

    least = split.test.values[split.test.values >= test.relevant_from].min()
    relevant = f"Those of {least:g} or more" if split.test.has_stars else "All"
    protocol = (
        f"Tested on {split.description}, for {len(test.rows):,} users. {relevant} are relevant."
    )
    return Evaluation(results, len(test.rows), protocol, notes)


def _gossip_results(
    test: Exam, validation: Exam, plans: list[Settings], seed: int, on_step: Callable[[str], object]
) -> list[Result]:
    def marks(exam: Exam, plan: Settings) -> Marks:
        on_step(f"gossiping with k = {plan.k}{' for validation' if exam is validation else ''}")
        return exam.mark(gossip(exam.train, plan, seed), with_stars=exam is test)

    tried = {plan.k: marks(validation, plan).ndcg for plan in plans if len(plans) > 1}
    best = max(tried, key=tried.__getitem__, default=plans[0].k)
    return [
        Result("gossip", marks(test, p), p.k, validation_ndcg=tried.get(p.k), chosen=p.k == best)
        for p in plans
    ]


def _climb(choices: Sequence[int], start: int, merit: Callable[[int], float]) -> int:
    """A choice with none better within two steps, as a single step may be uphill only by noise."""
    merit, best = cache(merit), start
    while True:
        at = choices.index(best)
        better = max([best, *choices[max(at - 2, 0) : at + 3]], key=merit)
        if better == best:
            return best
        best = better
