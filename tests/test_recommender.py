import gc
import json
import re
import subprocess
import sys
import weakref
from dataclasses import asdict, replace
from pathlib import Path
from string import ascii_lowercase

import msgspec
import numpy as np
import pytest
from conftest import PATIENCE_S
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_vote import weighted_vote

from gossipknn.core.limits import MAX_RATING
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import METRICS, Settings
from gossipknn.data.catalog import Film
from gossipknn.data.generate import generate
from gossipknn.data.load import load
from gossipknn.errors import InputError
from gossipknn.node import warming
from gossipknn.recommend import crowd, ridge, tuning
from gossipknn.recommend.answers import Filter, Recommendation
from gossipknn.recommend.club import as_club
from gossipknn.recommend.offline import neighborhood_in
from gossipknn.recommend.panel import Panel
from gossipknn.recommend.recommender import for_group, predict, recommend

CASES = Path(__file__).parent / "cases"
CLUB = {
    "me": {"alien": 5, "heat": 4, "cats": 1},
    "ann": {"alien": 5, "heat": 5, "aliens": 5, "flop": 1, "ronin": 3},
    "bob": {"alien": 4, "cats": 2, "aliens": 4, "flop": 2},
    "cat": {"heat": 5, "ronin": 5, "flop": 4},
    "far": {"opera": 5, "ballet": 5, "flop": 5},
    "off": {"opera": 4, "mime": 1, "flop": 5},
    "new": {},
    "odd": {"home video": 5},
}


def held_by(user, profiles=CLUB, **chosen):
    ratings = profiles if isinstance(profiles, Ratings) else Ratings.from_profiles(profiles)
    return neighborhood_in(ratings, user, Settings(**chosen))


def films_for(neighborhood, n=100):
    return {film.item: film for film in recommend(neighborhood, {}, n)}


def rescaled(neighborhood, change):
    profiles = neighborhood.profiles
    return replace(
        neighborhood, profiles=replace(profiles, values=change(profiles.values)), sample=None
    )


@pytest.fixture(scope="module")
def typical():
    dataset = generate(200, seed=3)
    return held_by(dataset.ratings.users[0], dataset.ratings), dataset.catalog


def test_the_plain_vote_gives_the_worked_results():
    three, zeros = (
        load(CASES / f"{name}.csv").ratings for name in ("three-users", "leading-zero-ids")
    )
    votes = {user: weighted_vote(held_by(user, three, k=10)) for user in three.users}
    assert list(votes["ann"]) == ["c", "d"]
    assert votes["ann"] == pytest.approx({"c": 3.7413, "d": 0.4491}, abs=1e-4)
    assert votes["bob"] == pytest.approx({"d": 1.6048}, abs=1e-4)
    assert votes["cat"] == pytest.approx({"a": 2.1661}, abs=1e-4)
    assert list(weighted_vote(held_by("7", zeros, k=3))) == ["3", "01"]
    assert list(weighted_vote(held_by("9", zeros, k=3))) == ["NA", "01"]


def test_a_film_comes_with_its_title_stars_and_reason():
    catalog = {"aliens": Film("Aliens (1986)"), "alien": Film("Alien (1979)")}
    best = recommend(held_by("me"), catalog, 1)[0]
    assert (best.item, best.title, best.source) == ("aliens", "Aliens (1986)", "neighbors")
    assert 3.5 < best.predicted <= 5
    assert (
        best.reason()
        == "Often liked together with Alien (1979). Liked by 2 people with similar taste."
    )
    assert msgspec.json.decode(json.dumps(asdict(best)), type=Recommendation) == best


def test_a_film_is_a_cause_only_if_the_link_is_strong():
    rng = np.random.default_rng(0)
    people = {f"p{number}": {"blockbuster": 5, "filler": 3} for number in range(200)}
    for profile in people.values():
        profile |= {"famous": 5} if rng.random() < 0.6 else {}
        profile |= {"totoro": 5, "ponyo": 5} if rng.random() < 0.1 else {}
    films = films_for(held_by("me", people | {"me": {"blockbuster": 5, "totoro": 5}}))
    assert (films["ponyo"].because, films["famous"].because) == (("totoro",), ())


def test_what_was_seen_or_is_excluded_is_left_out_and_changes_nothing_else():
    ratings, usual = Ratings.from_profiles(CLUB), films_for(held_by("me"))
    seen = films_for(held_by("me", replace(ratings, seen={"me": ["aliens", "unheard of"]})))
    del usual["aliens"]
    assert seen == usual != {}
    assert recommend(held_by("me"), {}, 100, Filter(exclude=["aliens"])) == [*usual.values()]


def test_a_film_far_below_the_persons_usual_rating_is_not_worth_watching():
    liked = dict.fromkeys("abcdef", 5)
    others = {f"p{at}": liked | {"fair": 3 + (at == 0), "fine": 5} for at in range(9)}
    held = held_by("me", others | {"me": liked})
    assert list(films_for(held)) == ["fine"]
    assert 3 < predict(held, {}, "fair").predicted < 4


def test_counts_give_films_and_no_stars():
    best = recommend(held_by("ann", load(CASES / "play-counts.csv").ratings), {}, 5)
    assert [(film.item, film.predicted) for film in best] == [("c", None), ("d", None)]


def test_variety_gives_less_known_films(typical):
    held, raters = typical[0], np.bincount(typical[0].sample.columns)
    usual, varied = (
        sum(
            raters[held.sample.items.index(film.item)]
            for film in recommend(held, {}, 20, variety=v)
        )
        for v in (False, True)
    )
    assert varied < usual


def test_what_neighbors_disliked_is_left_out_though_visitors_love_it():
    assert "flop" not in films_for(held_by("me"))
    flop = predict(held_by("me"), {}, "flop")
    assert (
        flop.reason()
        == "Liked by 1 of 3 people with similar taste who rated it. Probably not for you."
    )


@pytest.mark.parametrize("user", ["new", "odd"])
@pytest.mark.parametrize("metric", METRICS)
def test_with_no_ratings_or_no_overlap_one_gets_what_is_popular(user, metric):
    films = recommend(held_by(user, metric=metric), {}, 100)
    assert {film.source for film in films} == {"popular"}
    assert {film.because for film in films} == {()}
    assert films[0].reason() == "Liked by 3 people."
    assert "mime" not in [film.item for film in films]


def test_a_strangers_film_is_not_passed_off_as_the_neighbors():
    ratings = load(CASES / "constant-and-empty-users.csv").ratings
    for user in ratings.users:
        assert predict(held_by(user, ratings), {}, "z").source != "neighbors"


def test_identical_users_have_nothing_left():
    assert films_for(held_by("u1", load(CASES / "identical-users.csv").ratings)) == {}


def test_a_peer_alone_has_no_films_and_an_empty_one_no_stars():
    assert films_for(held_by("me", {"me": {"a": 4}})) == {}
    assert predict(held_by("me", {"me": {"a": 4}}), {}, "a").source == "none"
    assert predict(held_by("me", {"me": {}}), {}, "a").predicted is None


def test_a_film_that_nobody_rated_gets_the_persons_usual_rating():
    others = {name: dict.fromkeys("abcdefgh", 3) for name in "xyz"}
    for usual in (2, 4):
        held = held_by("me", others | {"me": dict.fromkeys("abcdefgh", usual)})
        unknown = predict(held, {}, "unheard of")
        assert unknown.source == "none"
        assert unknown.predicted == pytest.approx(usual, abs=0.4)


def test_good_ratings_alone_are_not_stretched_into_bad_ones():
    assert "b" in films_for(held_by("me", {"me": {"a": 5}, "ann": {"a": 5, "b": 4}}))


def test_data_with_no_rating_column_has_no_stars(typical):
    held = rescaled(typical[0], np.ones_like)
    films = films_for(replace(held, profiles=replace(held.profiles, has_stars=False)), 10).values()
    assert len(films) == 10
    assert all(film.predicted is None and film.liked_by == film.rated_by > 0 for film in films)


@pytest.mark.parametrize(
    ("only", "fits"),
    [
        (Filter(genre="COMEDY"), lambda film: "Comedy" in film.genres),
        (Filter(min_year=1994, max_year=1999), lambda film: 1994 <= film.year <= 1999),
        (Filter("horror, Western"), lambda film: {"Horror", "Western"} & {*film.genres}),
        (Filter(["horror", "war"]), lambda film: {"Horror", "War"} & {*film.genres}),
    ],
)
def test_a_filter_keeps_the_order_and_fills_the_list(typical, only, fits):
    held, catalog = typical
    expected = [film for film in recommend(held, catalog, 10_000) if fits(catalog[film.item])]
    assert recommend(held, catalog, 5, only) == expected[:5]
    assert len(expected) > 5
    assert recommend(held, catalog, 3, only, offset=2) == expected[2:5]


def test_bad_questions_are_refused():
    with pytest.raises(InputError, match="earlier one first"):
        Filter(min_year=2000, max_year=1990)
    with pytest.raises(InputError, match=r"no genre 'komedy': choose from Comedy, Horror$"):
        recommend(held_by("me"), {"a": Film("A", 1, ("Horror", "Comedy"))}, 1, Filter("komedy"))
    with pytest.raises(InputError, match="no film here has a known genre"):
        recommend(held_by("me"), {}, 1, Filter("comedy"))
    with pytest.raises(InputError, match="negative"):
        recommend(held_by("me"), {}, -1)
    with pytest.raises(InputError, match="no user 'nobody'"):
        held_by("nobody")


def test_the_blend_solves_the_ridge_regression(typical, monkeypatch):
    monkeypatch.setattr(ridge, "_TOLERANCE", 1e-5)
    panel = Panel(typical[0])
    levels, raters = panel.levels.dense(), np.bincount(panel.levels.films)
    rows = levels * (raters + 3) ** -0.25
    masses = (rows**2).sum(axis=1)
    lengths = np.sqrt((masses + masses.mean() / 2) / 1.5)
    own, others = rows[:1] / np.sqrt(masses.mean()), (rows / lengths[:, None])[1:]
    penalties = [4, 2, 24]
    found = panel.blend.weights(levels[:1].T, [0], penalties)
    for penalty, each in zip(penalties, found, strict=True):
        weights = np.linalg.solve(
            others @ others.T + penalty * np.eye(len(others)), others @ own[0]
        )
        assert each[:, 0] * lengths == pytest.approx([0, *weights], abs=1e-4)


def test_the_sample_widens_the_view_and_nobody_in_it_speaks_twice():
    whole, narrow = held_by("me", k=1, visitors=9), held_by("me", k=1, visitors=0)
    assert "ballet" in films_for(narrow).keys() - films_for(replace(narrow, sample=None)).keys()
    outdated = Ratings.from_profiles(CLUB | {"me": {"ghost": 5}, "ann": {"ghost": 5, "alien": 5}})
    assert "ghost" not in films_for(replace(whole, sample=outdated))
    assert Panel(replace(whole, sample=outdated)).levels.nnz == sum(map(len, CLUB.values()))


def test_a_sample_that_is_replaced_leaves_nothing_behind():
    held = held_by("me", Ratings.from_profiles(CLUB))
    films_for(held)
    kept = weakref.ref(crowd.crowd_of(held.sample))
    del held
    gc.collect()
    assert kept() is None


def test_caution_is_learned_from_the_sample():
    rng = np.random.default_rng(0)
    fame = 1 / np.arange(1, 401)

    def caution_among(films_of):
        people = {str(at): dict.fromkeys(map(str, films_of(at)), 5) for at in range(400)}
        return crowd.Crowd(Ratings.from_profiles(people)).caution

    with_tastes = caution_among(lambda at: at % 20 * 20 + rng.choice(20, 8, replace=False))
    with_none = caution_among(lambda at: rng.choice(400, 8, replace=False, p=fame / fame.sum()))
    assert with_tastes.popularity == 0 < with_none.popularity
    assert crowd.Crowd(Ratings.from_profiles(CLUB)).caution == tuning.UNTESTED


async def test_a_node_lends_its_choice_to_a_new_sample_and_chooses_anew_when_that_grows(
    monkeypatch,
):
    choices = iter(tuning.CAUTIONS[2:])
    monkeypatch.setattr(crowd, "choose_caution", lambda *_: next(choices))
    monkeypatch.setattr(warming, "_TUNING_WAIT_S", PATIENCE_S)
    tuner, used = warming.Tuner(), []
    for people in 10, 11, 30:
        sample = Ratings.from_profiles({str(at): {"a": 5} for at in range(people)})
        await tuner.prepare(sample)
        used.append(tuning.CAUTIONS.index(crowd.crowd_of(sample).caution))
    assert used == [2, 2, 3]


def test_a_query_never_walks_the_unrated_items():
    class Unlistable:
        def __getitem__(self, column):
            return held.profiles.items[column // 1000]

    held = held_by("me")
    spread = replace(held.profiles, items=Unlistable(), columns=held.profiles.columns * 1000)
    assert films_for(replace(held, profiles=spread)) == films_for(held)


PROFILE = st.dictionaries(st.sampled_from("abcdefgh"), st.sampled_from([1, 2, 3, 4, 5]))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(PROFILE, min_size=1, max_size=7), st.sampled_from(METRICS), st.integers(1, 4))
def test_any_list_is_new_ordered_not_disliked_and_agrees_with_predict(profiles, metric, k):
    users = {str(number): profile for number, profile in enumerate(profiles)}
    held = held_by("0", users | {"ends": {"low": 1, "high": 5}}, metric=metric, k=k, visitors=9)
    films = recommend(held, {}, 100)
    assert [film.score for film in films] == sorted((film.score for film in films), reverse=True)
    for film in films:
        assert film.item not in profiles[0]
        assert film.item == "high" or any(other.get(film.item, 0) > 3 for other in profiles[1:])
        assert film.source == "neighbors" or film.liked_by > 0
        assert not re.search(r"\b0 |1 of|not for you", film.reason())
        assert 1 <= film.predicted <= 5
        assert all(profiles[0][cause] > 3 for cause in film.because)
        assert predict(held, {}, film.item) == film


ANY_VALUE = st.floats(-MAX_RATING, MAX_RATING) | st.sampled_from([0, 1, 5, 45, 1e-40])


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.dictionaries(st.sampled_from(ascii_lowercase), ANY_VALUE), min_size=1),
    st.booleans(),
)
def test_no_values_give_an_answer_that_json_cannot_carry(profiles, has_stars):
    ratings = Ratings.from_profiles({str(at): profile for at, profile in enumerate(profiles)})
    held = held_by("0", replace(ratings, has_stars=has_stars))
    for view in held, as_club(replace(held, sample=None), ratings):
        answers = [*recommend(view, {}, 5), predict(view, {}, "a"), *for_group(view, {}, ["0"], 5)]
        assert json.loads(json.dumps([*map(asdict, answers)], allow_nan=False))


def test_a_client_can_read_answers_without_numpy():
    code = "import sys, gossipknn.recommend.answers; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
