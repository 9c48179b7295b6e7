"""An experiment as one page of plots."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from markupsafe import Markup
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter, PercentFormatter
from numpy.typing import NDArray

from gossipknn.core.settings import PROTOCOLS
from gossipknn.pages.page import write_page
from gossipknn.pages.plots import COLORS, FULL, MUTED, plot
from gossipknn.simulation.experiment import GOOD_RECALL, Experiment, Trial, estimate
from gossipknn.simulation.shape import Map, health_of, links_of, map_of

_COLOR_OF = dict(zip(PROTOCOLS, COLORS, strict=False))
_MOST_FAULTS_NAMED = 8  # On a plot. The page lists them all.
_MOST_POINTS = 1_000  # On a curve, however many rounds or peers it stands for.


def write_report(path: Path, experiment: Experiment, name: str) -> None:
    """`name` is what to call the ratings."""
    first, graph = experiment.first, None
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
    anyone_left = any(each.dead_neighbors for each in first.rounds)
    write_page(
        path,
        "simulation/report.html",
        name=name,
        experiment=experiment,
        settings=first.settings.record() | {"protocol": ", ".join(experiment.trials)},
        recall=_recall_by_round(experiment),
        dead_neighbors=_dead_neighbors(experiment) if anyone_left else None,
        traffic=_recall_by_traffic(experiment),
        graph=graph,
    )


def _recall_by_round(experiment: Experiment) -> Markup:
    with plot("Round", "Recall", FULL) as drawn:
        _by_round(drawn.axes, experiment, "recall")
        _frame_recall(drawn.axes)
    return drawn.svg


def _dead_neighbors(experiment: Experiment) -> Markup:
    with plot("Round", "Dead neighbors", (FULL[0], 2.2)) as drawn:
        _by_round(drawn.axes, experiment, "dead_neighbors")
        drawn.axes.set_ylim(bottom=0)
        drawn.axes.yaxis.set_major_formatter(PercentFormatter(1))
    return drawn.svg


def _recall_by_traffic(experiment: Experiment) -> Markup:
    with plot("Ratings sent per peer", "Recall") as drawn:
        for protocol, trials in experiment.trials.items():
            sent, recall = (_series(trials, name).mean(axis=0) for name in ("ratings", "recall"))
            drawn.axes.plot(sent, recall, ".-", color=_COLOR_OF[protocol], label=protocol)
        drawn.axes.set_xlim(left=0)
        drawn.axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        _frame_recall(drawn.axes)
    return drawn.svg


def _load(experiment: Experiment) -> Markup:
    with plot("Peers, busiest first", "Asks answered") as drawn:
        for protocol, answered in experiment.loads.items():
            counts = np.sort(answered)[::-1]
            ranks = np.unique(np.geomspace(1, len(counts), _MOST_POINTS).round().astype(int))
            label = f"{protocol}: mean {counts.mean():,.0f}, most {counts[0]:,}"
            drawn.axes.plot(ranks, counts[ranks - 1], color=_COLOR_OF[protocol], label=label)
        drawn.axes.set(xscale="log", ylim=(0, None))
        drawn.axes.xaxis.set(major_formatter="{x:,g}", minor_formatter=NullFormatter())
        drawn.axes.legend(loc="upper right")
    return drawn.svg


def _in_degrees(in_degrees: NDArray[np.int64]) -> Markup:
    with plot("Lists that a peer is in", "Peers", (5.2, 2.6)) as drawn:
        edges = np.arange(0, in_degrees.max() + (step := in_degrees.max() // 60 + 1) + 1, step)
        drawn.axes.stairs(np.histogram(in_degrees, edges)[0], edges, fill=True)
        drawn.axes.set(yscale="log", ylim=(0.5, None))
        drawn.axes.yaxis.set(major_formatter="{x:,g}", minor_formatter=NullFormatter())
    return drawn.svg


def _picture(drawn: Map) -> Markup:
    with plot(size=(5.2, 5.2)) as picture:
        # One line that is broken after each link: as many separate ones would swell the page.
        gaps = np.full((len(drawn.links), 1, 2), np.nan)
        line = np.hstack([drawn.places[drawn.links], gaps]).reshape(-1, 2)
        picture.axes.plot(*line.T, color="#c4c9d2", linewidth=0.35, zorder=1)
        colors = colormaps["tab10"](drawn.groups % 10)
        areas = 26 * np.sqrt(drawn.sizes / drawn.sizes.mean())
        x, y = drawn.places.T
        picture.axes.scatter(x, y, s=areas, c=colors, edgecolors="white", lw=0.3, zorder=2)
        picture.axes.set_axis_off()
    return picture.svg


def _by_round(axes: Axes, experiment: Experiment, name: str) -> None:
    for protocol, trials in experiment.trials.items():
        rounds, values = _series(trials, "round")[0], _series(trials, name)
        axes.plot(rounds, values.mean(axis=0), color=_COLOR_OF[protocol], label=protocol)
        if len(trials) > 1:
            _, lows, highs, _ = zip(*map(estimate, values.T.tolist()), strict=True)
            axes.fill_between(rounds, lows, highs, color=_COLOR_OF[protocol], alpha=0.2, lw=0)
    last = max(min(len(trial.rounds) for trial in trials) for trials in experiment.trials.values())
    axes.set_xlim(0, last)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    _mark_faults(axes, experiment, last)


def _mark_faults(axes: Axes, experiment: Experiment, last: int) -> None:
    labels = defaultdict(list)
    for event in (event for event in experiment.scenario.events if event.at <= last):
        # An event strikes between two rounds, just after the last one that it spares.
        axes.axvspan(event.at - 1, event.at - 1 + event.rounds, color=COLORS[4], alpha=0.16, lw=0)
        labels[event.at - 1].append(event.label)
    if sum(map(len, labels.values())) <= _MOST_FAULTS_NAMED:
        above = axes.secondary_xaxis("top")
        above.set_ticks(list(labels), ["\n".join(texts) for texts in labels.values()], ha="left")
        above.set_frame_on(False)


def _frame_recall(axes: Axes) -> None:
    axes.axhline(GOOD_RECALL, color=MUTED, linestyle=":", linewidth=1, label=str(GOOD_RECALL))
    axes.set_ylim(0, 1.02)
    axes.legend(loc="best")


def _series(trials: list[Trial], name: str) -> NDArray[np.float64]:
    """(trials, points), for the rounds that all of them ran, or an even spread of those."""
    length = min(len(trial.rounds) for trial in trials)
    places = np.linspace(0, length - 1, min(length, _MOST_POINTS)).round().astype(int).tolist()
    return np.array([[getattr(trial.rounds[at], name) for at in places] for trial in trials])
