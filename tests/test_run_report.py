"""The page that `simulate --report` writes, and the figures on it."""

import re
import subprocess

import networkx as nx
import numpy as np
import pytest
from conftest import system_program

from gossipknn.core.settings import PROTOCOLS, Settings
from gossipknn.data.generate import generate
from gossipknn.graph.exact import exact_graph
from gossipknn.simulation.experiment import Experiment
from gossipknn.simulation.report import write_report
from gossipknn.simulation.run import simulate
from gossipknn.simulation.scenario import Event, Fault, Scenario
from gossipknn.simulation.shape import MAP_DOTS, health_of, links_of, map_of

MARKUP = "<script>document.title = 'ran'</script>"


def test_a_browser_shows_the_plots_and_keeps_text_as_text(tmp_path):
    dataset = generate(100)
    scenario = Scenario(MARKUP, rounds=30, events=(Event(Fault.CRASH, 0.4, at=12),))
    first, *others = (
        simulate(dataset, Settings(k=5, protocol=protocol), seed=seed, scenario=scenario)
        for protocol in ("ask", "greedy")
        for seed in range(2)
    )
    experiment = Experiment(first)
    for run in others:
        experiment.add(run)
    write_report(page := tmp_path / "run.html", experiment, MARKUP)

    flags = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path}", "--dump-dom"]
    command = [system_program("chromium"), *flags, page.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert shown.count("<svg") == 7
    assert "<script" not in shown
    assert f"<dd>{first.rounds[-1].recall:.3f}</dd>" in shown
    assert ">40% crash in round 12</text>" in shown
    assert ">greedy</text>" in shown
    assert all(PROTOCOLS[name].description in shown for name in ("ask", "greedy"))
    assert not re.search(r'(href|src)="(?!#|data:)', shown), "the page needs another file"


@pytest.mark.parametrize(("users", "share"), [(1, 0), (5, 1)])
def test_a_graph_with_no_links_or_no_peers_still_has_a_report(tmp_path, users, share):
    dataset, crash = generate(users), Scenario(rounds=6, events=(Event(Fault.CRASH, share, at=6),))
    run = simulate(dataset, Settings(), scenario=crash)
    write_report(page := tmp_path / "run.html", Experiment(run), "few")
    assert not re.search(r"\bnan\b", re.sub(r'"data:[^"]*"', "", page.read_text("utf-8")))


def test_health_agrees_with_networkx_on_the_whole_graph():
    graph = exact_graph(generate(200, items=900, ratings_per_user=2).ratings, 4, "cosine")
    health, whole = health_of(links_of(graph, np.ones(200, bool))), graph.to_networkx()
    sizes = [len(component) for component in nx.weakly_connected_components(whole)]
    lists = [whole.subgraph(whole[id]).to_undirected() for id in whole if len(whole[id]) > 1]
    assert (health.components, health.largest_share) == (len(sizes), max(sizes) / 200)
    assert health.components > 1
    assert health.in_degrees.tolist() == [whole.in_degree(id) for id in graph.ids]
    assert health.mutual_share == pytest.approx(nx.overall_reciprocity(whole))
    assert health.clustering == pytest.approx(np.mean([nx.density(each) for each in lists]))


def test_the_map_of_a_large_graph_is_small_and_stands_for_everyone():
    graph = exact_graph(generate(2000).ratings, 10, "cosine")
    drawn = map_of(links_of(graph, np.ones(2000, bool)))
    assert (len(drawn.places), drawn.sizes.sum()) == (MAP_DOTS, 2000)
    lengths = np.linalg.norm(np.subtract(*drawn.places[drawn.links.T]), axis=1)
    assert lengths.mean() < np.linalg.norm(drawn.places - drawn.places[::-1], axis=1).mean() / 2
