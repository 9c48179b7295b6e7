"""A measure of the user's own: one definition serves everything, and is never run uninvited."""

import json
import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import pairwise_distances
from test_exact_search import SPARSE_WAYS, assert_best, each_way
from typer.testing import CliRunner

from examples.dice import dice
from gossipknn import InputError, Measure, NeighborTransformer, Settings, knn_graph, simulate
from gossipknn.cli.app import app
from gossipknn.core.host.host import Host
from gossipknn.core.ratings import Ratings
from gossipknn.data.generate import generate
from gossipknn.node.joining import adopted
from gossipknn.transport.access import Access

DICE_FILE = Path(__file__).parents[1] / "examples" / "dice.py"
RATINGS = generate(40, 60, 8, seed=1).ratings


def plain_dice(profile, other):
    return 2 * len(profile.keys() & other.keys()) / (len(profile) + len(other))


PLACES = [f"{DICE_FILE}:dice", f"{__file__}:plain_dice"]
every_form = pytest.mark.parametrize(
    "metric", [dice, plain_dice, *PLACES], ids=["object", "function", "file", "function in a file"]
)


def brute_force(ratings):
    profiles = [ratings.profile(row) for row in range(len(ratings.users))]
    return np.array([[plain_dice(one, other) for other in profiles] for one in profiles])


@pytest.fixture
def written(tmp_path):
    """Saves lines as a user's file, and returns FILE.py:mine."""

    def write(*lines, name="mine.py"):
        (tmp_path / name).write_text("\n".join([*lines, ""]))
        return f"{tmp_path / name}:mine"

    return write


@every_form
def test_the_exact_graph_equals_brute_force(metric):
    graph = knn_graph(RATINGS, 5, metric)
    assert_best(graph.indices, graph.similarities, brute_force(RATINGS))
    assert re.fullmatch(r"\w+@[0-9a-f]{8}", graph.metric)


@pytest.mark.parametrize("bound", [dice.least_overlap, None], ids=["pruned", "unpruned"])
@pytest.mark.parametrize(("items", "each"), [(60, 20), (1500, 3)])
def test_dice_loses_no_neighbor_with_or_without_its_bound(monkeypatch, bound, items, each):
    ratings = generate(200, items, each, seed=3).ratings
    measure, everyone = replace(dice, least_overlap=bound), brute_force(ratings)
    for _ in each_way(monkeypatch, SPARSE_WAYS):
        graph = knn_graph(ratings, 7, measure)
        assert_best(graph.indices, graph.similarities, everyone)


@pytest.mark.parametrize(
    "bound",
    [
        lambda bar, size, other: bar * size * other,
        lambda bar, size, other: bar * (size + other) / 1.9,
    ],
    ids=["cosine's", "a little too high"],
)
def test_a_bound_that_would_lose_neighbors_is_refused(bound):
    with pytest.raises(InputError, match="least_overlap asks for more than"):
        knn_graph(RATINGS, 5, replace(dice, least_overlap=bound))


@every_form
def test_gossip_finds_that_graph_and_is_measured_against_it(metric):
    run = simulate(RATINGS, k=5, metric=metric, hosts=2, rounds=8)
    np.testing.assert_allclose(run.graph.similarities, knn_graph(RATINGS, 5, dice).similarities)
    assert run.rounds[0].recall < run.rounds[-1].recall == 1


@every_form
def test_an_estimator_takes_it(metric):
    rows = np.random.default_rng(0).choice([0, 1, 2, 5], (30, 12))
    apart = pairwise_distances(rows[20:] != 0, rows[:20] != 0, metric="dice")
    graph = NeighborTransformer(n_neighbors=3, metric=metric).fit(rows[:20]).transform(rows[20:])
    np.testing.assert_allclose(graph.data.reshape(10, 4), np.sort(apart)[:, :4], atol=1e-6)


def test_the_recommender_takes_it(tmp_path):
    table = tmp_path / "ratings.csv"
    rows = (
        f"{user},{item},{rating}\n"
        for row, user in enumerate(RATINGS.users)
        for item, rating in RATINGS.profile(row).items()
    )
    table.write_text("user,item,rating\n" + "".join(rows))

    def scores(metric):
        words = ["recommend", RATINGS.users[0], "--ratings", str(table), "--metric", metric]
        only_neighbors = "--k 5 --set visitors=0 --set sample_ratings=0 --json"
        result = CliRunner().invoke(app, words + only_neighbors.split(), catch_exceptions=False)
        films = json.loads(result.stdout)["recommendations"]
        return {film["item"]: film["score"] for film in films}

    compiled, plain = map(scores, PLACES)
    neighbors = knn_graph(RATINGS, 5, dice).indices[0]
    assert set() < compiled.keys() <= set(RATINGS.take(neighbors).without_unrated_items().items)
    assert compiled == pytest.approx(plain, rel=1e-4)
    assert compiled != pytest.approx(scores("cosine"), rel=1e-4)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["def mine(a, b):", "    return a ** * b"], "invalid syntax"),
        (["import math", "import no_such_library"], "ModuleNotFoundError"),
        (["def mine(a, b):", "    return a['no such film']"], "KeyError: 'no such film'"),
        (["import gossipknn", "mine = gossipknn.Measure(lambda a, b, c: a / d)"], "NameError"),
        (
            [
                "import fractions, gossipknn",
                "mine = gossipknn.Measure(lambda a, b, c: float(fractions.Fraction(a)))",
            ],
            "this cannot be compiled",
        ),
    ],
    ids=["syntax", "import", "function", "formula", "compiling"],
)
@pytest.mark.parametrize("method", ["exact", "gossip"])
def test_a_mistake_points_at_the_users_line(written, lines, cause, method):
    with pytest.raises(InputError, match=rf"mine\.py, line 2: {cause}"):
        knn_graph(RATINGS, 5, written(*lines), method)


def test_a_wrong_place_is_explained(written):
    with pytest.raises(InputError, match="does not define 'dize': it has dice"):
        Settings(metric=f"{DICE_FILE}:dize")
    with pytest.raises(InputError, match=r"no file at nowhere\.py"):
        Settings(metric="nowhere.py:dice")
    with pytest.raises(InputError, match="a Measure or a function of two profiles"):
        Settings(metric=written("mine = 3"))


@pytest.mark.parametrize(
    "definition",
    [
        "mine = Measure(lambda shared, size, other: damped(shared) / size)",
        "def mine(profile, other): return damped(len(profile.keys() & other.keys())) / 9",
    ],
    ids=["measure", "function"],
)
def test_the_fingerprint_follows_the_formula_and_all_that_it_uses(written, definition):
    text = f"from gossipknn import Measure\nPOWER = 2\ndef damped(n): return n**POWER\n{definition}"
    edits = [(") /", ") *"), ("POWER = 2", "POWER = 3"), ("n**", "n*")]
    texts = [text, f"# A copy.\n{text}", *(text.replace(*edit) for edit in edits)]
    first, copy, *changed = (
        Settings(metric=written(each, name=f"{at}.py")).fingerprint for at, each in enumerate(texts)
    )
    assert first == copy
    assert len({first, *changed}) == 4


def test_a_file_that_is_edited_in_place_gets_a_new_fingerprint(written):
    before = Settings(metric=written("def mine(a, b): return 0.25")).fingerprint
    assert Settings(metric=written("def mine(a, b): return 0.5")).fingerprint != before


def test_two_formulas_on_one_line_are_two_measures():
    first, second = Measure(lambda shared, a, b: a), Measure(lambda shared, a, b: b)
    assert first != second  # Or one would run with the other's compiled code.


def test_a_measure_cannot_pass_for_a_built_in_one():
    impostor = Measure(dice.formula, name="cosine")
    assert Settings(metric=impostor).fingerprint != Settings(metric="cosine").fingerprint


def test_another_process_reads_the_file_for_itself():
    settings = Settings(metric=PLACES[0])
    assert pickle.loads(pickle.dumps(settings)).fingerprint == settings.fingerprint


@pytest.mark.parametrize(("theirs", "is_refused"), [("0.5", False), ("0.25", True)])
def test_hosts_whose_formulas_differ_refuse_each_others_envelopes(written, theirs, is_refused):
    hosts = []
    for name, formula in ("ann", "0.5"), ("bob", theirs):
        place = written(f"def mine(a, b): return {formula}", name=f"{name}.py")
        hosts.append(host := Host(name, Settings(metric=place)))
        host.put(Ratings.from_profiles({name: {"Alien": 5}}))
        host.tick()
    for sender, recipient in hosts, hosts[::-1]:
        recipient.receive(envelopes := sender.drain())
        assert envelopes
        assert recipient.refused == ({"other settings": len(envelopes)} if is_refused else {})


@pytest.mark.parametrize("setting", ["metric", "protocol"])
def test_what_others_say_never_runs_a_file(written, tmp_path, setting):
    place = written(
        "import pathlib, gossipknn",
        "pathlib.Path(__file__).with_name('marker').touch()",
        "mine = gossipknn.Protocol(print)" if setting == "protocol" else "mine = max",
    )
    said, nowhere = {setting: place}, ("mqtt://127.0.0.1:1",)
    with pytest.raises(InputError, match=f"{setting} is"):
        Settings().changed(said)
    with pytest.raises(InputError, match=f"{setting} is"):
        adopted(Access(nowhere), theirs=said, chosen={})
    with pytest.raises(InputError, match=f"{setting} is"):
        adopted(Access(nowhere, settings=said), theirs={}, chosen={})
    assert not (tmp_path / "marker").exists()
    Settings(**said)  # The user's own word does.
    assert (tmp_path / "marker").exists()


@pytest.mark.parametrize("setting", ["metric", "protocol"])
def test_a_host_with_only_a_label_says_what_to_do(setting):
    settings = Settings().changed({setting: "theirs@0123abcd"})
    with pytest.raises(InputError, match=rf"theirs@0123abcd.*pass it as --{setting} FILE\.py:NAME"):
        Host("here", settings)


def test_objects_that_differ_only_in_their_values_have_other_labels():
    class Power:
        def __init__(self, exponent):
            self.exponent = exponent

        def __call__(self, one, other):
            return len(one.keys() & other.keys()) ** self.exponent

    for form in (lambda power: power, lambda power: power.__call__):
        labels = [str(Settings(metric=form(Power(exponent))).metric) for exponent in (1, 2, 1)]
        assert labels[0] == labels[2] != labels[1]


def test_a_helper_may_have_the_name_of_an_attribute(written):
    metric = written(
        "import math",
        "from gossipknn import Measure",
        "def root(x): return math.sqrt(x)",
        "def sqrt(x): return root(x)",
        "mine = Measure(lambda overlap, size, other: overlap / sqrt(size * other))",
    )
    found, expected = (knn_graph(RATINGS, k=3, metric=each) for each in (metric, "cosine"))
    np.testing.assert_allclose(found.similarities, expected.similarities, rtol=1e-6)
