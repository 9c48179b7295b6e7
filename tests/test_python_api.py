"""`gossipknn.knn_graph` and `Graph`, alone and with the libraries that they feed."""

import doctest
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score
from sklearn.neighbors import kneighbors_graph

import gossipknn
from gossipknn import Graph, InputError, knn_graph
from gossipknn.core.settings import METRICS

CASES = Path(__file__).parent / "cases"
PAGE = Path(__file__).parents[1] / "docs" / "python.md"
STARS = np.random.default_rng(0).choice([0, 0, 0, 1, 2, 5], (40, 12))
BLOBS, BLOB_OF = make_blobs(150, 8, random_state=0)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("format", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_every_sparse_format_gives_the_graph_of_the_dense_array(format, kind):
    options = {"blocksize": (2, 2)} if format == "bsr" else {}
    matrix = getattr(sparse, f"{format}_{kind}")(STARS, **options)
    for metric in METRICS:
        graph, wanted = knn_graph(matrix, 5, metric), knn_graph(STARS, 5, metric)
        assert (graph.indices == wanted.indices).all()
        np.testing.assert_allclose(graph.similarities, wanted.similarities, atol=1e-6)


@pytest.mark.parametrize("method", ["exact", "gossip"])
def test_unsorted_repeated_and_wide_indices_are_read_and_left_alone(method):
    parts = np.float32([1, 3, 2, 3, 3]), np.int64([2**40, 0, 2**40, 0, 2**40]), np.int64([0, 3, 5])
    matrix = sparse.csr_array(tuple(part.copy() for part in parts), (2, 2**41))
    assert knn_graph(matrix, 5, method=method).neighbors(0) == [("1", 1.0)]
    assert all(map(np.array_equal, (matrix.data, matrix.indices, matrix.indptr), parts))


def test_a_stored_zero_is_a_rating():
    matrix = sparse.csr_array(([0, 4, 0], [0, 1, 0], [0, 2, 3]))
    assert knn_graph(matrix, 1, "jaccard").neighbors(0) == [("1", 0.5)]


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, np.ndarray.tolist, np.float16, np.float32, np.uint8, np.ma.array],
)
def test_dense_arrays_of_any_type_and_order(form):
    matrix = form(STARS)
    assert (knn_graph(matrix, 5).indices == knn_graph(STARS, 5).indices).all()
    assert np.array_equal(matrix, STARS)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "-inf"), (1e300, "1e")])
def test_a_value_that_is_not_finite_is_refused_with_its_place(form, value, word):
    matrix = STARS.astype(float)
    matrix[17, 3] = value
    with pytest.raises(InputError, match=f"{word}.* at row 17, column 3"):
        knn_graph(form(matrix), 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": [1, 2, 3]}, "shape"),
        ({"X": np.empty((0, 3))}, "shape"),
        ({"X": [[1, 2], [3]]}, "not a matrix"),
        ({"X": [["a", "b"]]}, "real numbers"),
        ({"X": STARS * 1j}, "real numbers"),
        ({"X": pl.DataFrame({"height": [1.0], "width": [2.0]})}, "to_numpy"),
        ({"X": "nowhere.csv"}, "no ratings at"),
        ({"k": 0}, "k is 0"),
        ({"k": 2.5}, "whole number"),
        ({"metric": "hamming"}, "one of cosine"),
        ({"method": "guess"}, "'exact' or 'gossip'"),
        ({"seed": -1}, "seed is -1"),
        ({"n_neighbors": 3}, "no setting 'n_neighbors'"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        knn_graph(**{"X": STARS, **arguments})


@pytest.mark.parametrize("library", ["path", "polars", "pandas"])
def test_tables_keep_their_ids_as_text(library):
    table = CASES / "leading-zero-ids.csv"
    if library == "polars":
        table = pl.read_csv(table, infer_schema=False)
    elif library == "pandas":
        table = pytest.importorskip("pandas").read_csv(table, dtype=str, keep_default_na=False)
    graph = knn_graph(table, 1)
    assert graph.neighbors("007") == [("8", pytest.approx(0.9201, abs=1e-4))]
    assert graph.neighbors("7") == [("9", pytest.approx(0.9201, abs=1e-4))]


def test_a_pandas_table_with_dates_categories_and_gaps():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(
        {
            "who": pandas.array([1, 1, 2, None], "Int64"),
            "what": pandas.Categorical(["a", "a", "a", "b"]),
            "stars": [5, 1, 5, 2],
            "when": pandas.to_datetime(["2024-02-01", "2023-01-01", None, "2020-01-01"]),
        }
    )
    with pytest.warns(UserWarning, match="row 4|repeated|no readable time"):
        graph = knn_graph(frame, 1, "euclidean", columns="who,what,stars,when")
    assert graph.neighbors(1) == [("2", 1.0)]


def test_gossip_finds_nearly_the_exact_graph():
    found = knn_graph(BLOBS, 10, "euclidean", "gossip", seed=1)
    assert found.recall(knn_graph(BLOBS, 10, "euclidean")) >= 0.95


def test_recall_goes_by_id_and_accepts_ties():
    def graph(ids, indices, similarities):
        return Graph(ids, np.int32(indices), np.float32(similarities), "cosine")

    true = graph(
        "abcd", [[1, 2], [0, -1], [0, -1], [0, -1]], [[0.9, 0.5], [0.9, 0], *[[0.5, 0]] * 2]
    )
    found = graph("dba", [[1, -1], [2, 0], [1, 0]], [[0.1, 0], [0.9, 0.1], [0.9, 0.5]])
    assert (true.recall(true), found.recall(true)) == (1, 3 / 5)
    with pytest.raises(InputError, match="no id in common"):
        knn_graph(STARS, 2).recall(true)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_exports_match_kneighbors_graph(metric, mode, form):
    points = np.random.default_rng(0).normal(size=(200, 8))
    ours = knn_graph(form(points), 7, metric).to_scipy(mode)
    theirs = kneighbors_graph(points, 7, mode=mode, metric=metric)
    assert (ours.indices == theirs.indices).all()
    np.testing.assert_allclose(ours.toarray(), theirs.toarray(), atol=1e-5)


def test_exports_keep_edges_at_distance_zero_and_ids_with_no_edge():
    twins = knn_graph(CASES / "identical-users.csv", 2)
    assert twins.to_scipy("distance").data.tolist() == [0] * 10
    assert twins.to_networkx()["u3"] == {"u1": {"weight": 1}, "u2": {"weight": 1}}
    apart = knn_graph(np.eye(2), 1)
    assert (apart.to_scipy().nnz, list(apart.to_networkx())) == (0, ["0", "1"])
    assert [part.tolist() for part in apart.to_umap()] == [[[0, -1], [1, -1]], [[0, np.inf]] * 2]


def test_tsne_runs_on_the_distances():
    distances = knn_graph(BLOBS, 32, "euclidean").to_scipy("distance")
    tsne = TSNE(perplexity=10, metric="precomputed", init="random", max_iter=300, random_state=0)
    assert silhouette_score(tsne.fit_transform(distances), BLOB_OF) > 0.5


# Given noise as the points, UMAP can only bring the blobs out from our graph.
EMBED_NOISE = """
import numpy as np, umap
indices, distances = np.load("knn.npz").values()
mapper = umap.UMAP(6, precomputed_knn=(indices, distances), n_epochs=60, init="random")
noise = np.random.default_rng(0).normal(size=(len(indices), 8))
np.save("embedding.npy", mapper.set_params(random_state=0).fit_transform(noise))
"""


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("umap"), reason="needs the interop group")
def test_umap_runs_on_the_graph(tmp_path):
    np.savez(tmp_path / "knn.npz", *knn_graph(BLOBS[:45], 5, "euclidean").to_umap())
    # Interpreted, UMAP is done with so few points long before it would have compiled.
    interpreted = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", EMBED_NOISE], cwd=tmp_path, env=interpreted, check=True)
    assert silhouette_score(np.load(tmp_path / "embedding.npy"), BLOB_OF[:45]) > 0.5


def test_importing_the_package_loads_no_array_library():
    code = "import gossipknn, sys; print({'numpy', 'numba', 'polars'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert Path(gossipknn.__file__).with_name("py.typed").is_file()


def test_the_api_page_runs_and_uses_every_public_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = doctest.DocTestParser().get_doctest(
        PAGE.read_text("utf-8").replace("```", ""), {}, PAGE.name, str(PAGE), 0
    )
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(page).failed == 0
    code = "".join(example.source for example in page.examples)
    members = [f".{name}" for name in (*vars(Graph), *Graph.__annotations__) if name[0] != "_"]
    names = [*gossipknn._HOMES, *gossipknn._EXTRAS]
    assert [name for name in (*names, *members) if name not in code] == []
