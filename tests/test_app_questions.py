"""What an app asks: films for a visitor, films like a film, pages, and everybody's lists."""

import asyncio
import csv
import json
from dataclasses import astuple

import pytest
from conftest import call_command, eventually, running_node

from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.catalog import Film
from gossipknn.data.frame import frame_of
from gossipknn.data.title_files import catalog_text
from gossipknn.errors import InputError
from gossipknn.node import queries
from gossipknn.recommend import everybody
from gossipknn.recommend.answers import Wishes
from gossipknn.recommend.asking import films_for, films_for_visitor, films_like, predict_film
from gossipknn.recommend.offline import audience_in, neighborhood_in
from gossipknn.transport.client import Client

CATALOG = {
    "1": Film("Alien (1979)", 1979, ("Horror",)),
    "2": Film("Aliens (1986)", 1986, ("Horror", "Action")),
    "3": Film("300 (2007)", 2007, ("Action",)),
    "4": Film("Hamlet (1948)", 1948, ("Drama",)),
    "5": Film("Hamlet (1996)", 1996, ("Drama",)),
    "300": Film("Quiz Show (1994)", 1994, ("Drama",)),
}
PEOPLE = {f"loud{at}": {"1": 5, "2": 5, "3": 4} for at in range(3)}
PEOPLE |= {f"calm{at}": {"4": 5, "5": 4, "300": 5} for at in range(4)}
PEOPLE |= {"ann": {"1": 5}, "=bob": {"4": 5, "home video": 4}}
RATINGS = Ratings.from_profiles(PEOPLE)
AUDIENCE = audience_in(RATINGS, Settings())


def items(films):
    return [film.item for film in films]


def test_a_visitor_gets_films_from_ids_or_titles_and_no_stars():
    films = films_for_visitor(AUDIENCE, CATALOG, ["alien", "too new"], [], Wishes(n=2))
    assert [(film.item, film.predicted) for film in films] == [("2", None), ("3", None)]
    assert films_for_visitor(AUDIENCE, CATALOG, ["1"], [], Wishes(n=2))[0].item == "2"
    assert films_for_visitor(AUDIENCE, CATALOG, [], [], Wishes())[0].source == "popular"
    assert films_for_visitor(AUDIENCE, CATALOG, [], ["4"], Wishes())[0].item == "1"
    for liked, wishes in (["too new"], Wishes()), (["alien", "too new"], Wishes(by_title=True)):
        with pytest.raises(InputError, match="has the title or id 'too new'"):
            films_for_visitor(AUDIENCE, CATALOG, liked, [], wishes)


def test_films_like_a_film_are_never_merely_popular_and_need_no_sample():
    for audience in AUDIENCE, AUDIENCE._replace(sample=None):
        assert items(films_like(audience, CATALOG, "1", Wishes())) == ["2", "3"]
    assert films_like(AUDIENCE, CATALOG | {"9": Film("Unseen")}, "9", Wishes()) == []


def test_an_app_means_an_id_and_a_person_a_title():
    assert films_like(AUDIENCE, CATALOG, "300", Wishes())[0].item in ("4", "5")
    assert films_like(AUDIENCE, CATALOG, "300", Wishes(by_title=True))[0].item in ("1", "2")
    held = neighborhood_in(RATINGS, "ann", Settings())
    typed = "300", "id 300", "hamlet 1996", "quiz", "home video"
    assert items(predict_film(held, CATALOG, t) for t in typed) == [
        "3",
        "300",
        "5",
        "300",
        typed[4],
    ]
    assert films_for(held, CATALOG, Wishes(exclude=("Aliens",), by_title=True))[0].item == "3"
    with pytest.raises(InputError, match=r"Hamlet \(1948\) is 'id 4'; Hamlet \(1996\) is 'id 5'"):
        predict_film(held, CATALOG, "Hamlet")
    with pytest.raises(InputError, match="has the title or id 'Zardoz'"):
        films_for(held, CATALOG, Wishes(exclude=("Zardoz",), by_title=True))
    with pytest.raises(InputError, match="which film is 'Hamlet'"):
        films_like(AUDIENCE, CATALOG, "Hamlet", Wishes())
    with pytest.raises(InputError, match="has the title or id 'Zardoz'"):
        predict_film(held, CATALOG, "Zardoz")


@pytest.mark.parametrize("processes", [1, 2])
def test_everybody_gets_what_each_would_be_told(processes, monkeypatch):
    monkeypatch.setattr(everybody, "_FEWEST_USERS", 1)
    wishes, settings = Wishes(n=2, offset=1), Settings(k=2, visitors=1)
    lists = dict(everybody.everybodys_films(RATINGS, CATALOG, settings, wishes, processes))
    assert list(lists) == RATINGS.users
    for user, picks in lists.items():
        told = films_for(neighborhood_in(RATINGS, user, settings), CATALOG, wishes)
        assert picks == [astuple(film)[:4] for film in told]


def test_a_newcomers_genre_tells_what_their_few_films_share():
    fans = {f"p{at}": {"w1": 5, "w2": 5, "western": 4.5, "famous": 5} for at in range(5)}
    held = neighborhood_in(
        Ratings.from_profiles(fans | {"new": {"w1": 5, "w2": 5}}), "new", Settings()
    )
    westerns = dict.fromkeys(["w1", "w2", "western"], Film("W", 1960, ("Western",)))
    assert items(films_for(held, {}, Wishes())) == ["famous", "western"]
    assert items(films_for(held, westerns, Wishes())) == ["western", "famous"]


def test_the_commands_answer_from_a_file(tmp_path):
    table, out = tmp_path / "ratings.csv", tmp_path / "films.csv"
    rows = (f"{user},{i},{v}\n" for user, profile in PEOPLE.items() for i, v in profile.items())
    table.write_text("user,item,rating\n" + "".join(rows))
    done = call_command("recommend", "--all", "--out", out, "-n", 1, "--ratings", table, "--json")
    assert json.loads(done.stdout) == {"out": str(out), "users": 9, "rows": 9}
    saved = {row["user"]: row for row in csv.DictReader(out.read_text().splitlines())}
    assert (saved["ann"]["rank"], saved["ann"]["item"], "'=bob" in saved) == ("1", "2", True)
    done = call_command("recommend", "--liked", 1, "--exclude", 2, "--ratings", table, "--json")
    assert json.loads(done.stdout)["recommendations"][0]["item"] == "3"
    for wrong in ["--all", "--out", table], ["--all"], ["ann", "--liked", 1], []:
        assert call_command("recommend", *wrong, "--ratings", table).returncode == 2


@pytest.mark.parametrize(
    "asked", [["similar"], ["recommend", "--liked"], ["recommend", "ann", "--exclude"]]
)
def test_a_command_says_what_it_takes_a_part_of_a_title_for(tmp_path, asked):
    frame_of(RATINGS).write_csv(table := tmp_path / "ratings.csv")
    (tmp_path / "movies.csv").write_text(catalog_text(CATALOG))
    done = call_command(*asked, "quiz", "--exclude", "Aliens", "--ratings", table)
    assert "'quiz' is taken for Quiz Show (1994)" in done.stderr
    assert "Aliens" not in done.stderr


@pytest.mark.usefixtures("patient_askers")
async def test_a_network_answers_them_all(broker, monkeypatch, tmp_path):
    monkeypatch.setattr(queries, "_PEERS_PER_PAGE", 4)
    async with running_node("one", broker.url, RATINGS, CATALOG), Client(broker.url) as client:

        async def has_films():
            return items(await client.recommend("ann", 2)) == ["2", "3"]

        await eventually(has_films)
        assert items(await client.recommend("ann", 1, offset=1, variety=True)) == ["3"]
        assert items(await client.recommend("ann", genre=["horror", "action"], exclude="2")) == [
            "3"
        ]
        assert items(await client.for_visitor(["Alien"], 1, disliked=["4"])) == ["2"]
        assert items(await client.similar("1", min_year=2000)) == ["3"]
        assert (await client.predict("ann", "300")).item == "300"
        assert (await client.predict("ann", "300", by_title=True)).item == "3"
        for asked in ["similar"], ["recommend", "ann", "--exclude"]:
            done = await asyncio.to_thread(call_command, *asked, "quiz", "--broker", broker.url)
            assert "'quiz' is taken for Quiz Show (1994)" in done.stderr
        asked = "recommend", "--all", "--exclude", "quiz", "--out", tmp_path / "all.csv"
        done = await asyncio.to_thread(call_command, *asked, "--broker", broker.url)
        assert done.stderr.count("'quiz' is taken for Quiz Show (1994)") == 1
        assert "Quiz Show" not in asked[-1].read_text()
        lists = [each async for each in client.recommend_all(1)]
        assert sorted(user for user, _ in lists) == sorted(PEOPLE)
        assert items(dict(lists)["ann"]) == ["2"]
        with pytest.raises(InputError, match="choose from Action, Drama, Horror"):
            await client.recommend("ann", genre="komedy")
