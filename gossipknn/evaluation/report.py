"""An evaluation as one page, with plots against k."""

from dataclasses import asdict
from pathlib import Path

from markupsafe import Markup

from gossipknn.evaluation.evaluate import LABELS, Evaluation, Result
from gossipknn.pages.page import write_page
from gossipknn.pages.plots import COLORS, plot

_BASELINE_COLORS = dict(zip(["userknn", "ease", "popular"], COLORS[1:], strict=False))


def write_report(path: Path, evaluation: Evaluation, name: str) -> None:
    marks = [mark for mark, value in asdict(evaluation.chosen.marks).items() if value is not None]
    plots = {mark: _against_k(evaluation, mark) for mark in marks}
    write_page(path, "evaluation/report.html", name=name, evaluation=evaluation, plots=plots)


def _against_k(evaluation: Evaluation, mark: str) -> Markup:
    ours = [result for result in evaluation.results if result.method == "gossip"]
    ks, chosen = [result.k or 0 for result in ours], evaluation.chosen

    def value(result: Result) -> float:
        return float(getattr(result.marks, mark))

    with plot("neighbors per peer (k)", LABELS[mark]) as drawn:
        axes = drawn.axes
        axes.plot(ks, [value(result) for result in ours], "o-", label="gossip", zorder=3)
        axes.plot(chosen.k or 0, value(chosen), "o", color=COLORS[0], markersize=13, alpha=0.3)
        for result in evaluation.results[len(ours) :]:
            if getattr(result.marks, mark) is not None:
                color = _BASELINE_COLORS[result.method]
                axes.axhline(value(result), color=color, ls="--", lw=1.5, label=result.method)
        axes.set_xscale("log")
        axes.set_xticks(ks, map(str, ks))
        axes.minorticks_off()
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)
    return drawn.svg
