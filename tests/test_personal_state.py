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
from gossipknn.data.personal import read_personal
from gossipknn.errors import InputError
from gossipknn.personal.archive import KEEP_S, Archive
from gossipknn.personal.collection import Collection
from gossipknn.personal.export import STALL_S, Export
from gossipknn.personal.ranking import ranked
from gossipknn.personal.state import Archived, Rating, claim, opened_state
from gossipknn.recommend.offline import neighborhood_in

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
        assert state.exported.rows["up:2009"] == Rating(Film("Up (2009)", 2009), 3.5)
        assert state.archive.rows == {
            "bob/bob": Archived({"heat:1995": 3}, {"heat:1995": HEAT}, 0.5, 1_700_000_000)
        }
        joined = state.membership
        assert (joined.name, joined.has_left, joined.settings["k"]) == ("ann", False, 50)
        assert (joined.access.urls, joined.access.password) == (("mqtts://club.example",), "secret")
        assert state.naming == "none"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 2", "has format 2.*upgrade gossipknn"),
        ("PRAGMA application_id = 7", "another program's file"),
        ("UPDATE rated SET value = '[]'", "restore it from a backup"),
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
    collection.state._database.execute("PRAGMA max_page_count = 1")  # As on a full disk.
    with pytest.raises(OSError, match=r"cannot save.*full"):
        collection.rate("heat:1995", Film("Heat" * 10_000), 4, True)
    assert not collection.films
    collection.rate("heat:1995", HEAT, 4, None)
    assert collection.shared_profile == {"heat:1995": 4}


def test_the_page_wins_over_every_later_export(collection):
    take(collection, COMMON)
    collection.rate("heat:1995", HEAT, 1.5, None)
    collection.rate("jaws:1975", JAWS, 5, None)
    collection.rate("up:2009", collection.films["up:2009"], 0, None)
    take(collection, {"Heat (1995)": 5, "Up (2009)": 4, "Fargo (1996)": 3})
    assert collection.profile == {"heat:1995": 1.5, "jaws:1975": 5, "fargo:1996": 3}


@pytest.mark.parametrize("stars", [-1, 0.3, 5.5, float("nan")])
def test_only_halves_up_to_five_are_ratings(collection, stars):
    with pytest.raises(InputError, match="is no rating"):
        collection.rate("heat:1995", HEAT, stars, True)
    assert not collection.films


def test_a_mistyped_private_title_is_an_error(collection):
    take(collection, COMMON)
    with pytest.raises(InputError, match=r"no film called 'Alie'.*Alien \(1979\)"):
        collection.keep_private(["Heat", "Alie"])


def test_marks_and_ratings_follow_their_films_from_catalog_to_catalog(collection, tmp_path):
    titles = ["Seven (a.k.a. Se7en) (1995)", "Heat (1995)", "Jaws (1975)", "Up (2009)"]
    first, second = (write_catalog(tmp_path / str(way), titles[::way]) for way in (1, -1))
    ratings = {"Se7en (1995)": 3, "Heat (1995)": 4}
    take(collection, ratings)
    collection.keep_private(["se7en"])
    collection.rate("jaws:1975", JAWS, 5, None)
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


async def test_an_export_that_is_cut_off_loses_nothing(collection, tmp_path):
    path, whole = tmp_path / "ratings.csv", (CASES / "letterboxd-ratings.csv").read_bytes()
    path.write_bytes(whole)
    export = Export(path, None, collection)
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
    Export(path, None, collection).adopt()  # Nor does a start without it.
    assert collection.profile == profile
    assert "your ratings stay as they were" in export.notices[0]


async def test_films_that_a_new_export_lacks_go_once_it_is_surely_whole(collection, tmp_path):
    path = write_export(tmp_path / "ratings.csv", COMMON)
    export = Export(path, None, collection)
    export.adopt()
    write_export(path, {"Jaws (1975)": 2})
    assert await settle(export) == [False, True]
    assert len(collection.profile) == 4
    assert "half written" in export.notices[0]
    os.utime(path, (0, time.time() - STALL_S - 1))
    await settle(export)
    assert collection.profile == {"jaws:1975": 2}


async def test_a_deleted_and_a_changed_rating_are_taken_at_once(collection, tmp_path):
    ratings = {f"Film {number} (2000)": 3 for number in range(10)}
    export = Export(write_export(tmp_path / "ratings.csv", ratings), None, collection)
    export.adopt()
    del ratings["Film 9 (2000)"]
    write_export(export.path, ratings | {"Film 0 (2000)": 5})
    await settle(export)
    assert (len(collection.profile), collection.profile["film0:2000"]) == (9, 5)


def test_the_archive_keeps_the_most_similar_for_30_days(collection):
    now, state = time.time(), collection.state
    ages = {"a/old": KEEP_S + 60, "a/recent": KEEP_S - 60, "a/unlike": 0}
    Archive(state, room=2).note(
        {
            address: Archived({f"seen by {address}": 4}, {}, 1 / at, now - age)
            for at, (address, age) in enumerate(ages.items(), 1)
        }
    )
    assert set(state.archive.rows) == {"a/old", "a/recent"}
    with opened_state(state.path) as reopened:
        assert set(Archive(reopened, room=2).entries) == {"a/recent"}
    assert b"a/old" not in state.path.read_bytes()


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
