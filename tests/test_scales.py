"""Each profile is read on its own scale, and no size of numbers buys a say."""

import numpy as np
import pytest

from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.generate import generate
from gossipknn.recommend.offline import neighborhood_in
from gossipknn.recommend.recommender import predict, recommend
from gossipknn.recommend.scale import Scales, off_scale

LONG = [1, 2, 3, 4, 5] * 2


@pytest.fixture(scope="module")
def people():
    ratings = generate(150, items=200, ratings_per_user=30, seed=2).ratings
    return {user: ratings.profile(row) for row, user in enumerate(ratings.users)}


def top_tens(profiles, users):
    ratings = Ratings.from_profiles(profiles)
    lists = (recommend(neighborhood_in(ratings, user, Settings()), {}, 10) for user in users)
    return [{film.item: film.predicted for film in films} for films in lists]


def numbered(values):
    return {f"{at:02}": value for at, value in enumerate(values)}


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        ([1], [0]),
        ([4, 5], [0.75, 1]),
        ([2, 8], [0, 0.75]),
        ([60, 100], [0.5, 1]),
        ([0, 1], [0, 1]),
        ([-1, 1], [0, 1]),
        ([-10, 0, 5], [0, 0.5, 0.75]),
        ([3] * 10, [0.5] * 10),
        ([4, 5, 45], [0.75, 1, 0.875]),
        ([1.4 * value for value in LONG], [0, 0.25, 0.5, 0.75, 1] * 2),
        ([value - 3 for value in LONG], [0, 0.25, 0.5, 0.75, 1] * 2),
    ],
)
def test_a_profile_is_read_on_its_own_scale(values, levels):
    ratings = Ratings.from_profiles({"": numbered(values)})
    assert Scales.of(ratings).levels(ratings).tolist() == pytest.approx(levels, abs=1e-6)


@pytest.mark.parametrize(
    ("values", "slips"),
    [
        ([4, 45], [45]),
        ([*LONG, 8], [8]),
        ([*LONG, -40], [-40]),
        ([4, 5, 3, 35, 1e12], [35, 1e12]),
        ([7, 9, 85], [85]),
        ([3, 4, 9], []),
        ([40, 95, 5], []),
        ([], []),
    ],
)
def test_a_slip_is_told_from_another_scale(values, slips):
    assert [values[int(item)] for item in off_scale(numbered(values))] == slips


def test_a_short_profile_takes_the_scale_that_a_whole_network_uses(people):
    tens = {user: {i: 2 * v for i, v in profile.items()} for user, profile in people.items()}
    ratings = Ratings.from_profiles(tens | {"new": {next(iter(people["1"])): 5}})
    assert predict(neighborhood_in(ratings, "new", Settings()), {}, "unknown").predicted > 5


@pytest.mark.parametrize(
    "rescaled", [lambda s: 20 * s, lambda s: s - 3, lambda s: 5 * s - 15, lambda s: s / 2.5]
)
def test_a_whole_network_may_use_any_scale(people, rescaled):
    whole = {u: {i: round(s + 0.1) for i, s in profile.items()} for u, profile in people.items()}
    other = {u: {i: rescaled(s) for i, s in profile.items()} for u, profile in whole.items()}
    users = [*people][:10]
    pairs = zip(top_tens(whole, users), top_tens(other, users), strict=True)
    kept = [(usual[item], films[item]) for usual, films in pairs for item in usual if item in films]
    assert len(kept) >= 85
    assert all(rescaled(stars - 0.5) < theirs < rescaled(stars + 0.5) for stars, theirs in kept)


@pytest.mark.parametrize("first", range(0, 30, 6))
def test_in_a_club_of_six_a_typo_or_another_scale_spoils_nobodys_list(people, first):
    club = dict([*people.items()][first : first + 6])
    odd, usual = next(iter(club)), top_tens(club, club)
    best = max(club[odd], key=club[odd].get)
    typo = top_tens(club | {odd: club[odd] | {best: 10 * club[odd][best]}}, club)
    assert all(len(a.keys() & b.keys()) >= 8 for a, b in zip(usual, typo, strict=True))
    for times in 2, 20:
        own, *rest = top_tens(club | {odd: {i: times * v for i, v in club[odd].items()}}, club)
        assert rest == [pytest.approx(each, abs=1e-4) for each in usual[1:]]
        assert own == pytest.approx({i: times * v for i, v in usual[0].items()}, abs=1e-2)


def test_invented_peers_do_no_more_with_any_values_than_with_five_stars(people):
    ratings, users = Ratings.from_profiles(people), [*people][:20]
    bait = [ratings.items[at] for at in np.argsort(-np.bincount(ratings.columns))[:15]]

    def places_won(for_bait, for_own):
        invented = dict.fromkeys(bait, for_bait) | {f"ours{at}": for_own for at in range(10)}
        lists = top_tens(people | {f"fake{at}": invented for at in range(10)}, users)
        return sum(item.startswith("ours") for films in lists for item in films)

    with_stars = places_won(5, 5)
    for values in (50, 50), (1e9, 1e9), (5, 50), (50, 5), (-50, 50):
        assert places_won(*values) <= with_stars
