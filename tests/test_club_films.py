"""A club's lists: members by name, public ratings behind them, and an evening together."""

from dataclasses import replace

import pytest

from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.catalog import Film
from gossipknn.data.generate import generate
from gossipknn.errors import InputError
from gossipknn.recommend.answers import Fan
from gossipknn.recommend.club import as_club
from gossipknn.recommend.offline import neighborhood_in
from gossipknn.recommend.recommender import for_group, predict, recommend


@pytest.fixture(scope="module")
def public():
    return generate(150, items=200, ratings_per_user=30, seed=2)


def club_of(members, background=None):
    ratings = Ratings.from_profiles({f"host/{name}": own for name, own in members.items()})
    held = neighborhood_in(ratings, f"host/{next(iter(members))}", Settings())
    return as_club(replace(held, sample=None), background)


def test_members_are_named_in_a_club_and_nowhere_else():
    members = {
        "Ann": {"a": 5},
        "Bob": {"a": 5, "b": 4.5},
        "Cat": {"a": 9, "b": 10},
        "Dan": {"b": 2},
    }
    [film] = recommend(club_of(members), {}, 5)
    assert film.fans == (Fan("Cat", 10), Fan("Bob", 4.5))
    assert film.reason().startswith("Cat rated it 10. Bob gave it 4.5 stars.")
    table = neighborhood_in(Ratings.from_profiles(members), "Ann", Settings())
    assert "Bob" not in str(recommend(table, {}, 5))


def test_a_member_alone_gets_labelled_films_from_the_background(public):
    alone = {"Ann": dict([*public.ratings.profile(0).items()][:5])}
    assert recommend(club_of(alone), {}, 10) == []
    for members in alone, {"Ann": {}}:
        films = recommend(club_of(members, public.ratings), public.catalog, 10)
        assert [film.source for film in films] == ["background"] * 10
        assert all("in the public ratings" in film.reason() for film in films)


def test_a_members_like_stands_out_from_the_background(public):
    ann = {"Ann": dict([*public.ratings.profile(0).items()][:10])}
    item = recommend(club_of(ann, public.ratings), public.catalog, 14)[-1].item
    films = recommend(club_of(ann | {"Bob": {item: 5}}, public.ratings), public.catalog, 10)
    assert [(film.item, film.fans) for film in films if film.fans] == [(item, (Fan("Bob", 5),))]


def test_films_newer_than_the_background_appear_but_do_not_take_over(public):
    recent = {f"new{at}": Film(f"New {at}", 2099) for at in range(20)}
    others = {f"M{at}": public.ratings.profile(at) for at in range(6)}
    club = club_of(others | {"Bob": dict.fromkeys(recent, 5)}, public.ratings)
    films = recommend(club, {**public.catalog, **recent}, 10)
    assert [at for at, film in enumerate(films) if film.item in recent] == [1, 4, 7]
    tonight = for_group(club, {**public.catalog, **recent}, ["host/M0", "host/M1"], 10)
    assert [at for at, film in enumerate(tonight) if film.item in recent] == [1, 4, 7]
    assert films[1].reason() == "Bob gave it 5 stars."
    assert [film.score for film in films] == sorted((film.score for film in films), reverse=True)


def test_tonights_films_are_new_to_all_and_disliked_by_none(public):
    members = {f"M{at}": public.ratings.profile(at) for at in range(5)}
    members["M1"] = {item: 2 * stars for item, stars in members["M1"].items()}
    club, coming = club_of(members, public.ratings), ["host/M0", "host/M1", "host/M2"]
    films = for_group(club, public.catalog, coming, 10)
    assert len(films) == 10
    for film in films:
        assert not any(film.item in members[name] for name in ("M0", "M1", "M2"))
        assert film.predicted["host/M0"] == predict(club, public.catalog, film.item).predicted >= 3
        assert film.predicted["host/M1"] >= 6
    has_seen = replace(club, seen=frozenset([films[0].item]))
    assert films[0].item not in [film.item for film in for_group(has_seen, {}, coming, 10)]
    assert for_group(club, {}, [], 10) == []
    with pytest.raises(InputError, match="no profile of 'Zoe'"):
        for_group(club, {}, ["Zoe"], 10)


def test_one_persons_dislike_rules_a_film_out_for_the_evening():
    gore, calm = {"g1": 5, "g2": 5, "c1": 1, "both": 4}, {"g1": 1, "g2": 1, "c1": 5, "both": 4}
    members = {"Ann": gore, "Bob": calm}
    members |= {f"G{at}": gore | {"slasher": 5, "comedy": 4} for at in range(5)}
    members |= {f"C{at}": calm | {"slasher": 1, "comedy": 4} for at in range(2)}
    club = club_of(members)
    assert for_group(club, {}, ["host/Ann"], 5)[0].item == "slasher"
    assert [film.item for film in for_group(club, {}, ["host/Ann", "host/Bob"], 5)] == ["comedy"]
