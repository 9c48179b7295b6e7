"""From an invitation and a full-sized Letterboxd zip to films, in a real browser."""

import argparse
import csv
import hashlib
import io
import os
import random
import re
import shutil
import sys
import time
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from gossipknn.broker.server import free_port
from gossipknn.data.catalog import Catalog
from gossipknn.data.load import load
from gossipknn.data.titles import natural_title, split_year
from gossipknn.transport.access import LOOPBACK
from simulator.benchmarks.browsing import Page
from simulator.benchmarks.club import PAGE_URL, printed, start
from simulator.benchmarks.running import (
    PATIENCE_S,
    Processes,
    print_row,
    system_program,
    wait_for,
)

OTHERS = ("bob", "cat")
UNRATED_SHARE = 0.15  # Of the newcomer's films, these are only in watched.csv.
PAGES = 10  # Of recommendations, searched for a film that was rated or seen.


def write_zip(path: Path, catalog: Catalog, stars: dict[str, float], seen: Iterable[str]) -> Path:
    """As Letterboxd's: no ids, the article in front, and no second title in brackets."""

    def table(items: Iterable[str], *extra: str) -> str:
        rows = csv.writer(text := io.StringIO())
        rows.writerow(["Date", "Name", "Year", "Letterboxd URI", *extra])
        for item in items:
            title, year = split_year(natural_title(catalog[item].title))
            row = ["2024-01-02", re.sub(r" \(.*\)$", "", title), year, f"https://boxd.it/x{item}"]
            rows.writerow(row + [stars[item] for _ in extra])
        return text.getvalue()

    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ratings.csv", table(stars, "Rating"))
        archive.writestr("watched.csv", table([*stars, *seen]))
    return path


def serve_mirror(processes: Processes, source: Path) -> str:
    """Stands in for the catalog's server, on loopback. Returns its URL."""
    folder, port = processes.folder(), free_port()
    packed = Path(shutil.make_archive(str(folder / source.name), "zip", source))
    packed.with_suffix(".zip.md5").write_text(hashlib.md5(packed.read_bytes()).hexdigest())
    processes.start(sys.executable, "-m", "http.server", "-b", LOOPBACK, "-d", folder, port)
    return f"http://{LOOPBACK}:{port}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalog", help="the folder of ml-latest-small")
    source = parser.parse_args().catalog
    data, dice = load(source), random.Random(0)
    rows = np.argsort(-data.ratings.lengths, kind="stable").tolist()
    known = data.ratings.profile(rows[0])
    seen = dice.sample(sorted(known), int(UNRATED_SHARE * len(known)))
    stars = {item: known[item] for item in sorted(known.keys() - set(seen))}
    with Processes() as processes, sync_playwright() as playwright:
        folder, port = processes.folder(), free_port()
        mirror = serve_mirror(processes, Path(source))
        os.environ.update(GOSSIPKNN_MIRROR=mirror, GOSSIPKNN_DOWNLOADS=str(folder / "downloads"))
        club, names = folder / "club", ",".join(["ann", *OTHERS])
        place = "--address", LOOPBACK, "--listen", LOOPBACK, "--port", port
        log = start(processes, "broker", club, *place, "--invite", names, "--catalog", source)
        wait_for(lambda: printed(log, "(mqtts://)"))
        for name in OTHERS:
            profile = data.ratings.profile(dice.choice(rows[10:100]))
            export = write_zip(folder / f"{name}.zip", data.catalog, profile, [])
            reach = "--broker", club / "invitations" / f"{name}.invitation", "--data", folder
            log = start(processes, "node", export, *reach, "--yes")
            wait_for(lambda: printed(log, "(has joined)"))  # noqa: B023
        export = write_zip(folder / "letterboxd.zip", data.catalog, stars, seen)
        page = playwright.chromium.launch(executable_path=system_program("chromium")).new_page()
        page.set_default_timeout(PATIENCE_S * 1000)

        os.environ["NUMBA_CACHE_DIR"] = str(folder / "kernels")  # A newcomer has compiled nothing.
        print("| Measure | Result |\n|---|---|")
        began, invitation = time.monotonic(), club / "invitations" / "ann.invitation"
        options = "--data", folder, "--port", 0, "--no-browser"
        log = start(processes, "join", invitation, *options)
        host = wait_for(lambda: printed(log, PAGE_URL))
        page.goto(f"http://{host}/")
        print_row("From `gossipknn join` to its page", f"{time.monotonic() - began:.1f} s")
        page.locator("[type=file]").set_input_files(export)
        page.get_by_text(re.compile("You have .* ratings")).wait_for()
        what = f"a zip of {len(stars):,} ratings and {len(seen):,} films only seen"
        print_row(f"Until {what} is read", f"{time.monotonic() - began:.1f} s")
        page.get_by_role("button", name="Agree and join").click()
        page.locator(".film").first.wait_for()
        print_row("Until films are shown", f"{time.monotonic() - began:.1f} s")
        page.get_by_text(f"{len(OTHERS)} of {len(OTHERS)} here").wait_for()
        print_row("Until the other members count too", f"{time.monotonic() - began:.1f} s")
        lists = (Page(host).films(f"/?page={number + 1}") for number in range(PAGES))
        offered = [item for films in lists for item, _ in films]
        known_ones = sum(item in known for item in offered)
        print_row("Films offered that were rated or seen", f"{known_ones} of {len(offered)}")


if __name__ == "__main__":
    main()
