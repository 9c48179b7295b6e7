"""An evaluation as one page, with plots against k and by round."""

from math import nan
from pathlib import Path

from markupsafe import Markup

from gossipknn.evaluation.evaluate import LABELS, Evaluation
from gossipknn.pages.page import write_page
from gossipknn.pages.plots import COLORS, Plot, plot

_BASELINES = ["userknn", "ease", "popular", "central", "als"]
_BASELINE_COLORS = dict(zip(_BASELINES, COLORS[1:], strict=True))


def write_report(path: Path, evaluation: Evaluation, name: str) -> None:
    marks = [mark for mark in LABELS if getattr(evaluation.chosen.marks, mark) is not None]
    write_page(
        path,
        "evaluation/report.html",
        name=name,
        evaluation=evaluation,
        caveats=evaluation.notes,
        against_k={mark: _against_k(evaluation, mark) for mark in marks},
        by_round={mark: _by_round(evaluation, mark) for mark in marks if evaluation.chosen.rounds},
    )


def _against_k(evaluation: Evaluation, mark: str) -> Markup:
    ours = [result for result in evaluation.results if result.method == "gossip"]
    ks, chosen = [result.k or 0 for result in ours], evaluation.chosen
    with plot("neighbors per peer (k)", LABELS[mark]) as drawn:
        axes, values = drawn.axes, [getattr(result.marks, mark) for result in ours]
        axes.plot(ks, values, "o-", label="gossip", zorder=3)
        ring = chosen.k or 0, getattr(chosen.marks, mark)
        axes.plot(*ring, "o", color=COLORS[0], markersize=13, alpha=0.3)
        axes.set_xscale("log")
        axes.set_xticks(ks, map(str, ks))
        axes.minorticks_off()
        _add_baselines(drawn, evaluation, mark)
    return drawn.svg


def _by_round(evaluation: Evaluation, mark: str) -> Markup:
    stages = evaluation.chosen.rounds
    values = [getattr(each.marks, mark) if each.marks.answered else nan for each in stages]
    with plot("round", LABELS[mark]) as drawn:
        drawn.axes.plot([each.round for each in stages], values, ".-", label="gossip", zorder=3)
        drawn.axes.locator_params("x", integer=True)
        _add_baselines(drawn, evaluation, mark)
    return drawn.svg


def _add_baselines(drawn: Plot, evaluation: Evaluation, mark: str) -> None:
    for result in evaluation.results:
        if result.method != "gossip" and (value := getattr(result.marks, mark)) is not None:
            color = _BASELINE_COLORS[result.method]
            drawn.axes.axhline(value, color=color, ls="--", lw=1.5, label=result.method)
    drawn.add_legend()
