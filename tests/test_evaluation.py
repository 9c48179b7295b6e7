import json
import os
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from conftest import call_command, run_command
from markupsafe import escape
from plain_vote import weighted_vote

from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.generate import generate
from gossipknn.data.load import load
from gossipknn.errors import InputError
from gossipknn.evaluation import evaluate as evaluating
from gossipknn.evaluation.central import Central
from gossipknn.evaluation.evaluate import evaluate
from gossipknn.evaluation.exam import Answer, Exam
from gossipknn.evaluation.gossip import gossiping, peers_of
from gossipknn.evaluation.report import write_report
from gossipknn.evaluation.splits import split_as_given, split_at_random, split_by_time
from gossipknn.recommend.offline import neighborhood_in
from gossipknn.recommend.recommender import recommend
from gossipknn.simulation.run import simulate
from gossipknn.simulation.scenario import Event, Fault, Scenario

NOTHING = np.zeros(0, np.int32)
table = Ratings.from_profiles


def triples(ratings):
    profiles = map(ratings.profile, range(len(ratings.users)))
    users = zip(ratings.users, profiles, strict=True)
    return {(user, *rating) for user, profile in users for rating in profile.items()}


@pytest.fixture(scope="module", autouse=True)
def without_als():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluating, "find_spec", lambda name: None)
        yield


@pytest.fixture(scope="module")
def ratings():
    return generate(120, items=150, ratings_per_user=25, seed=1).ratings


@pytest.fixture(scope="module")
def split(ratings):
    return split_at_random(ratings, 0.2, seed=0)


@pytest.fixture(scope="module")
def evaluation(split):
    return with_no_sample(split, [20, 3])


def with_no_sample(split, ks):
    """Or everybody would be in view, and k would make no difference."""
    return evaluate(split, Settings(sample_ratings=0), ks, users=60)


def test_a_random_split_loses_and_repeats_nothing(ratings, split):
    train, test = triples(split.train), triples(split.test)
    assert train | test == triples(ratings)
    assert len(test) == round(0.2 * len(ratings.values)) == len(ratings.values) - len(train)
    assert triples(split_at_random(ratings, 0.2, seed=1).test) != test
    validation = split.validation(seed=0)
    assert triples(validation.train) | triples(validation.test) == train


def test_a_split_by_time_never_trains_on_the_future(ratings):
    times = np.random.default_rng(0).integers(100, size=len(ratings.values))
    split = split_by_time(replace(ratings, timestamps=times), 0.2)
    for each in split, split.validation(seed=0):
        assert each.train.timestamps.max() < each.test.timestamps.min()
    assert len(split.test.values) / len(times) == pytest.approx(0.2, abs=0.02)


def test_given_tables_may_have_different_users_and_items():
    train, test = (
        table({"b": {"x": 1, "z": 2}, "c": {"x": 3}}),
        table({"a": {"z": 4}, "c": {"y": 5}}),
    )
    split = split_as_given(train, test)
    assert split.train.users == split.test.users == ["a", "b", "c"]
    assert (triples(split.train), triples(split.test)) == (triples(train), triples(test))


def test_splits_that_cannot_be_right_are_refused(ratings):
    few, at_once = table({"a": {"x": 5}}), np.zeros(len(ratings.values), np.int64)
    for message, attempt in {
        "too few": lambda: split_at_random(few, 0.2, 0),
        "between 0 and 1": lambda: split_at_random(ratings, 20, 0),
        "no times": lambda: split_by_time(ratings, 0.2),
        "same time": lambda: split_by_time(replace(ratings, timestamps=at_once), 0.2),
        "also training ratings, such as that of 'x' by 'a'": lambda: split_as_given(few, few),
        "rating column": lambda: split_as_given(few, replace(ratings, has_stars=False)),
        "nothing for a": lambda: Exam(split_as_given(few, table({"a": {"y": 1}})), 10, 0),
    }.items():
        with pytest.raises(InputError, match=message):
            attempt()


def test_marks_match_a_worked_example():
    train = table({"ann": {"e": 1}, "bob": {"e": 5}})
    test = table({"ann": {"a": 5, "b": 4, "c": 3}, "bob": {"d": 2}})
    exam = Exam(split_as_given(train, test), 10, 0)
    marks = exam.mark(lambda row, asked: Answer(np.array([2, 0]), np.full(len(asked), 3.0)))
    # Only ann has relevant films, a and b, and a comes second.
    assert marks.ndcg == pytest.approx((1 / np.log2(3)) / (1 + 1 / np.log2(3)))
    assert (marks.recall, marks.coverage) == (1 / 2, 2 / 5)
    assert marks.rmse == pytest.approx(np.sqrt((4 + 1 + 0 + 1) / 4))


def test_blockbusters_and_users_with_few_ratings_are_marked_apart():
    famous = {f"famous{number:03}": 5 for number in range(100)}
    train = table({"ann": famous | {"rare": 1}, "bob": famous, "new": {"famous000": 5}})
    exam = Exam(split_as_given(train, table({"bob": {"rare": 5}, "new": {"famous001": 5}})), 9, 0)
    marks = exam.mark(
        lambda row, _: Answer(np.array([1, 2, 3, 100] if row == 2 else [], int), None)
    )
    assert (exam.few, marks.ndcg_few, marks.ndcg, marks.top100_share) == (1, 1, 0.5, 0.75)


def test_every_count_is_a_hit_and_none_is_a_star(ratings):
    plays = np.random.default_rng(0).pareto(1, len(ratings.values)).astype(np.float32) + 1
    minutes, seconds = (
        evaluate(split_at_random(counts, 0.2, 0), Settings(k=10), users=40)
        for counts in (replace(ratings, values=plays * unit, has_stars=False) for unit in (1, 64))
    )
    assert minutes == seconds
    assert "All are relevant" in minutes.protocol
    assert all(result.marks.ndcg > 0 and result.marks.rmse is None for result in minutes.results)


def test_the_baselines_too_leave_out_what_was_seen(split):
    user = split.train.users[row := Exam(split, 10, 0).rows[0]]
    for name in "popular", "ours":
        first = getattr(Central(Exam(split, 10, 0)), name)()(row, None).best[0]
        train = replace(split.train, seen={user: [split.train.items[first]]})
        method = getattr(Central(Exam(replace(split, train=train), 10, 0)), name)()
        assert first not in method(row, None).best


def test_als_is_fitted_to_the_training_ratings(split):
    pytest.importorskip("implicit")
    central = Central(exam := Exam(split, 120, 0))
    assert exam.ndcg_of(central.als(8, 10, 2)) > exam.ndcg_of(central.popular())


def test_by_round_and_under_faults_the_report_says_all_that_went_wrong(split, tmp_path):
    events = Event(Fault.CRASH, 0.5, at=5), Event(Fault.LEAVE, 0.5, at=99)
    scenario = Scenario(rounds=7, events=events)
    evaluation = evaluate(
        split, Settings(k=500), users=40, scenario=scenario, every=2, baselines=False
    )
    stages = evaluation.record()["results"][0]["rounds"]
    assert [stage["round"] for stage in stages] == [2, 4, 6, 7]
    assert [stage["answered"] == 1 for stage in stages] == [True, True, False, False]
    assert stages[-1]["ndcg"] == evaluation.chosen.marks.ndcg > 0
    write_report(tmp_path / "page.html", evaluation, "faults")
    page = (tmp_path / "page.html").read_text("utf-8")
    for text in "By round", "k was cut", "before the 50% leave", "who end online", "50% crash":
        assert text in page


def test_the_central_vote_is_the_plain_vote(split):
    exam, train = Exam(split, 10, 0), split.train
    method = Central(exam).vote(20)
    for row in exam.rows:
        votes = weighted_vote(neighborhood_in(train, train.users[row], Settings(k=20)))
        scores = [votes[train.items[column]] for column in method(row, NOTHING).best]
        assert scores == pytest.approx(list(votes.values())[:10], rel=1e-5)


@pytest.mark.parametrize(("users", "items"), [(40, 90), (90, 40)])
def test_ease_matches_its_textbook_form(users, items):
    exam = Exam(split_at_random(generate(users, items, 12).ratings, 0.2, 0), 10, 0)
    train, method = exam.train, Central(exam).ease(8)
    levels = np.zeros((users, len(train.items)))
    low, high = exam.scale
    rows = np.repeat(range(users), train.lengths)
    levels[rows, train.columns] = np.clip((train.values - low) / (high - low), 0, 1)
    inverse = np.linalg.inv(levels.T @ levels + 8 * np.eye(len(train.items)))
    scores = levels @ (np.eye(len(inverse)) - inverse / inverse.diagonal())
    for row in exam.rows:
        best = np.sort(np.delete(scores[row], train.take([row]).columns))[::-1][:10]
        assert scores[row, method(row, NOTHING).best] == pytest.approx(best, abs=1e-5)


def test_what_is_marked_is_what_a_peer_would_recommend(split):
    train, settings = split.train, Settings(k=10)
    run = simulate(train, settings, seed=4, measure=False)
    list(gossiping(run))
    method, held = peers_of(run, train), run.neighborhood(train.users[0])
    assert {*held.sample.users} <= {*train.users}
    assert held.sample is run.neighborhood(train.users[1]).sample
    for row in range(5):
        films = recommend(run.neighborhood(train.users[row]), {}, 10)
        columns = [train.items.index(film.item) for film in films]
        answer = method(row, np.array(columns))
        assert answer.best.tolist() == columns
        assert answer.stars == pytest.approx([film.predicted for film in films])


def test_the_test_ratings_have_no_say_in_any_setting(split, evaluation):
    upside_down = replace(split, test=replace(split.test, values=5.5 - split.test.values))
    other = with_no_sample(upside_down, [3, 20])
    for ours, theirs in zip(evaluation.results, other.results, strict=True):
        assert ours.marks != theirs.marks
        assert ours == replace(theirs, marks=ours.marks)
    tried = [result.validation_ndcg for result in evaluation.results if result.method == "gossip"]
    assert evaluation.chosen.validation_ndcg == max(tried) > min(tried)


def test_tuning_walks_to_a_far_peak_and_over_a_dip():
    assert evaluating._climb(range(20), 3, lambda x: -abs(x - 15) - 5 * (x == 4)) == 15


def test_without_stars_or_memory_the_rest_is_still_reported(ratings, monkeypatch, tmp_path):
    monkeypatch.setattr(evaluating, "_MOST_EASE_BYTES", 0)
    plain = replace(ratings, values=np.ones_like(ratings.values), has_stars=False)
    evaluation = evaluate(split_at_random(plain, 0.2, 0), Settings(k=10), users=30)
    assert [result.method for result in evaluation.results] == [
        "gossip",
        "userknn",
        "popular",
        "central",
    ]
    assert all(result.marks.rmse is None and result.marks.ndcg > 0 for result in evaluation.results)
    write_report(tmp_path / "page.html", evaluation, "<b>plain</b>")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "EASE was skipped" in page
    assert "RMSE" not in page
    assert "<b>" not in page


def test_the_command_prints_json_and_saves_a_page(tmp_path):
    page = tmp_path / "quality.html"
    done = run_command("evaluate", "generated:60", "--k", "5,10", "--json", "--report", page)
    printed = json.loads(done.stdout)
    methods = [result["method"] for result in printed["results"]]
    assert methods[:6] == ["gossip", "gossip", "userknn", "ease", "popular", "central"]
    assert methods[6:] == ["als"] * bool(find_spec("implicit"))
    assert all(
        {"k", "ndcg", "recall", "coverage", "rmse"} <= {*each} for each in printed["results"]
    )
    assert any("generated" in note for note in printed["notes"])
    assert all(str(escape(note)) in page.read_text("utf-8") for note in printed["notes"])
    assert all(note in done.stderr for note in printed["notes"])
    assert printed["chosen_k"] in (5, 10)
    assert page.read_text("utf-8").count("<svg") == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--k", "5,many"], "whole number"), (["--test", "t.csv", "--split", "time"], "leave out")],
)
def test_the_command_refuses_bad_options(arguments, message):
    done = call_command("evaluate", "generated:60", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.skipif("GOSSIPKNN_DATASETS" not in os.environ, reason="needs real data")
def test_peers_beat_the_central_vote_and_match_ease_on_ml_100k(monkeypatch):
    monkeypatch.setattr(evaluating, "_MOST_CENTRAL_RATINGS", 0)  # Skips a method not compared here.
    ratings = load(Path(os.environ["GOSSIPKNN_DATASETS"], "ml-100k")).ratings
    results = evaluate(split_at_random(ratings, 0.2, 0), Settings(), users=300).results
    ours, vote, ease, *_ = (result.marks for result in results)
    assert ours.ndcg >= max(1.1 * vote.ndcg, 0.97 * ease.ndcg)
    assert ours.rmse <= 0.925
