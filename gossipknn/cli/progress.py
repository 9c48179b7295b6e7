"""A run as it goes and when it is done, whether its hosts are simulated or real."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from gossipknn.cli.output import notice, say, stderr

if TYPE_CHECKING:
    from gossipknn.simulation.measuring import Round

OnRound = Callable[["Round"], None]

_STARTING = "starting (the first run ever also compiles the kernels)"
_ROUNDS_LOGGED_SINGLY = 50


@contextmanager
def live_progress(label: str = "") -> Iterator[OnRound]:
    """Yields what to call with each round: a bar of recall on a terminal, else plain lines."""
    prefix = f"{label}: " if label else ""

    def log(now: "Round") -> None:
        if now.round <= _ROUNDS_LOGGED_SINGLY or now.round % _ROUNDS_LOGGED_SINGLY == 0:
            notice(prefix + _describe(now))

    if not stderr.is_interactive:
        yield log
        return
    text = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(finished_text=" "), text, BarColumn(20), TimeElapsedColumn()
    with Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(prefix + _STARTING, total=1)
        yield lambda now: progress.update(
            task,
            description=prefix + _describe(now),
            completed=now.recall or 0,
        )


def results_of(rounds: Sequence["Round"], peers: int, *, sampled: bool) -> dict[str, Any]:
    """What `--json` holds for any run. `sampled` says that recall is from a sample of the peers."""
    return {
        "peers": peers,
        "recall": rounds[-1].recall,
        "recall_sampled": sampled,
        "seconds": rounds[-1].seconds,
        "rounds": [asdict(each) for each in rounds],
    }


def print_summary(rounds: Sequence["Round"], *, sampled: bool) -> None:
    last = rounds[-1]
    settled = f"; {last.settled:.0%} have settled" if last.alive else ""
    recall = "" if last.recall is None else f", recall {last.recall:.3f}"
    say(
        f"{last.alive:,} peers{recall}{' (sampled)' if sampled else ''} after {last.round:,} rounds"
        f" and {last.seconds:.1f} s of gossip{settled}."
    )
    if last.dead_neighbors:
        say(f"{last.dead_neighbors:.2%} of their neighbors are peers that have left.")
    traffic = f", {last.bytes / 1000:,.1f} kB between hosts" if last.bytes else ""
    say(
        f"Per peer: {last.asks:,.0f} asks, {last.profiles:,.0f} profiles with {last.ratings:,.0f}"
        f" ratings sent, {last.similarities:,.0f} similarities{traffic}."
    )
    if last.sample_ratings >= 2:  # A run that ends as it settles has hardly begun them.
        traffic = f", {last.sample_bytes / 1000:,.1f} kB" if last.sample_bytes >= 50 else ""
        say(
            f"Also {last.sample_ratings:,.0f} ratings{traffic} per peer for the samples that hosts"
            " recommend from."
        )


def _describe(now: "Round") -> str:
    recall = "" if now.recall is None else f"  recall {now.recall:.3f}"
    settled = f"  {now.settled:>4.0%} settled" if now.alive else ""
    return f"round {now.round:>3}{recall}  {now.alive:,} peers{settled}"
