"""Seeded ratings of any size: overlapping taste groups, long-tailed popularity and activity."""

from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.limits import MAX_PROFILE_RATINGS
from gossipknn.core.ratings import Ratings, offsets_of
from gossipknn.data.catalog import Film
from gossipknn.data.dataset import Dataset
from gossipknn.errors import InputError

MAX_GENERATED_IDS = 20_000_000  # Users, or items.
MAX_GENERATED_RATINGS = 1_000_000_000

_SHARES = (0.6, 0.25, 0.15)  # Of a user's films: from their own group, a second one, and any.
_HEAD = 6  # A group's film of rank r is drawn in proportion to 1 / (r + _HEAD).
_RATINGS_PER_BATCH = 1_000_000  # Bounds the scratch memory.


class _Tastes(NamedTuple):
    liking: NDArray[np.float32]  # (groups, items) stars above or below the usual
    ranking: NDArray[np.int32]  # (groups, items) the items, most watched first


def generate(
    users: int, items: int | None = None, ratings_per_user: float = 40, seed: int = 0
) -> Dataset:
    """Ratings by users "1" to `users`, of well-known films and, past those, numbered ones.

    `ratings_per_user` is a mean, and nobody rates more than half of the catalog.
    """
    known = known_films()
    items = len(known) if items is None else items
    _check_size(users, items, ratings_per_user, seed)
    random = np.random.default_rng(seed)
    films = known[:items] + _numbered_films(known, items, random)
    catalog = {str(number): film for number, film in enumerate(films, 1)}
    item_ids = sorted(catalog)
    fame_ranks = np.array(item_ids, np.int64)
    tastes = _tastes([catalog[item] for item in item_ids], fame_ranks, random)

    lengths = _activity(users, ratings_per_user, items, random)
    batches = np.array_split(lengths, min(users, lengths.sum() // _RATINGS_PER_BATCH + 1))
    columns, values = zip(*(_rate(batch, tastes, random) for batch in batches), strict=True)
    ratings = Ratings(
        sorted(map(str, range(1, users + 1))),
        item_ids,
        offsets_of(lengths),
        np.concatenate(columns),
        np.concatenate(values),
    )
    notice = f"these ratings are generated (seed {seed}): no real person gave them"
    return Dataset(ratings.without_unrated_items(), catalog, (notice,))


def known_films() -> list[Film]:
    """A few hundred real films, roughly the best known first."""
    lines = files(__package__).joinpath("films.txt").read_text("utf-8").splitlines()
    return [
        Film(f"{title} ({year})", int(year), tuple(genres.split()))
        for title, year, genres in (line.split("|") for line in lines)
    ]


def _check_size(users: int, items: int, ratings_per_user: float, seed: int) -> None:
    for name, value, least, most in [
        ("users", users, 1, MAX_GENERATED_IDS),
        ("items", items, 1, MAX_GENERATED_IDS),
        ("ratings per user", ratings_per_user, 1, MAX_PROFILE_RATINGS),
        ("ratings in all", users * ratings_per_user, 1, MAX_GENERATED_RATINGS),
    ]:
        if not least <= value <= most:
            raise InputError(f"cannot generate {value:,} {name}: ask for {least} to {most:,}")
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}")


def _numbered_films(known: list[Film], items: int, random: np.random.Generator) -> list[Film]:
    """Each borrows the year and genres of a real film, so that tastes cover it too."""
    models = random.integers(len(known), size=max(0, items - len(known))).tolist()
    return [
        Film(f"Film {number} ({known[model].year})", known[model].year, known[model].genres)
        for number, model in enumerate(models, len(known) + 1)
    ]


def _tastes(
    films: list[Film], fame_ranks: NDArray[np.int64], random: np.random.Generator
) -> _Tastes:
    """A group forms around one film, and likes those of its genres and era."""
    genres = sorted({genre for film in films for genre in film.genres})
    traits = np.array([[genre in film.genres for genre in genres] for film in films], np.float32)
    traits /= np.sqrt(traits.sum(axis=0)) ** 0.5  # Sharing Western says more than sharing Drama.
    traits /= np.linalg.norm(traits, axis=1, keepdims=True)
    years = np.array([film.year for film in films], np.float32)
    fame = -0.6 * np.log(fame_ranks + 30)
    quality = random.normal(0, 0.3, len(films))

    # A larger catalog has room for more niches, as far as memory allows.
    groups = min(max(32, len(films) // 100), max(2, 20_000_000 // len(films)))
    shape = (groups, len(films))
    tastes = _Tastes(np.empty(shape, np.float32), np.empty(shape, np.int32))
    for group, favorite in enumerate(random.integers(len(films), size=groups)):
        same_era = np.exp(-np.abs(years - years[favorite]) / 15)
        appeal = 2 * traits @ traits[favorite] + same_era + random.normal(0, 0.25, len(films))
        tastes.liking[group] = 0.6 * appeal + quality
        tastes.ranking[group] = np.argsort(-(appeal + fame), kind="stable")
    return tastes


def _activity(
    users: int, mean: float, items: int, random: np.random.Generator
) -> NDArray[np.int64]:
    spread = 0.7
    lengths = random.lognormal(np.log(mean) - spread**2 / 2, spread, users)
    most = min(max(1, items // 2), MAX_PROFILE_RATINGS)
    return np.clip(np.rint(lengths), 1, most).astype(np.int64)


def _rate(
    lengths: NDArray[np.int64], tastes: _Tastes, random: np.random.Generator
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The items and stars of some users, user after user."""
    groups, items = tastes.ranking.shape
    own, second = random.integers(groups, size=(2, len(lengths)))
    pairs = np.empty(0, np.int64)  # user * items + item, sorted
    missing = lengths
    while missing.any():  # A film drawn twice is drawn again.
        users = np.repeat(np.arange(len(lengths)), missing)
        sources = [own[users], second[users], random.integers(groups, size=len(users))]
        group = np.choose(random.choice(len(_SHARES), len(users), p=_SHARES), sources)
        ranks = _HEAD * (1 + items / _HEAD) ** random.random(len(users)) - _HEAD
        drawn = tastes.ranking[group, np.minimum(ranks.astype(np.int64), items - 1)]
        pairs = np.sort(np.concatenate([pairs, np.sort(users * items + drawn)]), kind="stable")
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        missing = lengths - np.diff(pairs.searchsorted(np.arange(len(lengths) + 1) * items))

    users, columns = np.divmod(pairs, items)
    liking = 0.7 * tastes.liking[own[users], columns] + 0.3 * tastes.liking[second[users], columns]
    generosity = random.normal(2.9, 0.35, len(lengths))
    stars = generosity[users] + liking + random.normal(0, 0.5, len(pairs))
    return columns.astype(np.int32), np.clip(np.rint(2 * stars) / 2, 0.5, 5).astype(np.float32)
