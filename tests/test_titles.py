import csv
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from gossipknn.data.catalog import Film
from gossipknn.data.matching import Match, Matcher, find_films, match_film, might_be, new_film
from gossipknn.data.personal import load_catalog
from gossipknn.data.titles import derived_id, item_naming, names_in, natural_title, split_year
from gossipknn.errors import InputError

needs_data = pytest.mark.skipif(
    "GOSSIPKNN_DATASETS" not in os.environ, reason="needs the public data sets"
)

TITLES = {
    "1": "Heat (1995)",
    "2": "Heathers (1989)",
    "3": "In the Heat of the Night (1967)",
    "4": "Sabrina (1954)",
    "5": "Sabrina (1995)",
    "6": "Matrix, The (1999)",
    "7": "Seven (a.k.a. Se7en) (1995)",
    "8": "Blade Runner 2049 (2017)",
    "9": "Amelie (Fabuleux destin d'Amélie Poulain, Le) (2001)",
    "10": "七人の侍 (1954)",
    "11": "$ (1971)",
    "12": "Mission: Impossible (1996)",
    "13": "Lord of the Rings: The Two Towers, The (2002)",
    "14": "Godfather: Part II, The (1974)",
    "15": "Star Wars: Episode V - The Empire Strikes Back (1980)",
    "16": "Nymphomaniac: Volume I (2013)",
    "17": "Nymphomaniac: Volume II (2013)",
    "18": "Monty Python's Life of Brian (1979)",
    "19": "Star Trek II: The Wrath of Khan (1982)",
    "20": "Charlie Wilson's War (2007)",
    "21": "300 (2007)",
    "22": "Ready Player One",
    "300": "Quiz Show (1994)",
}
CATALOG = {item: Film(title, split_year(title)[1]) for item, title in TITLES.items()}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("The Matrix", "Matrix, The"),
        ("WALL·E", "wall-e"),
        ("Amélie", "AMELIE"),
        ("Fast & Furious", "Fast and Furious"),
        ("L\u2019Avventura", "Avventura, L'"),
    ],
)
def test_spellings_of_a_title_share_an_id(one, other):
    assert derived_id(one, 2000) == derived_id(other, 2000) != derived_id(other, 2001)


@pytest.mark.parametrize(("one", "other"), [("Alien", "Aliens"), ("乱", "夢"), ("$", "?")])
def test_other_titles_do_not(one, other):
    assert derived_id(one, 2000) != derived_id(other, 2000)


def sure(item):
    return Match(item, is_sure=True)


@pytest.mark.parametrize(
    ("text", "match"),
    [
        ("heat", sure("1")),
        ("6", sure("6")),
        ("300", sure("21")),
        ("id 300", sure("300")),
        ("the matrix", sure("6")),
        ("Matrix, The (1999)", sure("6")),
        ("Sabrina 1954", sure("4")),
        ("Sabrina (1995)", sure("5")),
        ("se7en", sure("7")),
        ("Blade Runner 2049", sure("8")),
        ("Le fabuleux destin d\u2019Amélie Poulain", sure("9")),
        ("七人の侍", sure("10")),
        ("$", sure("11")),
        ("The Lord of the Rings: The Two Towers (2002)", sure("13")),
        ("The Godfather Part II (1974)", sure("14")),
        ("godfather 2", Match("14")),
        ("The Empire Strikes Back (1980)", Match("15")),
        ("Nymphomaniac: Vol. 2 (2013)", Match("17")),
        ("Life of Brian (1979)", Match("18")),
        ("Star Trek: The Wrath of Khan (1982)", Match("19")),
        ("Ready Player One (2018)", Match("22")),
        ("Heat (1996)", Match("1")),
        ("sabrina", Match(candidates=("4", "5"))),
        ("Nymphomaniac (2013)", Match(candidates=("16", "17"))),
        ("Heat (1997)", Match(candidates=("1",))),
        ("Heathers: The Musical (1989)", Match(candidates=("2",))),
        ("Mission Imposible (1996)", Match(candidates=("12",))),
        ("War (2007)", Match(candidates=("20",))),
        ("The Godfather Part III (1974)", Match()),
        ("Heat (1972)", Match()),
        ("hea", Match()),
        (" ", Match()),
    ],
)
def test_a_typed_title_is_sure_or_taken_for_a_film_or_in_doubt(text, match):
    assert match_film(CATALOG, text) == match
    first = [match.item] if match.item else list(match.candidates)
    assert find_films(CATALOG, text)[: len(first)] == first


@pytest.mark.parametrize(
    ("filed", "natural"),
    [
        ("Matrix, The (1999)", "The Matrix (1999)"),
        ("Avventura, L' (Adventure, The) (1960)", "L'Avventura (The Adventure) (1960)"),
        ("Good, the Bad and the Ugly, The (1966)", "The Good, the Bad and the Ugly (1966)"),
        ("Lost World: Jurassic Park, The (1997)", "The Lost World: Jurassic Park (1997)"),
        ("Crow, The: Wicked Prayer (2005)", "The Crow: Wicked Prayer (2005)"),
        ("I, Robot (2004)", "I, Robot (2004)"),
    ],
)
def test_natural_titles(filed, natural):
    assert natural_title(filed) == natural


@pytest.mark.parametrize(
    ("title", "items"),
    [
        ("Heat (1972)", ["1"]),
        ("The Matrics (1998)", ["6"]),
        ("The Empire Strikes Back (1981)", ["15"]),
        ("Jaws (1975)", []),
    ],
)
def test_which_films_might_be_a_private_one(title, items):
    assert might_be(Film(title, split_year(title)[1]), CATALOG) == items


@pytest.fixture(scope="module")
def movielens():
    return load_catalog(Path(os.environ["GOSSIPKNN_DATASETS"], "ml-latest-small")).films


def as_said(film):
    return [names_in(split_year(film.title)[0])[1]], film.year


@needs_data
def test_letterboxds_spellings_find_their_films(movielens):
    with (Path(__file__).parent / "cases/titles-to-match.csv").open(encoding="utf-8") as file:
        for title, year, item in list(csv.reader(file))[1:]:
            match = Matcher(movielens).match([title], int(year))
            assert (match.item or "", match.candidates) == (item, ()), title


@needs_data
def test_every_title_finds_its_own_film_or_offers_its_twin(movielens):
    matcher = Matcher(movielens)
    for item, film in movielens.items():
        match = matcher.match(*as_said(film))
        assert match.item == item or (item in match.candidates and len(match.candidates) == 2)


@needs_data
def test_a_title_that_the_catalog_lacks_is_seldom_taken_for_another(movielens):
    items, wrong = random.Random(0).sample(sorted(movielens), len(movielens)), 0
    for tenth in range(10):
        hidden = set(items[tenth::10])
        matcher = Matcher({item: film for item, film in movielens.items() if item not in hidden})
        wrong += sum(bool(matcher.match(*as_said(movielens[item])).item) for item in hidden)
    assert wrong <= len(items) / 200


def test_search_ranks_the_title_then_its_start_then_a_part():
    assert find_films(CATALOG, "heat") == ["1", "2", "3"]
    assert find_films(CATALOG, "heat", limit=2) == ["1", "2"]
    assert find_films(CATALOG, "night heat") == ["3"]
    assert find_films(CATALOG, "") == []


def test_a_new_film_needs_its_year():
    assert new_film("Dune (2021)") == ("dune:2021", Film("Dune (2021)", 2021))
    with pytest.raises(InputError, match="give the year"):
        new_film("Dune")


def test_item_naming_follows_what_ids_mean():
    catalog = {str(number): Film(f"Film {number}") for number in range(1, 200)}
    grown = dict(reversed(catalog.items())) | {"1000": Film("New"), "1": Film("FILM 1")}
    renumbered = catalog | {"5": catalog["6"], "6": catalog["5"]}
    assert item_naming(grown) == item_naming(catalog)
    assert len({item_naming(catalog), item_naming(renumbered), item_naming({})}) == 3


def test_titles_and_exports_need_no_heavy_library():
    code = (
        "import sys, gossipknn.data.personal, gossipknn.data.titles;"
        "sys.exit(len({'polars', 'numpy', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_search_does_not_match_across_the_middle_of_two_words():
    titles = "Raiders of the Lost Ark (1981)", "Lone Star (1996)", "The Amazing Spider Man (2012)"
    catalog = {str(number): Film(title) for number, title in enumerate(titles)}
    assert find_films(catalog, "star") == ["1"]
    assert find_films(catalog, "spiderman") == ["2"]


@pytest.mark.parametrize(
    ("typed", "title"),
    [("7", "Seven"), ("Eleven", "11"), ("10000", "10,000"), ("9/11", "911"), ("8½", "8½")],
)
def test_a_typed_number_finds_its_film_however_that_is_written(typed, title):
    catalog = {"a": Film(f"{title} (1995)", 1995), "b": Film("Heat 77 (1995)", 1995)}
    assert match_film(catalog, typed).item == "a"
