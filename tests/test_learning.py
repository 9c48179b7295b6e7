import doctest
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from scipy import sparse
from sklearn.cluster import SpectralClustering
from sklearn.datasets import load_digits, make_blobs, make_classification, make_swiss_roll
from sklearn.manifold import TSNE, Isomap, trustworthiness
from sklearn.metrics import adjusted_rand_score, balanced_accuracy_score, pairwise_distances
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from test_exact_search import brute_force

import gossipknn
from gossipknn import Condenser, InputError, NeighborClassifier, NeighborTransformer, condense
from gossipknn.core.settings import METRICS

X, Y = make_classification(
    400, 12, n_informative=6, n_classes=4, weights=[0.55, 0.25, 0.15], random_state=0
)
SEEN, UNSEEN = slice(300), slice(300, None)
BLOBS, BLOB_OF = make_blobs(150, 8, random_state=0)
DENSE_AND_SPARSE = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


@parametrize_with_checks(
    [
        NeighborTransformer(),
        NeighborTransformer(mode="connectivity", metric="manhattan"),
        NeighborClassifier(),
        NeighborClassifier("auto", weights="balanced"),
        NeighborClassifier(n_neighbors=3, weights="distance", metric="minkowski"),
        Condenser(),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@DENSE_AND_SPARSE
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_transformer_gives_what_scikit_learns_does(mode, metric, form):
    options = {"n_neighbors": 7, "mode": mode, "metric": metric}
    ours = NeighborTransformer(**options).fit(form(X[SEEN])).transform(form(X))
    theirs = KNeighborsTransformer(**options).fit(X[SEEN]).transform(X)
    assert ours.shape == theirs.shape
    assert np.array_equal(ours.indptr, theirs.indptr)
    assert np.array_equal(ours.indices, theirs.indices)
    np.testing.assert_allclose(ours.data, theirs.data, rtol=1e-5, atol=1e-6)


def through_the_graph(estimator, **options):
    return make_pipeline(NeighborTransformer(**options), estimator)


@pytest.mark.filterwarnings("error")
def test_the_transformer_feeds_a_classifier():
    ours = through_the_graph(KNeighborsClassifier(metric="precomputed")).fit(X[SEEN], Y[SEEN])
    theirs = KNeighborsClassifier().fit(X[SEEN], Y[SEEN])
    assert np.array_equal(ours.predict(X[UNSEEN]), theirs.predict(X[UNSEEN]))


def test_the_transformer_feeds_tsne():
    tsne = TSNE(metric="precomputed", init="random", perplexity=10, max_iter=300, random_state=0)
    assert (
        trustworthiness(BLOBS, through_the_graph(tsne, n_neighbors=31).fit_transform(BLOBS)) > 0.9
    )


def test_the_transformer_feeds_isomap():
    roll, _ = make_swiss_roll(400, random_state=0)
    ours = through_the_graph(Isomap(n_neighbors=8, metric="precomputed"), n_neighbors=8)
    theirs = Isomap(n_neighbors=8)
    flat = [each.fit(roll[SEEN]).transform(roll[UNSEEN]) for each in (ours, theirs)]
    np.testing.assert_allclose(*np.abs(flat), atol=1e-3)


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
def test_the_transformer_feeds_spectral_clustering():
    clustering = SpectralClustering(3, affinity="precomputed_nearest_neighbors", random_state=0)
    found = through_the_graph(clustering, n_neighbors=10).fit_predict(BLOBS)
    assert adjusted_rand_score(BLOB_OF, found) == 1


def centered(rows):
    means = rows.sum(axis=1, keepdims=True) / np.count_nonzero(rows, axis=1, keepdims=True)
    return np.where(rows != 0, rows - means, 0)


def distances(rows, metric):
    if metric == "pearson":
        return 1 - brute_force(rows, rows != 0, metric)
    if metric == "centered":
        return pairwise_distances(centered(rows), metric="cosine")
    return pairwise_distances(rows != 0 if metric == "jaccard" else rows, metric=metric)


def ratings(seed, count=400):
    random = np.random.default_rng(seed)
    rows = random.uniform(1, 5, (count, 60)) * (random.random((count, 60)) < 0.4)
    return rows, np.array(["a", "b", "c"])[rows[:, :30].reshape(count, 3, 10).sum(2).argmax(1)]


@DENSE_AND_SPARSE
@pytest.mark.parametrize("k", [1, 4, 250])
@pytest.mark.parametrize("metric", [str(metric) for metric in METRICS])
def test_predictions_equal_scikit_learns_apart_from_ties(metric, k, form):
    rows, labels = ratings(k)
    apart = distances(rows, metric)[:, SEEN]
    clear = np.diff(np.sort(apart[UNSEEN]))[:, k - 1] > 1e-5
    assert clear.sum() > 30
    ours = NeighborClassifier(k, metric=metric).fit(form(rows[SEEN]), labels[SEEN])
    theirs = KNeighborsClassifier(k, metric="precomputed").fit(apart[SEEN], labels[SEEN])
    asked, their_asked = form(rows[UNSEEN][clear]), apart[UNSEEN][clear]
    assert np.array_equal(ours.predict(asked), theirs.predict(their_asked))
    np.testing.assert_allclose(ours.predict_proba(asked), theirs.predict_proba(their_asked))


def test_a_balanced_vote_counts_the_inverse_of_its_class_size():
    rows, labels = [[0], [1], [2], [8], [9], [10], [11]], list("aabaaaa")
    assert NeighborClassifier(3).fit(rows, labels).predict([[0]]) == ["a"]
    balanced = NeighborClassifier(3, weights="balanced").fit(rows, labels)
    np.testing.assert_allclose(balanced.predict_proba([[0]]), [[0.25, 0.75]])


@pytest.mark.parametrize("p", [1, 2])
def test_scikit_learns_own_arguments_give_its_votes(p):
    options = {"n_neighbors": 7, "weights": "distance", "metric": "minkowski", "p": p}
    ours, theirs = (
        kind(**options).fit(X[SEEN], Y[SEEN]).predict_proba(X)
        for kind in (NeighborClassifier, KNeighborsClassifier)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_the_validation_curve_is_leave_one_out(weights):
    rows, labels = X[:60], Y[:60]
    chosen = NeighborClassifier("auto", weights=weights, max_k=6).fit(rows, labels)
    slowly = [
        cross_val_score(model, rows, labels, cv=LeaveOneOut()).mean()
        for model in (KNeighborsClassifier(k, weights=weights) for k in range(1, 7))
    ]
    np.testing.assert_allclose(chosen.validation_curve_, slowly)
    assert chosen.k_ == np.argmax(slowly) + 1


def test_balanced_votes_are_validated_by_balanced_accuracy():
    curve = NeighborClassifier("auto", weights="balanced").fit(X, Y).validation_curve_
    ballots = np.eye(4)[Y[NearestNeighbors(n_neighbors=50).fit(X).kneighbors()[1]]]
    winners = (ballots.cumsum(axis=1) / np.bincount(Y)).argmax(axis=2)
    np.testing.assert_allclose(curve, [balanced_accuracy_score(Y, each) for each in winners.T])


def test_a_k_above_the_number_of_rows_takes_them_all():
    rows, labels = [[0], [1], [5]], [0, 0, 1]
    assert NeighborClassifier(9).fit(rows, labels).predict([[5]]) == [0]
    assert len(NeighborClassifier("auto").fit(rows, labels).validation_curve_) == 2
    assert NeighborTransformer().fit_transform(rows).nnz == 9


@DENSE_AND_SPARSE
@pytest.mark.parametrize("metric", list(METRICS))
def test_empty_rows_still_have_neighbors(metric, form):
    rows = form(np.array([[0, 0, 0], [1, 2, 0], [0, 0, 0], [0, 0, 3.0]]))
    graph = NeighborTransformer(n_neighbors=3, metric=metric).fit_transform(rows)
    assert np.array_equal(np.sort(graph.indices.reshape(4, 4)), [range(4)] * 4)
    assert np.isfinite(graph.data).all()
    np.testing.assert_allclose(graph.diagonal(), 0, atol=1e-6)


@DENSE_AND_SPARSE
@pytest.mark.parametrize("metric", list(METRICS))
def test_prototypes_classify_the_training_set_the_same_way(metric, form):
    rows, labels = ratings(0, 700)
    prototypes, their_labels = condense(form(rows), labels, metric=metric)
    assert len(their_labels) < len(labels)
    nearest = NeighborClassifier(1, metric=metric).fit(prototypes, their_labels)
    assert np.array_equal(nearest.predict(form(rows)), labels)


@pytest.mark.parametrize("seed", range(3))
def test_each_prototype_was_misclassified_by_those_before_it(seed):
    rows, labels = make_classification(1500, 4, n_redundant=0, flip_y=0.1, random_state=seed)
    kept = Condenser(random_state=seed).fit(rows, labels).sample_indices_
    apart, labels = pairwise_distances(rows[kept]), labels[kept]
    assert len(set(kept)) == len(kept) > 100
    assert all(labels[apart[at, :at].argmin()] != labels[at] for at in range(1, len(kept)))


def test_condensing_ends_when_equal_rows_disagree():
    _, labels = condense([[0], [0], [0], [9], [9]], [0, 1, 1, 2, 2])
    assert sorted(labels) in ([0, 1, 2], [0, 1, 1, 2])


def test_condensing_gives_back_the_kind_of_table_that_it_was_given():
    prototypes, labels = condense(pl.DataFrame(BLOBS), pl.Series(BLOB_OF))
    assert (type(prototypes), prototypes.shape, sorted(labels)) == (pl.DataFrame, (3, 8), [0, 1, 2])
    assert condense(sparse.coo_matrix(BLOBS), BLOB_OF)[0].shape == (3, 8)


def test_a_pipeline_with_a_condenser_holds_only_the_prototypes():
    rows, labels = load_digits(return_X_y=True)
    pipeline = make_sampling_pipeline(Condenser(), NeighborClassifier(1)).fit(rows, labels)
    saved = pickle.dumps(pipeline)
    assert len(saved) < rows.nbytes / 5
    assert pickle.loads(saved).score(rows, labels) == 1


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (NeighborClassifier(0), "k is 0: .* or 'auto'"),
        (NeighborClassifier(2.5), "k is 2.5"),
        (NeighborClassifier("best"), "k is 'best'"),
        (NeighborClassifier("auto", max_k=0), "max_k is 0"),
        (NeighborClassifier(weights="rank"), "'distance' or 'balanced'"),
        (NeighborClassifier(n_neighbors=0), "n_neighbors is 0"),
        (NeighborClassifier(metric="minkowski", p=3), "p is 3: it must be 1 or 2"),
        (NeighborTransformer(n_neighbors=None), "n_neighbors is None"),
        (NeighborTransformer(mode="similarity"), "'distance' or 'connectivity'"),
        (Condenser(metric="hamming"), "one of cosine, centered"),
    ],
)
def test_bad_parameters_are_refused_with_the_choices(estimator, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(X, Y)


def test_without_scikit_learn_only_the_estimators_fail_and_say_why():
    code = """
import inspect, sys
sys.modules["sklearn"] = None
import gossipknn
from gossipknn import *
print(len(inspect.getmembers(gossipknn)) > 0)
from gossipknn import NeighborClassifier
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.stdout.strip() == "True"
    assert "install the `learn` extra" in ended.stderr.splitlines()[-1]


def test_the_learning_page_runs_and_uses_every_estimator():
    text = (Path(__file__).parents[1] / "docs" / "learning.md").read_text("utf-8")
    page = doctest.DocTestParser().get_doctest(text.replace("```", ""), {}, "learning.md", None, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.DocTestRunner(optionflags=flags).run(page).failed == 0
    code = "".join(example.source for example in page.examples)
    assert [name for name in gossipknn._EXTRAS if f"{name}(" not in code] == []
