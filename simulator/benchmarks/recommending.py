"""How good the recommendations are. Each part prints one table of docs/recommending.md."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.load import load
from gossipknn.evaluation.evaluate import evaluate
from gossipknn.evaluation.exam import Answer, Asked, Exam
from gossipknn.evaluation.gossip import gossiping, peers_of
from gossipknn.evaluation.splits import USUAL_SHARE, split_at_random, split_by_time
from gossipknn.recommend.club import as_club
from gossipknn.recommend.offline import neighborhood_in
from gossipknn.recommend.recommender import recommend
from gossipknn.simulation.run import Run, simulate
from simulator.benchmarks.running import print_row

SETS = ("ml-100k", "ml-1m", "ml-latest-small", "movietweetings-100k", "amazon-book", "by-time")
METHODS = ("gossip", "central", "ease", "als", "userknn", "popular")
SMALL = "ml-latest-small"
WELL_KNOWN, TRIPLES = 20, 8  # For each genre: its most rated films, and newcomers who like three.
CLUB_SIZE = 8
MANY_HOSTS, TESTED = 20, 300  # Each tested user's host must fit itself to its sample.
Profiles = dict[str, dict[str, float]]


def header(*names: str) -> None:
    print_row(*names)
    print("|---|" + "--:|" * (len(names) - 1))


def accuracy(datasets: Path, names: list[str]) -> None:
    header("Data", *METHODS, "gossip's RMSE", "userknn's", "gossip's top 100", "ease's")
    for name in names:
        if name == "by-time":
            split = split_by_time(load(datasets / "ml-100k", times=True).ratings, USUAL_SHARE)
        else:
            split = split_at_random(load(datasets / name).ratings, USUAL_SHARE, 0)
        marks = {each.method: each.marks for each in evaluate(split, Settings()).results}
        wanted = [(method, "ndcg") for method in METHODS]
        wanted += [("gossip", "rmse"), ("userknn", "rmse")]
        wanted += [("gossip", "top100_share"), ("ease", "top100_share")]
        figures = (getattr(marks.get(method), mark, None) for method, mark in wanted)  # type: ignore[call-overload]
        print_row(name, *("" if figure is None else f"{figure:.3f}" for figure in figures))


def taste(datasets: Path) -> None:
    header("", "nDCG@10", "Top 100", "A newcomer's films of their genre")
    dataset = load(datasets / SMALL)
    exam = Exam(split_at_random(dataset.ratings, USUAL_SHARE, 0), 2000, 0)
    run, newcomers = Run(exam.train, measure=False), [*newcomers_to(datasets)]
    list(gossiping(run))
    for variety in False, True:
        marks, kept = exam.mark(peers_of(run, exam.train, variety)), []
        for genre, held in newcomers:
            films = recommend(held, dataset.catalog, 10, variety=variety)
            kept.append(sum(genre in dataset.catalog[film.item].genres for film in films))
        figures = f"{marks.ndcg:.3f}", f"{marks.top100_share:.0%}", f"{np.mean(kept):.1f} of 10"
        print_row("`--variety`" if variety else "Default", *figures)


def newcomers_to(datasets: Path) -> Iterator[tuple[str, Neighborhood]]:
    dataset, rng = load(datasets / SMALL), np.random.default_rng(0)
    ratings, catalog = dataset.ratings, dataset.catalog
    sample = neighborhood_in(ratings, ratings.users[0], Settings()).sample
    by_fame = [ratings.items[at] for at in np.argsort(-np.bincount(ratings.columns))]
    people = profiles_in(ratings)
    for genre in sorted({genre for film in catalog.values() for genre in film.genres}):
        known = [item for item in by_fame if genre in catalog[item].genres][:WELL_KNOWN]
        for _ in range(TRIPLES if genre not in ("IMAX", "(no genres listed)") else 0):
            liked = dict.fromkeys(rng.choice(known, 3, replace=False).tolist(), 5.0)
            held = neighborhood_in(
                Ratings.from_profiles(people | {"new": liked}), "new", Settings()
            )
            yield genre, replace(held, sample=sample)


def clubs(datasets: Path) -> None:
    header("Clubs of eight", "nDCG@10", "Films that a member liked")
    dataset = load(datasets / SMALL)
    exam = Exam(split_at_random(dataset.ratings, USUAL_SHARE, 0), 2000, 0)
    train, lists = exam.train, {}
    groups = np.array_split(exam.rows, len(exam.rows) // CLUB_SIZE)
    for members in groups:
        others = train.take(np.setdiff1d(range(len(train.users)), members))
        for row in members.tolist():
            held = neighborhood_in(train.take(members), train.users[row], Settings())
            for background in None, others:
                lists[row, bool(background)] = recommend(
                    as_club(held, background), dataset.catalog, 10
                )
    column_of = {item: column for column, item in enumerate(train.items)}

    def answer(has_background: bool, row: int, _: Asked) -> Answer:
        return Answer(np.array([column_of[film.item] for film in lists[row, has_background]]), None)

    for has_background, label in (False, "Alone"), (True, "With the other users as background"):
        named = [bool(film.fans) for row in exam.rows for film in lists[row, has_background]]
        ndcg = exam.ndcg_of(partial(answer, has_background))
        print_row(label, f"{ndcg:.3f}", f"{np.mean(named):.0%}")


def meddling(datasets: Path) -> None:
    header("Ten invented peers rate the bait, and their own films", "Places that those win", "Kept")
    ratings = load(datasets / SMALL).ratings
    people, users = profiles_in(ratings), ratings.users[::6]
    bait = [ratings.items[at] for at in np.argsort(-np.bincount(ratings.columns))[:100]]
    usual = top_tens(people, users)
    for for_bait, for_own in (5, 5), (50, 50), (5, 50), (5, 0.5), (50, 5), (1e9, 1e9):
        invented = dict.fromkeys(bait, for_bait) | {f"ours{at}": for_own for at in range(10)}
        lists = top_tens(people | {f"fake{at}": invented for at in range(10)}, users)
        won = np.mean([sum(item.startswith("ours") for item in items) for items in lists])
        kept = np.mean([len(a & b) for a, b in zip(usual, lists, strict=True)])
        print_row(f"{for_bait:g} and {for_own:g}", f"{won:.2f} of 10", f"{kept:.1f} of 10")


def hosts(datasets: Path) -> None:
    header("Hosts", "nDCG@10", "Settled in", "Samples full in", "People in one", "Traffic a host")
    exam = Exam(split_at_random(load(datasets / "ml-100k").ratings, USUAL_SHARE, 0), TESTED, 0)
    for count in 1, MANY_HOSTS, len(exam.train.users):
        run = simulate(exam.train, hosts=count, measure=False)
        settled = len(run.rounds)
        run.fill_samples()
        sizes = [len(sample.users) if (sample := host.sample()) else 0 for host in run.hosts]
        sent = run.population.totals()["sample_bytes"] / count
        ndcg = exam.ndcg_of(peers_of(run, exam.train))
        rounds = (f"round {number}" for number in (settled, len(run.rounds)))
        print_row(count, f"{ndcg:.3f}", *rounds, f"{np.mean(sizes):.0f}", f"{sent / 1e3:,.0f} kB")


def speed(datasets: Path) -> None:
    header("On ml-1m", "CPU", "Elapsed")
    dataset = load(datasets / "ml-1m")
    ratings, catalog = dataset.ratings, dataset.catalog
    held = [neighborhood_in(ratings, user, Settings()) for user in ratings.users[::60]]

    def timed(label: str, work: Callable[[], object], times: int = 1) -> None:
        cpu, clock = sum(os.times()[:4]), time.perf_counter()
        work()
        spans = (sum(os.times()[:4]) - cpu) / times, (time.perf_counter() - clock) / times
        print_row(label, *(f"{s:.1f} s" if s > 0.1 else f"{1e3 * s:.1f} ms" for s in spans))

    timed("Choosing the constants", lambda: recommend(held[0], catalog, 10))
    timed("A query", lambda: [recommend(each, catalog, 10) for each in held], len(held))
    with TemporaryDirectory() as folder:
        arguments = (
            "recommend",
            "--all",
            "--out",
            f"{folder}/all.csv",
            "--ratings",
            datasets / "ml-1m",
        )
        timed(
            "`recommend --all`",
            lambda: subprocess.run([sys.executable, "-m", "gossipknn", *arguments], check=True),
        )


def profiles_in(ratings: Ratings) -> Profiles:
    return {user: ratings.profile(row) for row, user in enumerate(ratings.users)}


def top_tens(people: Mapping[str, Mapping[str, float]], users: Sequence[str]) -> list[set[str]]:
    ratings = Ratings.from_profiles(people)
    lists = (recommend(neighborhood_in(ratings, user, Settings()), {}, 10) for user in users)
    return [{film.item for film in films} for films in lists]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, hosts, taste, clubs, meddling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("part", nargs="?", choices=["accuracy", *parts], default="speed")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS, help="for accuracy")
    given = parser.parse_args()
    parts.get(given.part, partial(accuracy, names=given.sets))(given.datasets)
