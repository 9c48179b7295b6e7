import numpy as np
import pytest
from scipy.sparse import csr_array

from gossipknn.data.generate import generate, known_films
from gossipknn.data.load import load
from gossipknn.errors import InputError


def test_the_seed_decides_everything():
    dataset = load("generated:users=50,items=500,ratings=10,seed=3")
    assert dataset.checksum == generate(50, 500, 10, seed=3).checksum
    assert dataset.checksum != generate(50, 500, 10, seed=4).checksum
    assert "generated" in dataset.notices[0]


@pytest.mark.parametrize(("users", "items"), [(1, 1), (3, 2), (200, None), (20, 3_000)])
def test_any_size_gives_sound_profiles_and_titles(users, items):
    dataset = generate(users, items)
    ratings = dataset.ratings
    assert len(ratings.users) == users
    assert [len(ratings.profile(row)) for row in range(users)] == ratings.lengths.tolist()
    assert set(ratings.values * 2) <= set(range(1, 11))
    assert dataset.catalog.keys() >= set(ratings.items)
    assert len({film.title for film in dataset.catalog.values()}) == (items or len(known_films()))


def test_popularity_and_activity_have_long_tails():
    ratings = generate(2_000, 2_000).ratings
    raters = np.bincount(ratings.columns)
    assert ratings.lengths.mean() == pytest.approx(40, rel=0.05)
    assert ratings.lengths.max() > 5 * np.median(ratings.lengths)
    assert raters.max() > 10 * np.median(raters)


def test_tastes_form_groups_that_overlap():
    ratings = generate(1_000, 2_000).ratings
    rows = csr_array((ratings.values, ratings.columns, ratings.offsets)).toarray()
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    cosines = rows @ rows.T - np.eye(1_000)
    near = cosines >= np.sort(cosines)[:, [-10]]
    near_twice = (near.astype(np.float32) @ near > 0) & ~np.eye(1_000, dtype=bool)
    # A neighbor's neighbor is likelier a neighbor than a stranger is, and yet seldom one.
    assert 5 * near.mean() < near[near_twice].mean() < 0.3


@pytest.mark.parametrize("text", ["", "many", "0", "10,colors=3", "10,seed=-1", "9" * 12])
def test_a_size_that_cannot_be_generated_is_refused(text):
    with pytest.raises(InputError):
        load(f"generated:{text}")
