"""Members of a film club for the tests: in this process, or as the command runs them."""

import asyncio
import csv
from contextlib import asynccontextmanager

from conftest import eventually

from gossipknn.personal import membership
from gossipknn.personal.collection import Collection
from gossipknn.personal.export import Export
from gossipknn.personal.member import Member
from gossipknn.personal.state import claim, opened_state, state_path
from gossipknn.transport.access import Access

COMMON = {"Heat (1995)": 4, "Alien (1979)": 5, "Up (2009)": 3.5}


def write_export(path, ratings):
    """As Letterboxd does, from stars by "Title (Year)"."""
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["Date", "Name", "Year", "Letterboxd URI", "Rating"])
        for at, (title, stars) in enumerate(ratings.items()):
            rows.writerow(["2024-01-02", title[:-7], title[-5:-1], f"https://boxd.it/{at}", stars])
    return path


def write_catalog(folder, titles):
    folder.mkdir()
    with (folder / "movies.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [(item, title, "Drama") for item, title in enumerate(titles, 1)]
        csv.writer(file).writerows([("movieId", "title", "genres"), *rows])
    return folder


@asynccontextmanager
async def running_member(name, broker, folder, ratings, private=()):
    """`broker` is a URL or an Access."""
    access = Access((broker,)) if isinstance(broker, str) else broker
    path = state_path(membership.host_for(name, access), folder)
    source, started = write_export(path.with_suffix(".csv"), ratings), asyncio.Future()

    async def run():
        with claim(path), opened_state(path) as state:
            collection = Collection(state)
            export = Export(source, None, collection)
            settings = await membership.settings_for(state, access, export.naming, {})
            export.adopt()
            collection.keep_private(private)
            membership.join(state, name, access, settings)
            member = Member(name, access, settings, collection, export)
            await member.share()
            started.set_result(member)
            await member.run()

    running = asyncio.create_task(run())
    try:
        await eventually(lambda: started.done() or running.done())
        yield started.result()
    finally:
        if started.done():
            started.result().stop()
        await running
