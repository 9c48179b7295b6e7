"""A row for each command, function and question, and a column for each input."""

import argparse
import sys
from collections import defaultdict

from simulator.benchmarks.running import Processes, print_row
from simulator.benchmarks.sweep import commands, functions, serving
from simulator.benchmarks.sweep.inputs import INPUTS, SMALL, write_files

PARTS = {"commands": commands.costs, "functions": functions.costs, "serving": serving.costs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    which.add_argument(
        "--small", dest="inputs", action="store_const", const=SMALL, help=" and ".join(SMALL)
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    rows = defaultdict[str, dict[str, str]](dict)
    for name in "tiny", *arguments.inputs:  # The first pass compiles the kernels.
        with Processes() as processes:
            make, k = INPUTS[name]
            files = write_files(dataset := make(), k, processes.folder())
            rows["Users"][name] = f"{len(dataset.ratings.users):,}"
            rows["Ratings"][name] = f"{len(dataset.ratings.values):,}"
            for part in arguments.parts:
                for what, cost in PARTS[part](files):
                    print(name, what, cost, file=sys.stderr)
                    rows[what][name] = cost
    print_row("", *arguments.inputs)
    print("|---|" + "--:|" * len(arguments.inputs))
    for what, cells in rows.items():
        print_row(what, *(cells.get(name, "") for name in arguments.inputs))


if __name__ == "__main__":
    main()
