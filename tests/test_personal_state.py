"""What a person's node keeps: their ratings and marks, across exports, catalogs and versions."""

import os
import random
import shutil
import sqlite3
import stat
import time
from contextlib import closing
from pathlib import Path

import pytest
from club import COMMON, write_catalog, write_export

from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import METRICS, Settings
from gossipknn.data.catalog import Film
from gossipknn.data.personal import load_catalog, read_personal
from gossipknn.errors import InputError
from gossipknn.personal.collection import Collection
from gossipknn.personal.consent import has_agreed
from gossipknn.personal.export import STALL_S, ExportReader
from gossipknn.personal.ranking import ranked
from gossipknn.personal.state import Archived, Exported, claim, opened_state
from gossipknn.recommend.offline import neighborhood_in
from gossipknn.transport.access import Access

CASES = Path(__file__).parent / "cases"
HEAT, JAWS = Film("Heat (1995)", 1995), Film("Jaws (1975)", 1975)


@pytest.fixture
def collection(tmp_path):
    with opened_state(tmp_path / "data" / "ann.sqlite") as state:
        yield Collection(state)


def take(collection, ratings, catalog=None):
    path = write_export(collection.state.path.with_suffix(".csv"), ratings)
    collection.take_export(read_personal(path, catalog))


async def settle(export):
    """One look to see a change, and one to see that it has ended."""
    return [await export.look_again(), await export.look_again()]


def test_a_state_of_format_1_opens(tmp_path):
    with opened_state(Path(shutil.copy(CASES / "state-format-1.sqlite", tmp_path))) as state:
        collection = Collection(state)
        assert collection.profile == {"heat:1995": 2, "alien:1979": 5, "jaws:1975": 4.5}
        assert collection.shared_profile == {"heat:1995": 2, "jaws:1975": 4.5}
        assert state.exported.rows["up:2009"] == Exported(Film("Up (2009)", 2009), 3.5)
        assert state.archive.rows == {
            "bob/bob": Archived({"heat:1995": 3}, {"heat:1995": HEAT}, 0.5, 1_700_000_000)
        }
        joined = state.membership
        assert (joined.name, joined.has_left, joined.settings["k"]) == ("ann", False, 50)
        assert (joined.access.urls, joined.access.password) == (("mqtts://club.example",), "secret")
        assert state.naming == "none"


def test_a_state_that_the_release_wrote_opens_whole_and_keeps_its_marks(tmp_path):
    path = Path(shutil.copy(CASES / "state-format-1-with-marks.sqlite", tmp_path))
    shared = {"heat:1995": 2, "alien:1979": 5, "jaws:1975": 4.5}
    for _ in "migrating", "migrated":
        with opened_state(path) as state:
            collection = Collection(state)
            assert collection.shared_profile == shared
            assert collection.profile == shared | {"showgirls:1995": 4, "cats:2019": 1}
            assert state.archive.rows["bob/bob"].profile == {"fargo:1996": 4.5, "heat:1995": 3}
            assert has_agreed(state, Access(state.membership.access.urls))
            ExportReader(None, None, collection).adopt()  # As `join` does, with no export.
    with opened_state(path) as state:  # It has no URIs to know the renamed film by.
        collection = Collection(state)
        take(collection, COMMON | {"Show Girls (1996)": 4})
        assert collection.shared_profile == shared


@pytest.mark.parametrize("lost", [1, 100, 4096, 10**9])
def test_a_state_that_lacks_its_end_is_refused(collection, lost):
    take(collection, COMMON)
    path = collection.state.path
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(InputError, match="restore it from a backup"), opened_state(path):
        pass


def test_a_write_reaches_the_disk_itself_on_macos(collection):
    assert collection.state.database.execute("PRAGMA fullfsync").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 3", "has format 3.*upgrade gossipknn"),
        ("PRAGMA application_id = 7", "another program's file"),
        ("UPDATE rated SET value = '{'", "restore it from a backup"),
    ],
)
def test_a_state_that_cannot_be_read_is_refused_and_left_alone(tmp_path, change, message):
    path = Path(shutil.copy(CASES / "state-format-1.sqlite", tmp_path))
    with closing(sqlite3.connect(path)) as database:
        database.executescript(change)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message), opened_state(path):
        pass
    assert path.read_bytes() == before


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes")
def test_only_its_owner_can_read_the_state(collection):
    path = collection.state.path
    assert [stat.S_IMODE(one.stat().st_mode) for one in (path, path.parent)] == [0o600, 0o700]


def test_one_process_at_a_time_has_a_state(tmp_path):
    path = tmp_path / "ann.sqlite"
    with claim(path), pytest.raises(InputError, match="running already"), claim(path):
        pass


def test_a_change_that_fails_leaves_nothing_behind(collection):
    collection.state.database.execute("PRAGMA max_page_count = 1")  # As on a full disk.
    with pytest.raises(OSError, match=r"cannot save.*full"):
        collection.change("heat:1995", Film("Heat" * 10_000), stars=4, is_private=True)
    assert not collection.films
    collection.change("heat:1995", HEAT, stars=4)
    assert collection.shared_profile == {"heat:1995": 4}


def test_the_page_wins_over_every_later_export(collection):
    take(collection, COMMON)
    collection.change("heat:1995", HEAT, stars=1.5)
    collection.change("jaws:1975", JAWS, stars=5)
    collection.change("up:2009", collection.films["up:2009"], stars=0)
    take(collection, {"Heat (1995)": 5, "Up (2009)": 4, "Fargo (1996)": 3})
    assert collection.profile == {"heat:1995": 1.5, "jaws:1975": 5, "fargo:1996": 3}


@pytest.mark.parametrize("stars", [-1, 0.3, 5.5, float("nan")])
def test_only_halves_up_to_five_are_ratings(collection, stars):
    with pytest.raises(InputError, match="is no rating"):
        collection.change("heat:1995", HEAT, stars=stars, is_private=True)
    assert not collection.films


def test_a_mistyped_private_title_is_an_error(collection):
    take(collection, COMMON)
    with pytest.raises(InputError, match=r"called 'Alie'.*Alien \(1979\)"):
        collection.keep_private(["Heat", "Alie"])


def test_marks_and_ratings_follow_their_films_from_catalog_to_catalog(collection, tmp_path):
    titles = ["Seven (a.k.a. Se7en) (1995)", "Heat (1995)", "Jaws (1975)", "Up (2009)"]
    first, second = (write_catalog(tmp_path / str(way), titles[::way]) for way in (1, -1))
    ratings = {"Se7en (1995)": 3, "Heat (1995)": 4}
    take(collection, ratings)
    collection.keep_private(["se7en"])
    collection.change("jaws:1975", JAWS, stars=5)
    for catalog, shared in [
        (first, {"2": 4, "3": 5}),
        (second, {"3": 4, "2": 5}),
        (None, {"heat:1995": 4, "jaws:1975": 5}),
    ]:
        take(collection, ratings, catalog)
        assert collection.shared_profile == shared
        assert len(collection.profile) == 3


def test_a_film_stays_private_when_a_newer_catalog_gives_it_an_id(collection, tmp_path):
    titles = [f"Film {number} (2000)" for number in range(120)]
    ratings = {"Film 0 (2000)": 4, "Past Lives (2023)": 5}
    take(collection, ratings, write_catalog(tmp_path / "old", titles))
    collection.keep_private(["Past Lives"])
    take(collection, ratings, write_catalog(tmp_path / "new", [*titles, "Past Lives (2023)"]))
    assert (collection.profile, collection.shared_profile) == ({"1": 4, "121": 5}, {"1": 4})


def write_rows(path, *rows):
    """Each row is a title, a year, a URI that may be empty, and stars."""
    path.write_text("Name,Year,Letterboxd URI,Rating\nHeat,1995,h,4\n" + "\n".join([*rows, ""]))
    return path


CORRECTIONS = ["Showgirls,1996", "Showgrils,1995", "Showgirls: Uncut,1997", "Nomi Malone,1995"]


@pytest.mark.parametrize("corrected", [*CORRECTIONS, "Nomi Malone,2003"])
async def test_notes_follow_a_corrected_row_by_its_uri(collection, tmp_path, corrected):
    export = ExportReader(write_rows(tmp_path / "a.csv", "Showgirls,1995,s,2"), None, collection)
    export.adopt()
    collection.change(
        "showgirls:1995", collection.films["showgirls:1995"], stars=5, is_private=True
    )
    write_rows(export.path, f"{corrected},s,2", "Fargo,1996,f,3")
    await settle(export)
    assert collection.shared_profile == {"heat:1995": 4, "fargo:1996": 3}
    [(item, note)] = collection.private.items()
    assert (collection.profile[item], note.held_for, export.problem) == (5, "", "")


@pytest.mark.parametrize("corrected", CORRECTIONS)
async def test_what_a_vanished_private_film_may_be_is_held_back(collection, tmp_path, corrected):
    export = ExportReader(write_rows(tmp_path / "a.csv", "Showgirls,1995,,2"), None, collection)
    export.adopt()
    collection.keep_private(["Showgirls"])
    write_rows(export.path, f"{corrected},,2", "Jaws,1975,,3")
    await settle(export)
    ExportReader(export.path, None, collection).adopt()  # A restart decides nothing.
    assert collection.shared_profile == {"heat:1995": 4, "jaws:1975": 3}
    [(item, note)] = [pair for pair in collection.private.items() if pair[1].held_for]
    assert note.held_for == "Showgirls (1995)"
    collection.change(item, note.film, is_private=False)
    ExportReader(export.path, None, collection).adopt()
    assert item in collection.shared_profile


def test_a_private_film_that_comes_back_renamed_much_later_is_held_back(collection, tmp_path):
    collection.take_export(read_personal(write_rows(tmp_path / "a.csv", "Showgirls,1995,s,2")))
    collection.keep_private(["Showgirls"])
    for rows in [], ["Jaws,1975,j,3", "Show Girls,1996,t,2"]:
        collection.take_export(read_personal(write_rows(tmp_path / "a.csv", *rows)))
    assert collection.shared_profile == {"heat:1995": 4, "jaws:1975": 3}


@pytest.mark.parametrize("seed", range(10))
def test_no_run_of_corrections_shares_a_private_film(collection, tmp_path, seed):
    dice, title, year = random.Random(seed), "The Secret Garden", 1993
    uri = dice.choice(["", "s"])
    collection.take_export(read_personal(write_rows(tmp_path / "a.csv", f"{title},{year},{uri},1")))
    collection.keep_private([title])
    for _ in range(8):
        at = dice.randrange(4, len(title))
        title, year = (
            title[:at] + dice.choice("aeiou") + title[at + 1 :],
            year + dice.randint(-1, 1),
        )
        rows = [f"{title},{year},{dice.choice([uri, '', 't'])},1", f"Jaws {year},1975,,3"]
        dice.shuffle(rows)
        collection.take_export(read_personal(write_rows(tmp_path / "a.csv", *rows)))
        assert 1 not in collection.shared_profile.values()


def test_a_rating_that_is_kept_under_its_old_id_stays_private(collection, tmp_path):
    """As when the release missed a title in the catalog, and the export is then half written."""
    catalog = load_catalog(write_catalog(tmp_path / "films", ["Heat (1995)", "Jaws (1975)"]))
    path = write_rows(tmp_path / "a.csv")
    ExportReader(path, catalog, collection).adopt()
    with collection.state.transaction():
        collection.state.exported.update({"jaws:1975": Exported(JAWS, 5)})
    collection.change("jaws:1975", JAWS, is_private=True)
    for source in None, path:
        ExportReader(source, catalog, collection).adopt()
        assert (len(collection.profile), collection.shared_profile) == (2, {"1": 4})


async def test_a_doubtful_row_is_settled_for_good_and_keeps_its_mark(collection, tmp_path):
    titles = ["Heat (1995)", "Emma (1996)", "Emma (1996)"]
    catalog = load_catalog(write_catalog(tmp_path / "films", titles))
    export = ExportReader(write_rows(tmp_path / "a.csv", "Emma,1996,e,2"), catalog, collection)
    export.adopt()
    assert (collection.profile, collection.seen) == ({"1": 4}, {"2", "3"})
    await export.choose(export.entries[1].key, "2")
    collection.keep_private(["Emma"])
    await export.choose(export.entries[1].key, "3")
    ExportReader(export.path, catalog, collection).adopt()
    assert (collection.profile, collection.shared_profile) == ({"1": 4, "3": 2}, {"1": 4})


async def test_an_export_that_is_cut_off_loses_nothing(collection, tmp_path):
    path, whole = tmp_path / "ratings.csv", (CASES / "letterboxd-ratings.csv").read_bytes()
    path.write_bytes(whole)
    export = ExportReader(path, None, collection)
    export.adopt()
    profile = collection.profile
    for length in range(0, len(whole), 7):
        if length > 0.8 * len(whole) and whole[length - 1] in b"\r\n":
            continue  # That is what an export looks like once its last films are deleted.
        path.write_bytes(whole[:length])
        await settle(export)
        assert collection.profile == profile, length
    path.unlink()
    await settle(export)
    ExportReader(path, None, collection).adopt()  # Nor does a start without it.
    assert collection.profile == profile
    assert "your ratings stay as they were" in export.problem


async def test_films_that_a_new_export_lacks_go_once_it_is_surely_whole(collection, tmp_path):
    path = write_export(tmp_path / "ratings.csv", COMMON)
    export = ExportReader(path, None, collection)
    export.adopt()
    path.write_text("Name,Year,Letterboxd URI,Rating\nJaws,1975,j,2\n")
    assert await settle(export) == [False, True]
    assert len(collection.profile) == 4
    assert "half written" in export.problem
    os.utime(path, (0, time.time() - STALL_S - 1))
    await settle(export)
    assert collection.profile == {"jaws:1975": 2}


async def test_a_deleted_and_a_changed_rating_are_taken_at_once(collection, tmp_path):
    ratings = {f"Film {number} (2000)": 3 for number in range(10)}
    export = ExportReader(write_export(tmp_path / "ratings.csv", ratings), None, collection)
    export.adopt()
    del ratings["Film 9 (2000)"]
    write_export(export.path, ratings | {"Film 0 (2000)": 5})
    await settle(export)
    assert (len(collection.profile), collection.profile["film0:2000"]) == (9, 5)


@pytest.mark.parametrize("metric", METRICS)
def test_a_members_view_has_the_exact_neighbors(metric):
    dice, settings = random.Random(0), Settings(k=5, metric=metric)
    profiles = {
        f"user {size}": {str(item): dice.uniform(1, 5) for item in dice.sample(range(30), size)}
        for size in range(12)
    }
    for user in profiles:
        view = ranked(profiles, user, settings)
        exact = neighborhood_in(Ratings.from_profiles(profiles), user, settings)
        assert (view.profiles.users[0], view.neighbor_count) == (user, exact.neighbor_count)
        near = slice(1 + exact.neighbor_count)
        assert view.similarities[near] == pytest.approx(exact.similarities[near], abs=1e-6)
