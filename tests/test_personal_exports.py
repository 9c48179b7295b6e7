import json
import os
import zipfile
from pathlib import Path

import pytest

from gossipknn.data.catalog import Film
from gossipknn.data.load import load
from gossipknn.data.personal import Outcome, is_personal_export, load_catalog, read_personal
from gossipknn.data.titles import item_naming
from gossipknn.errors import InputError

CASES = Path(__file__).parent / "cases"
EXPORTS = [
    CASES / f"{name}.csv"
    for name in (
        "letterboxd-ratings",
        "movielens-personal",
        "imdb-ratings-2016",
        "imdb-ratings-2018-cp1252",
        "imdb-ratings-2024",
    )
]
FILMS = [
    ("1", 114709, "Toy Story (1995)", 4),
    ("6", 113277, "Heat (1995)", 3.5),
    ("7", 114319, "Sabrina (1995)", 1.5),
    ("47", 114369, "Seven (a.k.a. Se7en) (1995)", 3),
    ("260", 76759, "Star Wars: Episode IV - A New Hope (1977)", 2.5),
    ("293", 110413, "Léon: The Professional (a.k.a. The Professional) (Léon) (1994)", 4.5),
    ("318", 111161, "Shawshank Redemption, The (1994)", 4),
    ("915", 47437, "Sabrina (1954)", 4.5),
    ("1201", 60196, "Good, the Bad and the Ugly, The (Buono, il brutto, il cattivo, Il) (1966)", 2),
    ("2571", 133093, "Matrix, The (1999)", 5),
    ("3996", 190332, "Crouching Tiger, Hidden Dragon (Wo hu cang long) (2000)", 1),
    ("4973", 211915, "Amelie (Fabuleux destin d'Amélie Poulain, Le) (2001)", 5),
    ("5618", 245429, "Spirited Away (Sen to Chihiro no kamikakushi) (2001)", 3.5),
    ("60069", 910970, "WALL·E (2008)", 0.5),
]
PROFILE = {item: stars for item, _, _, stars in FILMS}
LETTERBOXD = "Date,Name,Year,Letterboxd URI,Rating\n"
IMDB = "Const,Your Rating,Title,Original Title,Title Type,Year\n"


@pytest.fixture
def catalog(tmp_path):
    folder = tmp_path / "catalog"
    folder.mkdir()
    movies = "".join(f'{item},"{title}"\n' for item, _, title, _ in FILMS)
    movies += "70001,Emma (1996)\n70002,Emma (1996)\n"
    links = "".join(f"{item},{imdb:07}\n" for item, imdb, _, _ in FILMS)
    (folder / "movies.csv").write_text("movieId,title\n" + movies, "utf-8")
    (folder / "links.csv").write_text("movieId,imdbId\n" + links)
    return folder


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "mine.csv").write_text(text, "utf-8")
        return tmp_path / "mine.csv"

    return save


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("export", EXPORTS, ids=lambda path: path.stem)
def test_every_export_gives_the_one_profile(export, catalog, has_links):
    if not has_links:
        (catalog / "links.csv").unlink()
    personal = read_personal(export, catalog)
    assert is_personal_export(export)
    assert personal.profile == PROFILE
    assert personal.films["2571"] == Film("Matrix, The (1999)", 1999)
    skipped = [text for text in personal.notices if "taken for 'Star Wars: Episode IV" not in text]
    assert ["Breaking Bad" in text for text in skipped] == [True] * ("imdb" in export.name)


@pytest.mark.skipif("GOSSIPKNN_DATASETS" not in os.environ, reason="needs the public data sets")
def test_every_export_gives_the_one_profile_with_the_real_catalog():
    folder = Path(os.environ["GOSSIPKNN_DATASETS"], "ml-latest-small")
    members = [read_personal(export, folder) for export in EXPORTS]
    assert [member.profile for member in members] == [PROFILE] * 5
    assert item_naming(members[0].catalog) == item_naming(load(folder).catalog)


def test_how_many_films_match_with_no_catalog():
    profiles = [read_personal(export).profile for export in EXPORTS]
    assert [[len(one.items() & other.items()) for other in profiles] for one in profiles] == [
        [14, 14, 13, 9, 9],
        [14, 14, 13, 9, 9],
        [13, 13, 14, 8, 8],
        [9, 9, 8, 14, 14],
        [9, 9, 8, 14, 14],
    ]


def test_a_whole_letterboxd_zip_gives_only_its_ratings(tmp_path, catalog):
    with zipfile.ZipFile(tmp_path / "letterboxd.zip", "w") as archive:
        archive.write(EXPORTS[0], "ratings.csv")
        for name in ("diary.csv", "reviews.csv", "deleted/ratings.csv"):
            archive.writestr(name, LETTERBOXD + "2020-01-01,Dune,2021,uri,1\n")
    assert is_personal_export(tmp_path / "letterboxd.zip")
    personal = read_personal(tmp_path / "letterboxd.zip", catalog)
    assert personal.profile == PROFILE
    assert "boxd.it" not in repr((personal.profile, personal.films))
    assert "2015" not in repr(personal)


def test_sources_agree_on_a_film_outside_the_catalog(saved, catalog):
    for text in (
        LETTERBOXD + "2024-01-01,The Boy and the Heron,2023,uri,4\n",
        IMDB + "tt6587046,8,The Boy and the Heron,Kimitachi wa dô ikiru ka,Movie,2023\n",
        "Title;Year;Rating;Review\nThe Boy and the Heron;2023;4,0;lovely\n",
        "film,stars\nThe Boy and the Heron (2023),4\n",
    ):
        for folder in (catalog, None):
            personal = read_personal(saved(text), folder)
            assert personal.profile == {"boyandtheheron:2023": 4}
            assert personal.films["boyandtheheron:2023"].title == "The Boy and the Heron (2023)"


def test_a_plain_table_keeps_its_ids_and_its_scale(saved):
    personal = read_personal(saved("item,rating\n007,9.0E+00\nHeat (1995),-1\n"))
    assert personal.profile == {"007": 9, "Heat (1995)": -1}


def test_movielens_ids_are_not_trusted_in_a_catalog_that_numbers_otherwise(tmp_path):
    (tmp_path / "u.item").write_text("1|Toy Story (1995)\n6|Babe (1995)\n273|Heat (1995)\n")
    profile = read_personal(EXPORTS[1], tmp_path).profile
    assert (profile["1"], profile["273"], profile.get("6")) == (4, 3.5, None)


@pytest.mark.parametrize(
    ("rows", "kept", "remark"),
    [
        (",Emma,1996,b,3", {}, "may be 'Emma (1996)' (id 70001) or"),
        (",Toy Story,,b,3", {}, "no year"),
        (",Toy Story,1995,b,", {}, "rating is missing"),
        (",Toy Story,1995,b,7", {}, "7, is off your scale"),
        (",Toy, Story,1995,b,3", {}, "too many fields"),
        (",Toy Story,1996,b,3", {"1": 3}, "taken for 'Toy Story (1995)'"),
        (",Toy Story,1997,b,3", {}, "may be 'Toy Story (1995)'"),
        (",Swan Song,2021,b,3\n,Swan Song,2021,c,5", {}, "another film of this title and year"),
    ],
)
def test_a_doubtful_row_is_listed_and_never_guessed(saved, catalog, rows, kept, remark):
    personal = read_personal(saved(f"{LETTERBOXD},Heat,1995,a,4\n{rows}\n"), catalog)
    assert personal.profile == {"6": 4} | kept
    assert personal.notices[0].startswith("line 3")
    assert remark in personal.notices[0]


def test_a_doubtful_row_hides_its_candidates_until_the_person_chooses(saved, catalog):
    export, films = saved(f"{LETTERBOXD},Emma,1996,uri,3\n,Heat,1996,b,4\n"), load_catalog(catalog)
    undecided = read_personal(export, films)
    emma, heat = undecided.entries
    assert (emma.key, emma.stars, emma.outcome) == ("uri", 3, Outcome.DOUBTFUL)
    assert emma.candidates == tuple(undecided.seen) == ("70001", "70002")
    assert (heat.item, heat.film.title, heat.outcome) == ("6", "Heat (1996)", Outcome.TAKEN_FOR)
    decided = read_personal(export, films, {"uri": "70002", "b": None})
    assert decided.profile == {"70002": 3, "heat:1996": 4}
    assert not decided.seen
    assert not decided.notices


def test_a_film_is_not_taken_for_another_that_the_person_also_rated(saved, catalog):
    personal = read_personal(saved(f"{LETTERBOXD},Heat,1994,a,1\n,Heat,1995,b,4\n"), catalog)
    assert personal.profile == {"6": 4, "heat:1994": 1}


def test_letterboxds_watched_films_are_seen_and_not_rated(saved, catalog):
    export = saved(f"{LETTERBOXD},Heat,1995,a,4\n")
    watched = "Date,Name,Year,Letterboxd URI\n,Heat,1995,a\n,Se7en,1995,b\n,Dune,2021,c\n"
    export.with_name("watched.csv").write_text(watched)
    personal = read_personal(export, catalog)
    assert personal.profile == {"6": 4}
    assert personal.seen.keys() == {"47", "dune:2021"}


@pytest.mark.parametrize("header", ["title,year,rating", "item,year,rating"])
def test_one_rating_off_the_persons_scale_is_named_and_left_out(saved, header):
    rows = "Heat,1995,4\nUp,2009,45\nJaws,1975,3.5\nAlien,1979,2\n"
    personal = read_personal(saved(f"{header}\n{rows}"))
    assert sorted(personal.profile.values()) == [2, 3.5, 4]
    assert personal.entries[1].outcome is Outcome.OFF_SCALE
    assert personal.notices[0].startswith("line 3: skipped 'Up")
    assert len(personal.seen) == 1


def test_a_namesake_with_another_imdb_id_is_not_the_catalogs_film(saved, catalog):
    text = IMDB + "tt0114709,8,Toy Story,,Movie,1995\ntt12345678,2,Heat,Heat,Short,1995\n"
    assert read_personal(saved(text), catalog).profile == {"1": 4}


def test_the_latest_of_two_ratings_counts(saved):
    personal = read_personal(saved("item,rating,date\na,5,2024-03-01\na,1,2023-12-31\n"))
    assert personal.profile == {"a": 5}
    assert personal.notices == ("line 3: skipped 'a': line 2 rates it again",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LETTERBOXD, "no ratings"),
        ("Date,Name,Year,Letterboxd URI\n,Heat,1995,a\n", "export your ratings"),
        (IMDB + "tt0959621,9,Pilot,Pilot,TV Episode,2008\n", "no row can be used"),
        ("title,year,rating\nHeat,1995,4\nUp,2009,9\n", "0 to 5 stars"),
        ('title,year,rating,review\nHeat,1995,4,"good\nUp,2009,3,fine\n', "line 2.*quotes"),
    ],
)
def test_an_export_that_cannot_be_used_is_refused_with_the_cause(saved, text, cause):
    assert is_personal_export(saved(text))
    with pytest.raises(InputError, match=cause):
        read_personal(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "userId,movieId,rating\n1,6,4\n",
        "name,item,rating\nann,a,4\nbob,a,3\n",
        "title,year,who,rating\nHeat,1995,ann,4\nHeat,1995,bob,3\n",
        "1,6\n2,6\n",
        "",
    ],
)
def test_a_table_of_several_people_is_no_export(saved, text):
    assert not is_personal_export(saved(text))


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("letterboxd-import-rating10.csv", {"6": 4, "jaws:1975": 3}),
        ("trakt-ratings.json", {"6": 4}),
    ],
)
def test_exports_out_of_ten(catalog, name, profile):
    assert is_personal_export(CASES / name)
    assert read_personal(CASES / name, catalog).profile == profile


def test_trakts_shows_and_episodes_are_not_films(saved):
    show = {"title": "Heat", "year": 1995, "ids": {"trakt": 1}}
    entries = [
        {"rating": 9, "type": "show", "show": show},
        {"rating": 2, "type": "season", "season": {"number": 1}, "show": show},
        {"rating": 7, "type": "movie", "movie": show},
    ]
    assert read_personal(saved(json.dumps(entries))).profile == {"heat:1995": 3.5}


def test_goodreads_lists_books_and_an_unread_one_has_no_stars(catalog):
    assert read_personal(CASES / "goodreads-export.csv").profile == {"9002": 4, "9003": 5}
    with pytest.raises(InputError, match="list of books"):
        read_personal(CASES / "goodreads-export.csv", catalog)


def test_a_header_that_is_not_known_is_shown():
    with pytest.raises(InputError, match="'Kennung,Meine Note,Titel'"):
        read_personal(CASES / "unknown-export-header.csv")
