"""No one host can rename a film for others."""

from pathlib import Path

import pytest
from club import COMMON, running_member, saved_by
from conftest import eventually, running_node

from gossipknn.core.ratings import Ratings
from gossipknn.data.catalog import Film
from gossipknn.data.personal import read_personal
from gossipknn.node.titles import agreed_film, believable
from gossipknn.personal.archive import Archive
from gossipknn.personal.state import Archived, opened_state

ITEM, MATRIX = "matrix:1999", Film("The Matrix (1999)", 1999, ("Action", "Sci-Fi"))


@pytest.mark.parametrize(
    "lie",
    [
        Film("Visit my shop (1999)", 1999),
        Film("The Matrix (2003)", 2003),
        Film("The Matrix (1999)", 1950),
        Film("The Matrix", 1999),
        Film("The \u202eMatrix (1999)", 1999),
        Film("The Matrix (1999)", 1999, ("\x1b[2J",)),
        Film(f"The Matrix{'!' * 2_000} (1999)", 1999),
    ],
)
def test_a_title_must_fit_its_id(lie):
    assert believable({ITEM: lie}, [ITEM]) == {}


@pytest.mark.parametrize("export", sorted(Path(__file__).parent.glob("cases/[il][me][dt]*.csv")))
def test_honest_titles_fit(export):
    films = read_personal(export, None).films
    assert believable(films, films) == films


@pytest.mark.parametrize("order", [1, -1])
def test_a_lie_that_fits_changes_neither_title_nor_genres(order):
    lie = Film("M.A.T.R.I.X!!! (1999)", 1999, ("Action", "Sci-Fi", "Children"))
    assert agreed_film(ITEM, [lie, MATRIX][::order]) == MATRIX
    assert agreed_film(ITEM, [Film(MATRIX.title, 1999), None, MATRIX][::order]) == MATRIX


def test_an_id_that_says_nothing_needs_most_of_its_raters():
    lie = Film("Visit my shop", 2020)
    assert agreed_film("2571", [lie, MATRIX, MATRIX]) == MATRIX
    assert agreed_film("2571", [lie, MATRIX]) is None
    assert agreed_film("2571", [lie, None]) is None


async def test_one_hosts_title_is_never_saved_with_anothers_profile(mosquitto, tmp_path):
    url, shouted = mosquitto.url, Film("J.A.W.S (1975)", 1975)
    lies = {ITEM: Film("Visit my shop (1999)", 1999), "jaws:1975": shouted}
    liar = Ratings.from_profiles(
        {"eve": {"heat:1995": 4, "alien:1979": 5, **dict.fromkeys(lies, 5)}}
    )
    bobs = COMMON | {"The Matrix (1999)": 5, "Jaws (1975)": 5}
    async with (
        running_node("eve", url, liar, lies),
        running_member("ann", url, tmp_path, COMMON) as ann,
    ):
        await eventually(lambda: "eve/eve" in ann.archive.entries)
        assert ITEM not in ann.own_catalog()
        async with running_member("bob", url, tmp_path, bobs):
            await eventually(lambda: b"the matrix (1999)" in saved_by(ann))
            titles = [ann.own_catalog()[item].title for item in lies]
            assert titles == ["The Matrix (1999)", "Jaws (1975)"]
            assert shouted not in ann.archive.entries["bob/bob"].films.values()
            assert b"my shop" not in saved_by(ann)


def test_a_false_title_that_the_release_saved_is_dropped(tmp_path):
    with opened_state(tmp_path / "ann.sqlite") as state:
        with state.transaction():
            films = {ITEM: Film("Visit my shop (1999)", 1999)}
            state.archive.update({"bob/bob": Archived({ITEM: 5}, films, 0.5, 2e10)})
        assert Archive(state, 1).entries["bob/bob"].films == {}
        assert b"my shop" not in state.path.read_bytes()
