"""How soon a new rating changes its user's films, while rows are appended to the nodes' table.

A writer adds ratings by random users, without a pause. Now and then a user rates their first film,
and the gateway, with its usual cache, is asked for their films until that one has gone.
"""

import argparse
import json
import random
import threading
import time
from pathlib import Path
from statistics import median
from urllib.parse import quote
from urllib.request import urlopen

from gossipknn.core.ratings import Ratings
from gossipknn.data.frame import frame_of
from gossipknn.data.load import load
from simulator.benchmarks.gateway import NODES, Network
from simulator.benchmarks.running import Processes, print_row, wait_for

ROWS_PER_S = 1, 100, 1_000


def append(table: Path, user: str, item: str, stars: int) -> None:
    with table.open("a", encoding="utf-8") as file:
        file.write(f"{user},{item},{stars}\n")


def keep_writing(table: Path, ratings: Ratings, rate: int, stop: threading.Event) -> None:
    dice, due = random.Random(rate), time.monotonic()
    while not stop.wait((due := due + 1 / rate) - time.monotonic()):
        item = ratings.items[ratings.columns[dice.randrange(len(ratings.columns))]]
        append(table, dice.choice(ratings.users), item, dice.randint(1, 5))


class NothingToRate(Exception):
    """No film is recommended to the user, who may have rated them all."""


def delay_of_a_rating(table: Path, port: int, user: str) -> float:
    def films() -> list[str]:
        path = f"/peers/{quote(user, safe='')}/recommendations?n=100"
        with urlopen(f"http://127.0.0.1:{port}{path}") as response:
            return [film["item"] for film in json.load(response)["recommendations"]]

    if not (before := films()):
        raise NothingToRate(f"no film is recommended to {user}")
    append(table, user, first := before[0], 5)
    started = time.perf_counter()
    wait_for(lambda: (now := films()) and first not in now)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings")
    parser.add_argument("--trials", type=int, default=20, help="at each rate")
    arguments = parser.parse_args()
    ratings, dice = load(arguments.ratings).ratings, random.Random(0)
    print(f"{len(ratings.values):,} rows, on {NODES} nodes. CPU is that of all the servers.\n")
    print_row("Rows a second", "Trials", "Median delay", "Longest", "CPU, in cores")
    print("|--:|--:|--:|--:|--:|")
    with Processes() as processes:
        frame_of(ratings).write_csv(table := processes.folder() / "ratings.csv")
        network = Network(processes, table)
        port = network.start_gateway()
        for rate in ROWS_PER_S:
            stop, cpu_s, started = threading.Event(), network.cpu_s(), time.perf_counter()
            arguments_of_writer = table, ratings, rate, stop
            threading.Thread(target=keep_writing, args=arguments_of_writer, daemon=True).start()
            delays = []
            for user in dice.sample(ratings.users, arguments.trials):
                time.sleep(
                    dice.uniform(0, 0.5)
                )  # Or each would start just after a node has looked.
                delays.append(delay_of_a_rating(table, port, user))
            stop.set()
            cores = (network.cpu_s() - cpu_s) / (time.perf_counter() - started)
            figures = f"{median(delays):.2f} s", f"{max(delays):.2f} s", f"{cores:.2f}"
            print_row(f"{rate:,}", len(delays), *figures)


if __name__ == "__main__":
    main()
