import json
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_vote import weighted_vote

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import METRICS, Settings
from gossipknn.data.catalog import Film
from gossipknn.data.generate import generate
from gossipknn.data.load import load
from gossipknn.errors import InputError
from gossipknn.recommend import blend
from gossipknn.recommend.answers import Filter, Recommendation
from gossipknn.recommend.offline import neighborhood_in
from gossipknn.recommend.recommender import predict, recommend
from gossipknn.recommend.table import Table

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
    return replace(neighborhood, profiles=replace(profiles, values=change(profiles.values)))


@pytest.fixture(scope="module")
def crowd():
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
    assert best.reason() == "liked by 2 of 2 neighbors who rated it; because of Alien (1979) / heat"
    assert msgspec.json.decode(json.dumps(asdict(best)), type=Recommendation) == best


def test_the_first_cause_is_the_own_film_that_the_backers_share():
    assert films_for(held_by("me"))["ronin"].because[0] == "heat"


def test_what_neighbors_disliked_is_left_out_though_visitors_love_it():
    assert "flop" not in films_for(held_by("me"))
    flop = predict(held_by("me"), {}, "flop")
    assert (flop.rated_by, flop.liked_by) == (3, 1)


@pytest.mark.parametrize("user", ["new", "odd"])
@pytest.mark.parametrize("metric", METRICS)
def test_with_no_ratings_or_no_overlap_one_gets_what_is_popular(user, metric):
    films = recommend(held_by(user, metric=metric), {}, 100)
    assert {film.source for film in films} == {"popular"}
    assert {film.because for film in films} == {()}
    assert films[0].reason() == "popular: liked by 3 of the peers in view"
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


def test_data_with_no_rating_column_has_no_stars(crowd):
    held = rescaled(crowd[0], np.ones_like)
    films = films_for(replace(held, profiles=replace(held.profiles, has_stars=False)), 10).values()
    assert len(films) == 10
    assert all(film.predicted is None and film.liked_by == film.rated_by > 0 for film in films)


@pytest.mark.parametrize(
    ("times", "plus"), [(2, 0), (20, 0), (0.2, 0), (1, -3), (25, -25), (1, -9)]
)
def test_the_scale_of_the_ratings_changes_only_the_stars(crowd, times, plus):
    # A scale is learned from the ratings, so both of its ends must be in use.
    held = rescaled(crowd[0], lambda values: np.clip(2 * values - 4, 1, 5))
    usual = films_for(held, 20)
    films = films_for(rescaled(held, lambda values: values * times + plus), 20)
    assert list(films) == list(usual)
    for item, film in films.items():
        assert film.predicted == pytest.approx(usual[item].predicted * times + plus, abs=1e-3)
        assert film.reason() == usual[item].reason()


def test_one_peer_with_wild_ratings_does_not_spoil_the_rest(crowd):
    held = crowd[0]
    is_wild = np.arange(len(held.profiles.values)) >= held.profiles.offsets[-2]
    films = films_for(rescaled(held, lambda values: np.where(is_wild, 1e12, values)), 10)
    assert len(films.keys() & films_for(held, 10).keys()) >= 8
    assert all(film.predicted <= 5 for film in films.values())


@pytest.mark.parametrize(
    ("only", "fits"),
    [
        (Filter(genre="COMEDY"), lambda film: "Comedy" in film.genres),
        (Filter(min_year=1994, max_year=1999), lambda film: 1994 <= film.year <= 1999),
    ],
)
def test_a_filter_keeps_the_order_and_fills_the_list(crowd, only, fits):
    held, catalog = crowd
    expected = [film for film in recommend(held, catalog, 10_000) if fits(catalog[film.item])]
    assert recommend(held, catalog, 5, only) == expected[:5]
    assert len(expected) > 5
    assert recommend(held, {}, 5, only) == []


def test_bad_questions_are_refused():
    with pytest.raises(InputError, match="earlier one first"):
        Filter(min_year=2000, max_year=1990)
    with pytest.raises(InputError, match="negative"):
        recommend(held_by("me"), {}, -1)
    with pytest.raises(InputError, match="no user 'nobody'"):
        held_by("nobody")


def test_the_blend_solves_the_ridge_regression(crowd):
    table = Table(crowd[0].profiles)
    levels = np.nan_to_num(table.levels_of(np.arange(len(table.columns)))).T
    levels = np.hstack([levels, np.full((len(levels), 1), np.sqrt(blend._COMMON_GROUND))])
    masses = (levels**2).sum(axis=1)
    lengths = np.sqrt((masses + blend._SOFTENING * masses.mean()) / (1 + blend._SOFTENING))
    own, others = np.split(levels / lengths[:, None], [1])
    weights = np.linalg.solve(
        others @ others.T + blend._PENALTY * np.eye(len(others)), others @ own[0]
    )
    assert blend.blend_weights(table) * lengths == pytest.approx([0, *weights], abs=1e-3)


def test_a_query_never_walks_the_unrated_items():
    class Unlistable:
        def __getitem__(self, column):
            return held.profiles.items[column // 1000]

    held = held_by("me")
    spread = replace(held.profiles, items=Unlistable(), columns=held.profiles.columns * 1000)
    assert films_for(Neighborhood(spread, held.similarities, held.neighbor_count)) == films_for(
        held
    )


PROFILE = st.dictionaries(st.sampled_from("abcdefgh"), st.sampled_from([1, 2, 3, 4, 5]))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(PROFILE, min_size=1, max_size=7), st.sampled_from(METRICS), st.integers(1, 4))
def test_any_list_is_new_ordered_not_disliked_and_agrees_with_predict(profiles, metric, k):
    users = {str(number): profile for number, profile in enumerate(profiles)}
    held = held_by("0", users | {"ends": {"low": 1, "high": 5}}, metric=metric, k=k, visitors=9)
    neighbors = [held.profiles.profile(row + 1) for row in range(held.neighbor_count)]
    films = recommend(held, {}, 100)
    assert [film.score for film in films] == sorted((film.score for film in films), reverse=True)
    for film in films:
        assert film.item not in profiles[0]
        assert sum(profile.get(film.item, 3) - 3 for profile in neighbors) >= 0
        assert 1 <= film.predicted <= 5
        assert all(profiles[0][cause] >= 3 for cause in film.because)
        assert predict(held, {}, film.item) == film


def test_a_client_can_read_answers_without_numpy():
    code = "import sys, gossipknn.recommend.answers; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
