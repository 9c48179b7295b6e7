"""`demo`, `launch` and queries, as a user runs them. Times count from the command's start.

DATASETS is a folder that holds ml-100k, ml-1m and amazon-book.
"""

import argparse
import asyncio
import os
import random
import re
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np

from gossipknn.broker.server import free_port
from gossipknn.recommend.answers import Recommendation
from gossipknn.transport.access import LOOPBACK
from gossipknn.transport.client import Client
from gossipknn.transport.loop import run
from gossipknn.transport.questions import Recommend
from simulator.benchmarks.running import GOSSIPKNN, Processes, print_row

QUERY_PAUSE_S = 0.01


def seconds_of(*arguments: object, **environment: str) -> float:
    started, command = time.perf_counter(), [*GOSSIPKNN, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - started


def start_launch(processes: Processes, broker: str, *arguments: object) -> tuple[Any, str]:
    port = free_port() if broker == "embedded" else processes.mosquitto()[1]
    url = f"mqtt://{LOOPBACK}:{port}"
    reach = ("--port", port) if broker == "embedded" else ("--broker", url)
    options = "--k", 30, "--serve", *reach
    return processes.gossipknn("launch", *arguments, *options, stderr=subprocess.PIPE), url


def await_recall(launcher: Any, goal: float) -> None:
    for line in launcher.stderr:
        if (found := re.search(rb"recall (\d\.\d+)", line)) and float(found[1]) >= goal:
            return
        if line.startswith(b"Serving"):
            break
    raise RuntimeError(f"the launch never reached {goal}")


def demo(_: Path) -> None:
    with Processes() as processes:
        cache = str(processes.folder())
        for when in "with no kernel compiled", "again":
            print_row(f"`demo`, {when}", f"{seconds_of('demo', NUMBA_CACHE_DIR=cache):.1f} s")


def two_processes(datasets: Path) -> None:
    for broker in "embedded", "Mosquitto":
        with Processes() as processes:
            started = time.perf_counter()
            launcher, url = start_launch(processes, broker, datasets / "ml-1m", "--processes", 2)
            await_recall(launcher, 0.98)
            seconds = time.perf_counter() - started
            print_row(f"ml-1m in 2 processes, {broker}: to 0.98", f"{seconds:.1f} s")
            seconds = seconds_of("recommend", 1, "--broker", url)
            print_row("then `recommend 1`", f"{seconds:.2f} s")


def hundred_processes(datasets: Path) -> None:
    with Processes() as processes:
        started, sizes = time.perf_counter(), ("--peers", 100, "--processes", 100)
        launcher, _ = start_launch(processes, "embedded", datasets / "ml-100k", *sizes)
        await_recall(launcher, 0.99)
        seconds = time.perf_counter() - started
        print_row("100 ml-100k peers in 100 processes: to 0.99", f"{seconds:.1f} s")
        family = [launcher, *launcher.children(recursive=True)]
        megabytes = [member.memory_full_info().pss / 1e6 for member in family]
        shares = f"{np.median(megabytes):.0f} MB; {sum(megabytes) / 100:.0f} MB"
        print_row("PSS of a host; with a share of the launcher and the broker", shares)


def beside_simulate(datasets: Path) -> None:
    for data in datasets / "ml-1m", datasets / "amazon-book":
        with Processes() as processes:
            started, arguments = time.perf_counter(), ("simulate", data, "--k", 30)
            await_recall(processes.gossipknn(*arguments, stderr=subprocess.PIPE), 0.95)
            simulated = time.perf_counter() - started
        with Processes() as processes:
            started = time.perf_counter()
            await_recall(launcher := start_launch(processes, "embedded", data)[0], 0.95)
            launched = time.perf_counter() - started
            largest = max(each.memory_info().rss for each in launcher.children(recursive=True))
        times = f"{launched:.1f} s; {simulated:.1f} s; {launched / simulated:.2f}"
        print_row(f"{data.name} to 0.95: `launch`; `simulate`; their ratio", times)
        print_row("memory of the largest host", f"{largest / 1e6:.0f} MB")


def queries(datasets: Path) -> None:
    async def ask_until_converged(launcher: Any, url: str) -> list[float]:
        converging, times = (
            asyncio.ensure_future(asyncio.to_thread(await_recall, launcher, 0.99)),
            [],
        )
        async with Client(url) as client:
            host = (await client.locate("1")).partition("/")[0]
            while not converging.done():
                question, started = Recommend(str(random.randint(1, 6040))), time.perf_counter()
                if await client.caller.call(host, question, list[Recommendation], 5) is None:
                    raise RuntimeError("a query went unanswered")
                times.append(1000 * (time.perf_counter() - started))
                await asyncio.sleep(QUERY_PAUSE_S)
        return times

    with Processes() as processes:
        launcher, url = start_launch(processes, "embedded", datasets / "ml-1m", "--processes", 1)
        await_recall(launcher, 0)
        times = run(ask_until_converged(launcher, url))
        what = f"{len(times)} queries to a host of 6,040 searching peers: median; 99th percentile"
        print_row(what, "{:.1f} ms; {:.1f} ms".format(*np.percentile(times, [50, 99])))


def main() -> None:
    checks = {
        f.__name__: f for f in (demo, two_processes, hundred_processes, beside_simulate, queries)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("--only", nargs="+", choices=checks, default=checks)
    arguments = parser.parse_args()
    print("| With k = 30 | Measured |\n|---|--:|")
    for name in arguments.only:
        checks[name](arguments.datasets)


if __name__ == "__main__":
    main()
