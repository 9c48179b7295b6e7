"""An experiment as one page of plots, or as a few plots in a notebook."""

from collections.abc import Iterator
from itertools import cycle, product
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter, PercentFormatter
from numpy.typing import NDArray

from gossipknn.core.settings import protocol_of
from gossipknn.pages.page import rendered, write_page
from gossipknn.pages.plots import COLORS, MUTED, SIZE, plot
from gossipknn.simulation.experiment import GOOD_RECALL, Experiment, Trial, Variant, estimate
from gossipknn.simulation.scenario import Event
from gossipknn.simulation.shape import Map, health_of, links_of, map_of

_FAULT_COLORS = ("#e69f00", "#667085", "#cc79a7", "#56b4e9")  # With more faults, all get the first.
_MOST_POINTS = 1_000  # On a curve, however many rounds or peers it stands for.


def write_report(path: Path, experiment: Experiment, name: str) -> None:
    """`name` is what to call the ratings."""
    graph = None
    if experiment.alive.any():
        links = links_of(experiment.graph, experiment.alive)
        health, drawn = health_of(links), map_of(links)
        graph = {
            "health": health,
            "median": np.median(health.in_degrees),
            "in_degrees": _in_degrees(health.in_degrees),
            "load": _load(experiment),
            "dots": len(drawn.sizes),
            "picture": _picture(drawn),
        }
    choices = [variant.choices for variant in experiment.variants.values()]
    write_page(
        path,
        "simulation/report.html",
        name=name,
        experiment=experiment,
        caveats=experiment.caveats,
        choices={key: list(dict.fromkeys(each[key] for each in choices)) for key in choices[0]},
        protocols={protocol_of(v.settings.protocol): None for v in experiment.variants.values()},
        plots=_plots(experiment),
        graph=graph,
    )


def notebook_view(experiment: Experiment) -> str:
    return rendered("simulation/notebook.html", experiment=experiment, plots=_plots(experiment))


def _plots(experiment: Experiment) -> dict[str, Markup]:
    """Those by round that have something to show."""
    trials = [trial for variant in experiment.variants.values() for trial in variant.trials]
    plots = {"recall": _recall_by_round(experiment), "traffic": _recall_by_traffic(experiment)}
    if any(each.dead_neighbors for trial in trials for each in trial.rounds):
        plots["dead"] = _by_round(
            experiment, "dead_neighbors", "Dead neighbors", PercentFormatter(1)
        )
    if len({each.alive for trial in trials for each in trial.rounds}) > 1:
        plots["alive"] = _by_round(experiment, "alive", "Peers alive", EngFormatter(sep=""))
    return plots


def _recall_by_round(experiment: Experiment) -> Markup:
    with plot("Round", "Recall") as drawn:
        _draw_rounds(drawn.axes, experiment, "recall")
        _frame_recall(drawn.axes)
        drawn.add_legend()
    return drawn.svg


def _by_round(experiment: Experiment, name: str, words: str, formatter: Any) -> Markup:
    with plot("Round", words, (SIZE[0], 2.3)) as drawn:
        _draw_rounds(drawn.axes, experiment, name)
        drawn.axes.set_ylim(0, 1.05 * drawn.axes.get_ylim()[1])
        drawn.axes.yaxis.set_major_formatter(formatter)
        drawn.add_legend()
    return drawn.svg


def _recall_by_traffic(experiment: Experiment) -> Markup:
    with plot("Ratings sent per peer", "Recall") as drawn:
        for variant, style in _styled(experiment):
            sent, recall = (_series(variant.trials, n).mean(axis=0) for n in ("ratings", "recall"))
            drawn.axes.plot(sent, recall, marker=".", **style)
        drawn.axes.set_xlim(left=0)
        drawn.axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        _frame_recall(drawn.axes)
        drawn.add_legend()
    return drawn.svg


def _load(experiment: Experiment) -> Markup:
    with plot("Peers, busiest first", "Asks answered") as drawn:
        for variant, style in _styled(experiment):
            if len(counts := np.sort(variant.load)[::-1]):
                ranks = np.unique(np.geomspace(1, len(counts), _MOST_POINTS).round().astype(int))
                style["label"] += f": mean {counts.mean():,.0f}, most {counts[0]:,}"
                drawn.axes.plot(ranks, counts[ranks - 1], **style)
        drawn.axes.set(xscale="log", ylim=(0, None))
        drawn.axes.xaxis.set(major_formatter="{x:,g}", minor_formatter=NullFormatter())
        drawn.add_legend()
    return drawn.svg


def _in_degrees(in_degrees: NDArray[np.int64]) -> Markup:
    with plot("Lists that a peer is in", "Peers", (SIZE[0], 2.3)) as drawn:
        edges = np.arange(0, in_degrees.max() + (step := in_degrees.max() // 60 + 1) + 1, step)
        drawn.axes.stairs(np.histogram(in_degrees, edges)[0], edges, fill=True)
        drawn.axes.set(yscale="log", ylim=(0.5, None))
        drawn.axes.yaxis.set(major_formatter="{x:,g}", minor_formatter=NullFormatter())
    return drawn.svg


def _picture(drawn: Map) -> Markup:
    with plot(size=(SIZE[0], SIZE[0])) as picture:
        # One line that is broken after each link: as many separate ones would swell the page.
        gaps = np.full((len(drawn.links), 1, 2), np.nan)
        line = np.hstack([drawn.places[drawn.links], gaps]).reshape(-1, 2)
        picture.axes.plot(*line.T, color="#c4c9d2", linewidth=0.35, zorder=1)
        colors = colormaps["tab10"](drawn.groups % 10)
        areas = 20 * np.sqrt(drawn.sizes / drawn.sizes.mean())
        x, y = drawn.places.T
        picture.axes.scatter(x, y, s=areas, c=colors, edgecolors="white", lw=0.3, zorder=2)
        picture.axes.set_axis_off()
    return picture.svg


def _draw_rounds(axes: Axes, experiment: Experiment, name: str) -> None:
    last, events = 1, dict[Event, None]()
    for variant, style in _styled(experiment):
        rounds, values = _series(variant.trials, "round")[0], _series(variant.trials, name)
        axes.plot(rounds, values.mean(axis=0), marker="." if len(rounds) == 1 else "", **style)
        if len(variant.trials) > 1:
            _, lows, highs, _ = zip(*map(estimate, values.T.tolist()), strict=True)
            axes.fill_between(rounds, lows, highs, color=style["color"], alpha=0.2, lw=0)
        last = max(last, rounds[-1])
        events |= {event: None for event in variant.scenario.events if event.at <= rounds[-1]}
    axes.set_xlim(0, last)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    for number, event in enumerate(events):
        if len(events) <= len(_FAULT_COLORS):
            color, label = _FAULT_COLORS[number], str(event)
        else:
            color, label = _FAULT_COLORS[0], "" if number else "faults, as listed below"
        # An event strikes between two rounds, just after the last one that it spares.
        end = event.last if event.rounds else last
        axes.axvspan(event.at - 1, end, color=color, alpha=0.2, lw=0, label=label)


def _frame_recall(axes: Axes) -> None:
    axes.axhline(GOOD_RECALL, color=MUTED, ls=":", linewidth=1, label=f"recall {GOOD_RECALL}")
    axes.set_ylim(0, 1.02)


def _styled(experiment: Experiment) -> Iterator[tuple[Variant, dict[str, Any]]]:
    looks = cycle(product(("-", "--", "-.", ":"), COLORS))
    for (label, variant), (dashes, color) in zip(experiment.variants.items(), looks, strict=False):
        yield variant, {"label": label, "color": color, "linestyle": dashes}


def _series(trials: list[Trial], name: str) -> NDArray[np.float64]:
    """(trials, points), for the rounds that all ran, or an even spread of those. NaN for None."""
    length = min(len(trial.rounds) for trial in trials)
    places = np.linspace(0, length - 1, min(length, _MOST_POINTS)).round().astype(int).tolist()
    return np.array([[getattr(trial.rounds[at], name) for at in places] for trial in trials], float)
