import os
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gossipknn.data import sorting
from gossipknn.data.catalog import Film
from gossipknn.data.frame import frame_of
from gossipknn.data.load import load, ratings_of
from gossipknn.errors import InputError

CASES = Path(__file__).parent / "cases"
CLEAN = "user,item,rating\nann,a,3.5\nann,b,0\nbob,a,-2\n"
PROFILES = {"ann": {"a": 3.5, "b": 0}, "bob": {"a": -2}}


def profiles_of(ratings):
    return {user: ratings.profile(row) for row, user in enumerate(ratings.users)}


@pytest.fixture
def read(tmp_path):
    def read(content, columns=None):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(path, columns)

    return read


@pytest.mark.parametrize(
    ("name", "shape", "cosines"),
    [
        ("leading-zero-ids", (4, 12), {"007 8": 0.9201, "7 9": 0.9201, "007 7": 0.2143}),
        ("duplicate-ratings", (3, 6), {"ann bob": 0.9989, "bob cat": 0.5855, "ann cat": 0.5463}),
        ("constant-and-empty-users", (5, 12), {"ann bob": 0.9945, "bob flat": 0.9058}),
        ("three-users", (3, 8), {"ann bob": 0.7034, "ann cat": 0.1123, "bob cat": 0.4012}),
        ("identical-users", (5, 15), {"u1 u2": 1, "u3 u5": 1}),
    ],
)
def test_sample_tables_give_their_known_similarities(name, shape, cosines):
    ratings = load(CASES / f"{name}.csv").ratings
    assert (len(ratings.users), len(ratings.values)) == shape
    for pair, cosine in cosines.items():
        one, other = (profiles_of(ratings)[user] for user in pair.split())
        dot = sum(stars * other.get(item, 0) for item, stars in one.items())
        norms = np.linalg.norm([*one.values()]) * np.linalg.norm([*other.values()])
        assert dot / norms == pytest.approx(cosine, abs=1e-4)


def test_ids_are_returned_as_written():
    ratings = load(CASES / "leading-zero-ids.csv").ratings
    assert ratings.users == ["007", "7", "8", "9"]
    assert {"01", "1", "NA"} < set(ratings.items)


@pytest.mark.parametrize("late", ["007", "+7", "-7", "7.0", "seven", "9" * 12, "9" * 30, "7é"])
def test_an_odd_id_far_below_plain_numbers_is_kept_as_written(read, late):
    plain = "".join(f"7,{item},1\n" for item in range(40_000))
    assert set(read(f"{plain}{late},1,1\n").ratings.users) == {"7", late}


def test_the_latest_repeat_wins_and_is_counted():
    dataset = load(CASES / "duplicate-ratings.csv")
    assert profiles_of(dataset.ratings) == {
        "ann": {"a": 1, "b": 5},
        "bob": {"a": 1, "b": 4},
        "cat": {"a": 5, "b": 2},
    }
    assert dataset.notices[0].endswith("replaced by the latest: 6")


def test_an_empty_rating_is_reported_and_does_not_become_zero():
    dataset = load(CASES / "constant-and-empty-users.csv")
    assert "blank" not in dataset.ratings.users
    assert set(profiles_of(dataset.ratings)["zero"].values()) == {0}
    assert "line 14" in dataset.notices[0]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "::"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.partition("\n")[2],
        CLEAN.partition("\n")[2].replace("\n", ",,\n"),
        CLEAN.rstrip(),
        "Our club, 2024\n\n" + CLEAN,
        CLEAN.replace("user,item,rating", "User ID,Movie_Id,STARS"),
        'note,rating,item,user\n"two\nlines",3.5,a,ann\n,0,b,ann\nx,-2,a,bob\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    dataset = read(content)
    assert profiles_of(dataset.ratings) == PROFILES
    assert dataset.notices == ()


@pytest.mark.parametrize("columns", ["who,what,how good", "2,1,3"])
def test_columns_can_be_named(read, columns):
    dataset = read("what,who,How good\na,ann,3.5\nb,ann,0\na,bob,-2\n", columns)
    assert profiles_of(dataset.ratings) == PROFILES


def test_a_control_character_does_not_change_the_encoding(read):
    rows = "".join(f"zoë{at % 9},Film {at},4.0,2024-02-02\n" for at in range(100))
    text = f"user,movie,rating,date\nzoë1,\x1b[32mFilm\x1b[0m,4.0,2024-02-02\n{rows}"
    assert "zoë0" in read(text).ratings.users


def test_a_table_without_ratings_has_no_stars(read):
    ratings = read("user,item\nann,a\nbob,a\n").ratings
    assert not ratings.has_stars
    assert profiles_of(ratings) == {"ann": {"a": 1}, "bob": {"a": 1}}


@pytest.mark.parametrize("row", ["cat,a,good", "cat,a,nan", "cat,a,inf", ",a,1", "cat,a,3,5", "c"])
def test_a_bad_row_is_reported_with_its_line(read, row):
    dataset = read(f"{CLEAN}\n{row}\n")
    assert profiles_of(dataset.ratings) == PROFILES
    (notice,) = dataset.notices
    assert "line 6" in notice


def test_line_numbers_count_the_breaks_inside_fields(read):
    dataset = read('user,item,rating,note\nann,a,1,"two\nlines"\nann,b,,\nann,c,2,\n')
    assert "line 4" in dataset.notices[0]


def test_a_bad_row_among_plain_numbers_is_reported_too(read):
    assert "line 2: its rating is missing" in read("1,1,5\n1,2,\n2,1,3\n").notices[0]


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("2024-03-01", "2023-12-31"),
        ("2024-03-01T10:00:00Z", "2024-03-01T11:00:00+02:00"),
        ("1/2/2024", "31/1/2024"),
        ("2/1/2024", "1/31/2024"),
        ("1 Feb 2024", "31 January 2024"),
        ("10.5", "9.75"),
    ],
)
def test_times_are_compared_as_times(read, later, earlier):
    dataset = read(f"user,item,rating,date\nann,a,5,{later}\nann,a,1,{earlier}\n")
    assert profiles_of(dataset.ratings) == {"ann": {"a": 5}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("user,item,rating\n", "no ratings"),
        ("just\nwords\n", "not a table"),
        (bytes(range(256)), "not text"),
        (b"PAR1 and no more", "damaged"),
        ("who,item,rating\nann,a,1\nbob,a,2\n", "names the user"),
        ("title,year,rating\nHeat,1995,4\n", "one person's export"),
        ("user,item,grade\nann,a,1\n", "whether 'grade' holds ratings"),
        ("user,item,rating\nann,a,good\nann,b,bad\nann,c,1\n", "line 2"),
        ('user,item,rating\nann,a,1\nann,"b,2\nbob,a,3\n', "line 3"),
        ("user,item,rating,date\nann,a,5,1/2/2024\nann,a,1,2/1/2024\n", "day or the month"),
    ],
)
def test_a_file_that_cannot_be_understood_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_year_after_a_title_tells_a_film_from_its_remake(read):
    dataset = read("member,title,year,stars\nann,Sabrina,1954,5\nann,Sabrina,1995,2\nann,Up,,3\n")
    assert dataset.ratings.profile(0) == {"Sabrina (1954)": 5, "Sabrina (1995)": 2, "Up": 3}


@pytest.mark.parametrize("titles", ["movieId,title\n1,Heat\n", 'movieId,title\na,"Heat\nb,Up\n'])
def test_titles_that_cannot_be_used_are_reported(read, tmp_path, titles):
    (tmp_path / "movies.csv").write_text(titles)
    dataset = read(CLEAN)
    assert not dataset.catalog
    assert "without titles" in dataset.notices[0]


def test_parquet_keeps_its_types(tmp_path):
    frame = pl.DataFrame({"rating": [4, 5], "user": [7.0, 10.0], "item": [-1, 2]})
    frame.write_parquet(tmp_path / "ratings.parquet")
    assert profiles_of(load(tmp_path).ratings) == {"10": {"2": 5}, "7": {"-1": 4}}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "files",
    [
        {"u.data": "1\t2\t4\t9\n", "u.item": "2|Léon (1994)|01-Jan-1994||url|0|1" + "|0" * 17},
        {"ratings.dat": "1::2::4::9\n", "movies.dat": "2::Léon (1994)::Action\n"},
        {
            "ratings.csv": "userId,movieId,rating,timestamp\n1,2,4.0,9\n",
            "movies.csv": "movieId,title,genres\n2,Léon (1994),Action\n",
            "tags.csv": "userId,movieId,tag,timestamp\n",
        },
    ],
)
def test_movielens_layouts_come_with_their_titles(tmp_path, files, zipped):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for name, text in files.items():
            archive.writestr(f"set/{name}", text.encode("latin-1"))
        archive.extractall(tmp_path)
    dataset = load(tmp_path / ("set.zip" if zipped else "set"))
    assert profiles_of(dataset.ratings) == {"1": {"2": 4}}
    assert dataset.catalog == {"2": Film("Léon (1994)", 1994, ("Action",))}


def test_a_zip_that_expands_too_far_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ratings.csv", "1,1,1\n" * 2_000_000)
    with pytest.raises(InputError, match="past the limit"):
        load(tmp_path / "big.zip")


IDS = st.sampled_from(["0", "1", "2", "10", "01", "NA", "é"])
ROWS = st.lists(st.tuples(IDS, IDS, st.integers(-2, 5), st.integers(0, 3)), min_size=1)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(ROWS, st.booleans())
def test_any_rows_group_as_a_dictionary_would(tmp_path_factory, rows, fits_in_a_key):
    expected = {}
    for user, item, rating, _ in sorted(rows, key=lambda row: row[3]):
        expected.setdefault(user, {})[item] = rating
    path = tmp_path_factory.getbasetemp() / "any-rows.csv"
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows), "utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorting, "_KEY_BITS", 63 if fits_in_a_key else 0)
        patch.setattr(sorting, "_BUCKET_ROW_BITS", 1)
        profiles = profiles_of(load(path, "1,2,3,4,unrated=none").ratings)
    assert profiles == expected
    assert all(list(ids) == sorted(ids) for ids in (profiles, *profiles.values()))


@pytest.mark.parametrize("dtype", [pl.Int64, pl.String])
def test_hundreds_of_thousands_of_ids_stay_apart(dtype):
    items = pl.Series(np.random.default_rng(0).permutation(300_000) * 1024).cast(dtype)
    ratings = ratings_of(pl.DataFrame({"user": np.arange(300_000) % 7, "item": items}))
    assert ratings.items == sorted(items.cast(pl.String))
    assert set(ratings.profile(3)) == set(items[3::7].cast(pl.String))


def test_a_table_that_the_cores_share_keeps_the_latest_of_each_rating(tmp_path):
    numbers = np.random.default_rng(0).integers(1, 900, (400_000, 4))
    frame = pl.DataFrame(numbers, ["user", "item", "rating", "time"])
    frame.write_csv(path := tmp_path / "ratings.csv")
    latest = frame.sort("time", maintain_order=True).unique(["user", "item"], keep="last")
    expected = latest.with_columns(pl.col("user", "item").cast(pl.String)).sort("user", "item")
    ratings = load(path, times=True).ratings
    assert frame_of(ratings).rows() == expected.drop("time").rows()
    assert ratings.timestamps.tolist() == expected["time"].to_list()


def test_a_frame_warns_of_its_bad_rows():
    frame = pl.DataFrame({"user": [1, None, 2], "item": ["a"] * 3, "rating": [1.0, 2.0, 3.0]})
    with pytest.warns(UserWarning, match="row 2: it has no user"):
        assert profiles_of(ratings_of(frame)) == {"1": {"a": 1}, "2": {"a": 3}}


@pytest.mark.skipif("GOSSIPKNN_DATASETS" not in os.environ, reason="needs the public data sets")
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("ml-100k", (943, 1_682, 100_000)),
        ("ml-1m", (6_040, 3_706, 1_000_209)),
        ("ml-latest-small", (610, 9_724, 100_836)),
        ("movietweetings-100k", (16_554, 10_506, 100_000)),
        ("amazon-book", (70_679, 24_915, 846_434)),
    ],
)
def test_public_data_sets_have_their_published_sizes(name, shape):
    dataset = load(Path(os.environ["GOSSIPKNN_DATASETS"], name))
    ratings = dataset.ratings
    assert (len(ratings.users), len(ratings.items), len(ratings.values)) == shape
    assert dataset.notices == ()
    assert name == "amazon-book" or dataset.catalog.keys() >= set(ratings.items)


@pytest.mark.parametrize("block_bytes", range(1, 14))
@pytest.mark.parametrize("odd_id", ["07", "+7", "\xe9"])
def test_an_odd_id_is_noticed_wherever_a_block_ends(tmp_path, monkeypatch, block_bytes, odd_id):
    monkeypatch.setattr("gossipknn.data.table._BLOCK_BYTES", block_bytes)
    path = tmp_path / "ratings.csv"
    path.write_text(f"user,item\n1,7\n2,{odd_id}", "cp1252")
    assert set(load(path).ratings.items) == {"7", odd_id}
