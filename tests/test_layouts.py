"""Ratings as people keep them: grids, workbooks, counts, and lists that are not tables at all."""

import gzip
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from gossipknn.core.ratings import Ratings
from gossipknn.data.background import public_ratings
from gossipknn.data.catalog import Film
from gossipknn.data.cleaning import clean_rows
from gossipknn.data.frame import parquet_of
from gossipknn.data.load import load
from gossipknn.data.table import more_rows, read_table
from gossipknn.errors import InputError

CASES = Path(__file__).parent / "cases"
CLUB = {
    "Ann": {"Alien": 5, "Amelie": 2, "Heat": 5, "Jaws": 4},
    "Bob": {"Heat": 4, "Jaws": 5, "Up": 1},
    "Cat": {"Alien": 1, "Amelie": 5, "Jaws": 2, "Up": 5},
    "Dan": {"Alien": 2, "Amelie": 5, "Heat": 1, "Up": 4},
}
CLUB_ROWS = [(user, *pair) for user, profile in CLUB.items() for pair in profile.items()]
GRID = (CASES / "club-wide.csv").read_text()


def profiles_of(dataset):
    return {user: dataset.ratings.profile(row) for row, user in enumerate(dataset.ratings.users)}


@pytest.fixture
def read(tmp_path):
    def read(content, columns=None):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(path, columns)

    return read


def with_values(values, name="rating"):
    rows = np.arange(len(values))
    return pl.DataFrame({"user": rows % 7, "item": rows // 7, name: values})


@pytest.mark.parametrize(
    ("name", "columns", "summary"),
    [
        ("club-wide.csv", None, "4 users, 5 items, 15 ratings; a grid with items in its rows"),
        ("club-name-column.csv", None, "3 users, 3 items, 6 ratings; user from 'Name' ('Ann')"),
        ("three-users.xlsx", None, "3 users, 4 items, 8 ratings"),
        ("three-users.csv.gz", None, "3 users, 4 items, 8 ratings"),
        ("reviews.jsonl", None, "2 users, 3 items, 4 ratings"),
        ("parent-asin.csv", None, "2 users, 2 items, 3 ratings"),
        ("recbole-folder", None, "2 users, 3 items, 4 ratings"),
        ("item-first-no-header.csv", "2,1,3,4", "4 users, 2 items, 5 ratings"),
        ("item-first-no-header.csv", None, "user from column 1 ('B0EXAMPLE1')"),
        ("clicks-no-header.csv", None, "3 users, 4 items, 6 pairs"),
        ("play-counts.csv", None, "count from 'plays' (900)"),
        ("titles-typed-differently.csv", None, "4 users, 3 items, 8 ratings"),
    ],
)
def test_the_summary_says_what_was_read(name, columns, summary):
    assert summary in load(CASES / name, columns).summary


def test_a_recbole_folder_has_titles():
    assert load(CASES / "recbole-folder").catalog["1"] == Film("Heat (1995)", 1995)


def test_times_are_never_stars(read):
    clicks = load(CASES / "clicks-no-header.csv", times=True).ratings
    assert (clicks.has_stars, clicks.timestamps.min()) == (False, 1_700_000_100)
    dated = read("ann,a,2024-01-01,4\nann,b,2024-01-02,3\nbob,a,2024-01-03,5\n")
    assert profiles_of(dated) == {"ann": {"a": 4, "b": 3}, "bob": {"a": 5}}


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (GRID, None),
        ((CASES / "club-wide-members-in-rows.csv").read_text(), None),
        (GRID.replace("Film", ""), "rows=items"),
        (GRID.replace("Film", "Was wir sahen"), "rows=items"),
        ("Our club\n\n" + GRID.replace(",", ";"), None),
        (GRID.replace(",,", ",-,") + "Average,4,3.3,3.2,3\n", None),
        (gzip.compress(GRID.encode("utf-16")), None),
    ],
)
def test_a_grid_reads_the_same_however_it_was_kept(read, content, columns):
    dataset = read(content, columns)
    assert profiles_of(dataset) == CLUB
    assert (dataset.notices, dataset.doubt) == ((), "")


def test_a_grids_other_columns_are_not_members(read):
    dataset = read(
        "Date,Film,Year,Picked by,Ann,Bob,Average\n"
        "2024-01-01,Sabrina,1954,Ann,5,4,4.5\n2024-02-01,Sabrina,1995,Bob,2,good,2\n"
    )
    assert profiles_of(dataset) == {
        "Ann": {"Sabrina (1954)": 5, "Sabrina (1995)": 2},
        "Bob": {"Sabrina (1954)": 4},
    }
    assert "'Picked by', 'Average'" in dataset.notices[0]
    assert "line 3" in dataset.notices[1]


def test_a_grid_with_thousands_of_columns(read):
    stars = np.random.default_rng(0).integers(1, 6, (3, 4_000))
    header = "user," + ",".join(f"A film of some length {at}" for at in range(4_000))
    rows = "".join(f"\nu{at},{','.join(map(str, row))}" for at, row in enumerate(stars))
    assert read(header + rows).ratings.values.sum() == stars.sum()


@pytest.mark.parametrize("index", ["user", "film"])
@pytest.mark.parametrize("library", ["polars", "pandas", "pandas filled with 0"])
def test_a_pivot_with_gaps(library, index):
    across = "film" if index == "user" else "user"
    if library == "polars":
        frame = pl.DataFrame(CLUB_ROWS, ["user", "film", "stars"], orient="row")
        pivot = frame.pivot(across, index=index, values="stars")
    else:
        frame = pytest.importorskip("pandas").DataFrame(CLUB_ROWS, columns=["user", "film", "n"])
        pivot = frame.pivot_table(index=index, columns=across, values="n")
        pivot = pivot if library == "pandas" else pivot.fillna(0)
    dataset = load(pivot, "unrated=0" if "0" in library else None)
    assert (profiles_of(dataset), dataset.ratings.seen) == (CLUB, {})


def test_load_takes_whatever_a_python_user_has():
    dense = np.array([[5, 0], [3, 4]])
    profiles = {"0": {"0": 5}, "1": {"0": 3, "1": 4}}
    ratings = Ratings.from_profiles(profiles)
    frame = pl.DataFrame({"user": [0, 1, 1], "item": [0, 0, 1], "rating": [5, 3, 4]})
    for source in dense, sparse.coo_array(dense), ratings, load(ratings), frame, frame.lazy():
        assert profiles_of(load(source)) == profiles
    assert not load(dense, "values=counts").ratings.has_stars


@pytest.mark.parametrize("as_list", [False, True])
def test_json_whose_numbers_change_their_type_far_down(read, as_list):
    records = [{"user": at % 9, "item": at // 9, "rating": 4} for at in range(300)]
    records.append({"item": "007", "user": "ann", "rating": 4.5})
    text = json.dumps(records) if as_list else "\n".join(map(json.dumps, records))
    assert profiles_of(read(text))["ann"] == {"007": 4.5}


def test_titles_take_their_commonest_spelling_and_ids_stay_apart(read):
    text = (CASES / "titles-typed-differently.csv").read_text("utf-8")
    assert read(text).ratings.items == ["Am\xe9lie", "Heat", "Jaws"]
    assert len(read(text.replace("title", "item")).ratings.items) == 5


def test_texts_that_share_a_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(pl.Series, "hash", lambda texts: texts.str.len_bytes().cast(pl.UInt64))
    assert (
        profiles_of(load(pl.DataFrame(CLUB_ROWS, ["user", "item", "stars"], orient="row"))) == CLUB
    )


@pytest.mark.parametrize(("name", "mark"), [("minus-one-unrated", -1), ("zero-unrated", 0)])
def test_a_mark_for_no_rating_means_seen_unless_overruled(name, mark):
    dataset = load(CASES / f"{name}.csv")
    assert dataset.ratings.seen == {"cat": ["c"], "dan": ["c"]}
    assert profiles_of(dataset)["cat"] == {"a": 8, "b": 9}
    assert f"{mark} is taken for seen but not rated, 5 times" in dataset.notices[-1]
    overruled = load(CASES / f"{name}.csv", "unrated=none")
    assert (profiles_of(overruled)["cat"]["c"], overruled.notices) == (mark, ())


RANDOM = np.random.default_rng(0)
STARS = RANDOM.integers(1, 11, 700) / 2


@pytest.mark.parametrize(
    ("values", "has_stars"),
    [
        (RANDOM.integers(0, 6, 700), True),
        (RANDOM.integers(-10, 11, 700), True),
        (RANDOM.choice([-1, 1], 700), True),
        (RANDOM.choice([0, 0, 0, 0, 1], 700), True),
        (RANDOM.integers(0, 101, 700), True),
        (np.r_[STARS * 2, 0], True),
        (np.r_[STARS, STARS[:100] * 2, [50] * 60], True),
        (RANDOM.geometric(0.35, 700), False),
        (RANDOM.lognormal(5.5, 1.5, 700).round() + 1, False),
        (RANDOM.lognormal(1.5, 2, 700), False),
        (np.ones(700), False),
    ],
)
def test_counts_are_told_from_ratings_by_their_spread_and_kept_as_they_are(values, has_stars):
    ratings = load(with_values(values)).ratings
    assert (ratings.has_stars, ratings.seen) == (has_stars, {})
    assert sorted(ratings.values) == sorted(np.float32(values))
    overruled = load(with_values(values), "values=counts" if has_stars else "values=stars")
    assert overruled.ratings.has_stars != has_stars


def test_counts_are_told_by_name_and_said_aloud():
    dataset = load(with_values([1, 2, 3], "plays"))
    assert not dataset.ratings.has_stars
    assert "columns='values=stars'" in dataset.notices[0]


@pytest.mark.parametrize("count", ['"1,200"', "1.200", "1\xa0200", "1200.0"])
def test_counts_in_thousands(read, count):
    assert profiles_of(read(f"user,song,plays\nann,a,7\nbob,a,{count}\n"))["bob"] == {"a": 1_200}


def test_a_name_typed_in_two_ways_is_two_users_and_a_notice(read):
    dataset = read("user,item\nAnn,a\nann,b\n")
    assert dataset.ratings.users == ["Ann", "ann"]
    assert "'Ann' and 'ann' are two users" in dataset.notices[0]


def test_a_grid_of_ones_and_zeros_says_who_has_seen_what():
    dataset = load(pl.DataFrame({"user": ["ann", "bob"], "Heat": [True, False], "Up": [1, 1]}))
    assert profiles_of(dataset) == {"ann": {"Heat": 1, "Up": 1}, "bob": {"Up": 1}}
    assert not dataset.ratings.has_stars


def test_a_grid_that_is_mostly_zeros_has_them_for_gaps(read):
    dataset = read("user,a,b,c\nann,4,0,0\nbob,0,0.0,2\n")
    assert (profiles_of(dataset), dataset.ratings.seen) == ({"ann": {"a": 4}, "bob": {"c": 2}}, {})
    assert "0 is taken for an empty cell" in dataset.notices[0]


def test_one_rating_off_the_scale_is_named_with_its_line(read):
    (notice,) = read("user,item,rating\nann,a,4\n\nann,b,45\nbob,a,3.5\nbob,b,2\n").notices
    assert "line 4: 'ann' gives 45, which is off the scale" in notice


@pytest.mark.parametrize("name", ["minus-one-unrated", "play-counts", "clicks-no-header"])
def test_a_part_of_a_table_is_saved_with_its_meaning(read, name):
    part = load(CASES / f"{name}.csv").ratings.take([2])
    again = read(parquet_of(part))
    assert profiles_of(again) == profiles_of(load(part))
    assert (again.ratings.seen, again.ratings.has_stars) == (part.seen, part.has_stars)
    assert not again.doubt


def test_further_lines_are_read_like_the_first():
    table = read_table(b"1::2::4::9\n1::3::5::9\n", None)
    rows, notices, _ = clean_rows(more_rows(table, b"007::2::3.5::9\n2::2::x::9\n", 3))
    assert rows.select("user", "item", "rating").rows() == [("007", "2", 3.5)]
    assert "line 4" in notices[0]


@pytest.mark.parametrize(
    "content",
    [
        "2024-01-01,Heat,4\n2024-01-01,Jaws,3\n2024-01-01,Heat,5\n2024-01-02,Jaws,3\n",
        "Heat,1995,4\nJaws,1975,3\nUp,2009,5\n",
        "Heat,4,1/2/2024\nJaws,3,2/2/2024\nUp,5,3/2/2024\n",
        "Heat (1995),4\nJaws (1975),4\nUp (2009),4\n",
        "tt0113277,8\ntt0073195,6\ntt1049413,8\n",
        "6,4.5,1700000000\n1387,3,1700000001\n68954,3,1700000002\n",
        "Drama,Heat,4\nDrama,Jaws,3\nDrama,Up,5\n",
        "Datum,Titel,Note\n2024-01-01,Heat,4\n2024-01-01,Jaws,3\n",
        "Wann,Was,Wie\nMontag,Heat,gut\nMontag,Jaws,gut\nMontag,Up,gut\n",
        "Film,Jahr,Note\nHeat,1995,4\nJaws,1975,3\nUp,2009,5\n",
        "Film,Story,Acting,Music\nHeat,4,5,3\nJaws,3,3,\nUp,5,4,4\n",
        "Name,Movie ID,Rating\nHeat,6,4\nJaws,1387,3\nUp,68954,5\n",
        "user,item,rating\nann,Heat,4\nann,Jaws,3\n",
    ],
)
def test_one_persons_films_never_pass_for_a_table_of_users(read, content):
    try:
        doubt = read(content).doubt
    except InputError as error:
        doubt = str(error)
    assert "--columns" in doubt


def test_a_real_table_raises_no_doubt(read):
    assert not read("".join(f"{user},{item},{n}\n" for user, item, n in CLUB_ROWS)).doubt
    assert not load(CASES / "club-name-column.csv").doubt
    assert not read("Heat,1995,4\nJaws,1975,3\n", "1,2,3").doubt


@pytest.mark.parametrize(
    ("content", "columns", "cause"),
    [
        ((CASES / "adjacency-lists.txt").read_text(), None, "rows differ in length"),
        ((CASES / "adjacency-lists.txt").read_text(), "1,2", "rows differ in length"),
        ("0 1 2\n1 1 2\n" * 60 + "2 1 2 3 4 5\n" * 20, None, "rows differ in length"),
        ((CASES / "netflix-blocks.txt").read_text(), None, "'1:': put a user"),
        ((CASES / "unknown-export-header.csv").read_text(), None, "'Kennung', 'Meine Note'"),
        (GRID.replace("Film", ""), None, "which way it runs.*rows=items"),
        (GRID.replace("Dan", "Ann"), None, "two columns are called 'Ann'"),
        (GRID + "Crazy, Stupid, Love,1,2,3,4\n", None, "line 7 has more fields"),
        (GRID, "rows=films", "rows=users or rows=items"),
        ("user,thing,n\nann,1,5\nann,2,4\nbob,1,3\nbob,2,1\n", None, "names the item"),
        ('{"user": "ann",\n "item": 1}', None, "JSON, but not one record"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", None, "old Excel workbook"),
        (gzip.compress(GRID.encode())[:-9], None, "damaged gzip"),
        ((CASES / "three-users.xlsx").read_bytes()[:2_000], None, "damaged workbook"),
    ],
    ids=range(14),
)
def test_a_file_that_is_not_read_is_refused_with_its_true_cause(read, content, columns, cause):
    with pytest.raises(InputError, match=cause):
        read(content, columns)


def workbook_with(path, cells, text="a"):
    """The sample workbook, with other cells in its sheet and one shared text."""
    sheet = f"<worksheet><sheetData><row>{cells}</row></sheetData></worksheet>"
    parts = {
        "xl/worksheets/sheet1.xml": sheet,
        "xl/sharedStrings.xml": f"<sst><si><t>{text}</t></si></sst>",
    }
    with (
        zipfile.ZipFile(CASES / "three-users.xlsx") as sample,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book,
    ):
        for name, content in ({one: sample.read(one) for one in sample.namelist()} | parts).items():
            book.writestr(name, content)


LOAD_UNDER_A_CAP = """
import resource, sys
from gossipknn.data.load import InputError, load
import gossipknn.data.profiles, gossipknn.data.table, fastexcel
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 200_000_000,) * 2)
for path in sys.argv[1:]:
    try:
        load(path)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory through /proc")
def test_small_files_that_unpack_past_the_limits_are_refused_under_a_memory_cap(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"1,1,1\n" * 2_000_000) * 50)
    workbook_with(tmp_path / "b.xlsx", "<c><v>1</v></c>" * 1_000_000)
    workbook_with(tmp_path / "c.xlsx", '<c r="A1"><v>1</v></c><c r="XFD1048576"><v>1</v></c>')
    workbook_with(tmp_path / "d.xlsx", '<c t="s"><v>0</v></c>' * 10_000, "a" * 1_000_000)
    with zipfile.ZipFile(tmp_path / "e.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "a.csv.gz", "ratings.csv.gz")
    command = [sys.executable, "-c", LOAD_UNDER_A_CAP, *tmp_path.iterdir()]
    assert subprocess.check_output(command, text=True).count("past the limit") == 5


def test_a_catalogs_public_ratings_come_with_their_terms(tmp_path):
    (tmp_path / "movies.csv").write_text("movieId,title\n1,Heat (1995)\n")
    assert public_ratings(tmp_path) is None
    (tmp_path / "ratings.csv").write_text("title,year,rating\nHeat,1995,4\n")
    assert public_ratings(tmp_path) is None
    (tmp_path / "ratings.csv").write_text("userId,movieId,rating\n1,1,4\n2,1,5\n")
    (tmp_path / "README.txt").write_text("From the GroupLens Research Group")
    ratings, name, terms = public_ratings(tmp_path / "movies.csv")
    assert (ratings.users, name) == (["1", "2"], tmp_path.name)
    assert "for research" in terms


def test_a_command_says_what_it_read_on_standard_error(tmp_path):
    table, out = CASES / "club-wide.csv", tmp_path / "graph.csv"
    command = [sys.executable, "-m", "gossipknn", "build", table, "--out", out, "--json"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ended.stderr.startswith("club-wide.csv: 4 users, 5 items, 15 ratings; a grid")
    assert json.loads(ended.stdout)["peers"] == 4
