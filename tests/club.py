"""Members of a film club for the tests: in this process, or as the command runs them."""

import asyncio
import csv
import zlib
from contextlib import asynccontextmanager

from conftest import eventually

from gossipknn.core.settings import Settings
from gossipknn.node.heartbeats import Rhythm
from gossipknn.node.node import Node
from gossipknn.node.pacing import Pace
from gossipknn.personal import membership
from gossipknn.recommend.recommender import recommend
from gossipknn.transport.access import Access
from simulator.benchmarks.idling import member_running

COMMON = {"Heat (1995)": 4, "Alien (1979)": 5, "Up (2009)": 3.5}
BOBS = {**COMMON, "Jaws (1975)": 5, "Fargo (1996)": 4.5}
# The grace is long, so that a busy machine makes nobody seem away.
QUICK = Pace(rhythm=Rhythm(first_s=1, longest_s=2, grace_s=5), settled_round_s=0.1)


def write_export(path, ratings):
    """As Letterboxd does, from stars by "Title (Year)"."""
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["Date", "Name", "Year", "Letterboxd URI", "Rating"])
        for title, stars in ratings.items():
            link = f"https://boxd.it/{zlib.crc32(title.encode())}"
            rows.writerow(["2024-01-02", title[:-7], title[-5:-1], link, stars])
    return path


def write_catalog(folder, titles):
    folder.mkdir()
    with (folder / "movies.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [(item, title, "Drama") for item, title in enumerate(titles, 1)]
        csv.writer(file).writerows([("movieId", "title", "genres"), *rows])
    return folder


def running_member(name, broker, folder, ratings, private=(), pace=QUICK, catalog=None):
    """Use it with `async with`. `broker` is a URL or an Access."""
    access = _access_to(broker)
    export = write_export(folder / f"{membership.host_for(name, access)}.csv", ratings)
    return member_running(name, access, export, pace, private, catalog)


@asynccontextmanager
async def running_table(name, broker, ratings, pace=QUICK, **settings):
    """Unlike a launch's host, it rests and leaves notes."""
    node = Node(name, _access_to(broker), Settings(**settings), pace=pace)
    await node.put(ratings)
    running = asyncio.create_task(node.run())
    try:
        await eventually(node.has_joined.is_set)
        yield node
    finally:
        node.stop()
        await running


def _access_to(broker):
    return Access((broker,)) if isinstance(broker, str) else broker


async def titles_for(member):
    view = await member.own_view()
    return [film.title for film in recommend(view, member.own_catalog(), 10)]


def held_by(member, address):
    held = member.host.neighborhood(member.name).profiles
    return held.profile(held.users.index(address)) if address in held.users else None


def saved_by(member):
    """All of its state file, in lower case."""
    return member.collection.state.path.read_bytes().lower()
