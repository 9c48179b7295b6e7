import subprocess
import sys

import pytest

from gossipknn.data.catalog import Film
from gossipknn.data.titles import (
    derived_id,
    exact_films,
    find_films,
    identify_film,
    item_naming,
    split_year,
)
from gossipknn.errors import InputError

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


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("heat", ["1"]),
        ("6", ["6"]),
        ("the matrix", ["6"]),
        ("sabrina", ["4", "5"]),
        ("Sabrina 1954", ["4"]),
        ("Sabrina (1995)", ["5"]),
        ("se7en", ["7"]),
        ("Blade Runner 2049", ["8"]),
        ("Le fabuleux destin d\u2019Amélie Poulain", ["9"]),
        ("七人の侍", ["10"]),
        ("$", ["11"]),
        ("hea", []),
        (" ", []),
    ],
)
def test_exact_films(text, items):
    assert exact_films(CATALOG, text) == items


def test_search_ranks_the_title_then_its_start_then_a_part():
    assert find_films(CATALOG, "heat") == ["1", "2", "3"]
    assert find_films(CATALOG, "heat", limit=2) == ["1", "2"]
    assert find_films(CATALOG, "night heat") == ["3"]
    assert find_films(CATALOG, "") == []


def test_a_typed_title_is_matched_or_given_an_id_but_never_guessed():
    assert identify_film(CATALOG, "The Matrix")[0] == "6"
    assert identify_film(CATALOG, "Dune (2021)") == ("dune:2021", Film("Dune (2021)", 2021))
    with pytest.raises(InputError, match="several films"):
        identify_film(CATALOG, "Sabrina")
    with pytest.raises(InputError, match="give the year"):
        identify_film(CATALOG, "Mission")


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
