"""Saving and loading graphs, and `gossipknn build`."""

import csv
import json
import shutil
from pathlib import Path

import networkx
import numpy as np
import polars as pl
import pytest
from conftest import call_command

from gossipknn import Graph, InputError, knn_graph
from gossipknn.core.ratings import Ratings
from gossipknn.graph.graph import SUFFIXES

CASES = Path(__file__).parent / "cases"
FORMULAS = ["=1+1", "+49 30", "-7", "@SUM(A1)", "\t=1", " =1", "'=1", "''-1"]
ODD_IDS = [*FORMULAS, "'t Hooft", "007", "7", "NA", "a,b;c", 'say "hi"', "two\nlines", "<é&>"]


def graph_of(ids, metric="jaccard"):
    profiles = {id: {"shared": 1, str(at % 3): 2} for at, id in enumerate(ids)}
    return knn_graph(Ratings.from_profiles({**profiles, "loner": {"own": 1}}), 3, metric)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_gives_the_graph_back(tmp_path, suffix):
    graph, path = graph_of(ODD_IDS), tmp_path / f"graph [1]{suffix.upper()}"
    graph.save(path)
    loaded = Graph.load(path)
    for id in ODD_IDS:
        assert loaded.neighbors(id) == graph.neighbors(id)
    if suffix != ".csv":
        assert (loaded.ids, loaded.k, loaded.metric) == (graph.ids, 3, "jaccard")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_matrix_keeps_its_rows_and_its_edges_at_distance_zero(tmp_path, suffix):
    graph = knn_graph(np.arange(30).reshape(-1, 1) // 2, 2, "euclidean")
    graph.save(tmp_path / f"graph{suffix}")
    distances = Graph.load(tmp_path / f"graph{suffix}", "euclidean").to_scipy("distance")
    assert (distances.indices == graph.indices.ravel()).all()
    assert distances.data.tolist() == [0, 1] * 30


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_graph_with_no_edges_is_saved_and_loaded(tmp_path, suffix):
    graph_of([]).save(tmp_path / f"graph{suffix}")
    assert Graph.load(tmp_path / f"graph{suffix}").edge_count == 0


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_measure_of_ones_own_keeps_its_similarities_above_one(tmp_path, suffix):
    graph = graph_of("abcd", lambda profile, other: len(profile.keys() & other.keys()))
    graph.save(tmp_path / f"graph{suffix}")
    loaded = Graph.load(tmp_path / f"graph{suffix}")
    assert loaded.neighbors("a") == [("d", 2), ("b", 1), ("c", 1)]
    assert loaded.metric == (None if suffix == ".csv" else graph.metric)


def test_graphml_is_read_back_without_networkx_and_as_networkx_reads_it(tmp_path, monkeypatch):
    graph, path = graph_of([*ODD_IDS, "\"'", "<edge ", ""]), tmp_path / "graph.graphml"
    graph.save(path)
    assert networkx.read_graphml(path).adj == graph.to_networkx().adj
    monkeypatch.delattr(networkx, "read_graphml")
    loaded = Graph.load(path)
    assert all(loaded.neighbors(id) == graph.neighbors(id) for id in graph.ids)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ('"b"', "'b'"),
        ('target="b"', 'target="&#98;"'),
        ('<node id="b"/>', '<node  id="b"/><!-- <node id="c"/> -->'),
        ("</edge>\n<edge", "</edge><edge"),
        (
            "</graph>",
            '<!--\n<edge source="a" target="c"><data key="weight">1</data></edge>\n-->\n</graph>',
        ),
    ],
    ids=range(6),
)
def test_graphml_loads_however_another_program_lays_it_out(tmp_path, old, new):
    graph, path = graph_of("abc"), tmp_path / "graph.graphml"
    graph.save(path)
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    loaded = Graph.load(path)
    assert [*map(loaded.neighbors, loaded.ids)] == [*map(graph.neighbors, graph.ids)]


def test_no_cell_of_a_csv_is_a_formula(tmp_path):
    graph_of(FORMULAS).save(tmp_path / "graph.csv")
    header, *rows = csv.reader((tmp_path / "graph.csv").read_text().splitlines())
    assert header == ["user", "neighbor", "similarity"]
    assert {cell for row in rows for cell in row[:2]} == {"'" + id for id in FORMULAS}


def test_a_metric_is_never_guessed(tmp_path):
    for name in ("graph.csv", "graph.npz"):
        graph_of("abc").save(tmp_path / name)
    with pytest.raises(InputError, match="names no metric"):
        Graph.load(tmp_path / "graph.csv").to_umap()
    with pytest.raises(InputError, match="its metric is jaccard"):
        Graph.load(tmp_path / "graph.npz", "cosine")


def test_a_csv_loads_as_a_spreadsheet_saves_it(tmp_path):
    text = "My graph;;\r\n\r\nUser;Neighbor;Similarity\r\nLéa;bob;0,25\r\n;;\r\nLéa; cat ;0,5\r\n"
    (tmp_path / "graph.csv").write_bytes(text.encode("cp1252"))
    assert Graph.load(tmp_path / "graph.csv").neighbors("Léa") == [("cat", 0.5), ("bob", 0.25)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a,c,high", "line 3 has no similarity"),
        ("a,c,nan", "line 3 has no similarity"),
        ("a,c,-0.5", "line 3 has no similarity"),
        ("a,c,inf", "line 3 has no similarity"),
        ("a,c,0,5", "line 3 has too many fields"),
        ("a,,0.5", "line 3 lacks"),
        ("a,a,0.5", "line 3 makes a user their own"),
        ("a,b,0.1", "line 3 repeats"),
        ("\n".join(f"a,{other},1" for other in range(1000)), "past the limit"),
    ],
    ids=range(9),
)
def test_a_bad_edge_is_refused_with_its_line(tmp_path, line, message):
    (tmp_path / "graph.csv").write_text(f"user,neighbor,similarity\na,b,0.5\n{line}\n")
    with pytest.raises(InputError, match=message):
        Graph.load(tmp_path / "graph.csv")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_is_no_graph_is_refused(tmp_path, suffix):
    path = tmp_path / f"graph{suffix}"
    with pytest.raises(InputError, match="no graph at"):
        Graph.load(path)
    graph_of("abc").save(path)
    for content in (path.read_bytes()[:10], b"", (CASES / "three-users.csv").read_bytes()):
        path.write_bytes(content)
        with pytest.raises(InputError, match="graph"):
            Graph.load(path)


def test_a_failed_save_leaves_the_older_file(tmp_path):
    path = tmp_path / "graph.graphml"
    graph_of("abc").save(path)
    with pytest.raises(InputError, match="GraphML cannot hold"):
        graph_of(["a", "bell\a"]).save(path)
    assert Graph.load(path).ids == ["a", "b", "c", "loner"]


def test_build_writes_the_graph_and_says_that_k_was_cut(tmp_path):
    out = tmp_path / "graph.csv"
    done = call_command("build", CASES / "three-users.csv", "--k", 10, "--out", out, "--json")
    assert json.loads(done.stdout).items() >= {"peers": 3, "edges": 6, "k": 2}.items()
    assert "k was cut to 2" in done.stderr
    edges = pl.read_csv(out).with_columns(pl.col("similarity").round(4))
    assert edges.rows()[:4] == [
        ("ann", "bob", 0.7034),
        ("ann", "cat", 0.1123),
        ("bob", "ann", 0.7034),
        ("bob", "cat", 0.4012),
    ]


@pytest.mark.parametrize("source", [".", "ratings.csv"])
def test_build_never_overwrites_its_ratings(tmp_path, source):
    ratings = Path(shutil.copy(CASES / "three-users.csv", tmp_path / "ratings.csv"))
    done = call_command("build", tmp_path / source, "--out", ratings)
    assert (done.returncode, "which this command uses" in done.stderr) == (2, True)
    assert ratings.read_bytes() == (CASES / "three-users.csv").read_bytes()
