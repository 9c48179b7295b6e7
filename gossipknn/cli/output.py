"""Results go to standard output; notices, progress and errors to standard error."""

import json
import os
import re
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Go on unheard: after `| head`, a command may still have files to save."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


# Names and titles are other people's text, so nothing in them is markup.
stdout = _Console(markup=False, emoji=False, highlight=False)
stderr = _Console(markup=False, emoji=False, highlight=False, stderr=True)

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Text with nothing left in it that a terminal would obey, but line breaks."""
    return _CONTROLS.sub("\ufffd", str(text))


def say(text: str) -> None:
    stdout.print(printable(text), soft_wrap=True)


def notice(text: str) -> None:
    stderr.print(printable(text), soft_wrap=True)


def print_json(result: object) -> None:
    try:
        print(json.dumps(result, allow_nan=False), flush=True)
    except BrokenPipeError:
        stdout.on_broken_pipe()


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A header that starts with `>` aligns its column to the right."""
    table = Table(box=None, pad_edge=False)
    for header in headers:
        justify_right = header.startswith(">")
        table.add_column(
            header.removeprefix(">"), justify="right" if justify_right else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(printable(cell).replace("\n", " ") for cell in row))
    stdout.print(table)
