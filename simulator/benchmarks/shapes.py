"""Generated tables of the shapes that are hard for gossip, or for an exact search."""

from typing import Any

import numpy as np
from scipy import sparse

from gossipknn.data.generate import generate


def very_sparse(users: int = 100_000, items: int = 340_000) -> Any:
    """Over half of the users have one rating, a few have thousands, and the mean is about ten."""
    random = np.random.default_rng(0)
    lengths = np.arange(1, items // 100)
    shares = lengths**-1.8
    rows = np.repeat(np.arange(users), random.choice(lengths, users, p=shares / shares.sum()))
    fame = (np.arange(items) + 10.0) ** -0.7
    columns = random.choice(random.permutation(items), len(rows), p=fame / fame.sum())
    matrix = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), (users, items))
    matrix.data[:] = random.integers(1, 11, matrix.nnz)
    return matrix


def dense_ratings(users: int = 25_000, items: int = 100) -> Any:
    """From -10 to 10 in hundredths. Each user rates from 36% of the items to all of them."""
    random = np.random.default_rng(0)
    tastes = random.normal(size=(users, 8)) @ random.normal(size=(8, items))
    values = (tastes + random.normal(0, 4, tastes.shape)).clip(-10, 10).round(2)
    is_rated = random.random(tastes.shape) < random.uniform(0.36, 1.1, (users, 1))
    return sparse.csr_matrix(values * is_rated, dtype=np.float32)


def short_profiles(users: int = 16_000) -> Any:
    ratings = generate(users, items=users * 2 // 3, ratings_per_user=6).ratings
    return sparse.csr_matrix((ratings.values, ratings.columns, ratings.offsets))


def isolated_groups(groups: int = 400, size: int = 32) -> Any:
    """Each group rates 20 items that no other does."""
    random, shape = np.random.default_rng(0), (groups, size, 20)
    stars = random.integers(1, 6, shape) * (random.random(shape) < 0.4)
    return sparse.block_diag([*map(sparse.csr_matrix, stars)], "csr", np.float32)


def with_a_film_for_all(matrix: Any, stars: float) -> Any:
    """No two users are then unrelated, though the film says nothing about either."""
    return sparse.hstack([matrix, np.full((matrix.shape[0], 1), stars, np.float32)], "csr")
