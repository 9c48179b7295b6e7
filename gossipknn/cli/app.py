"""The `gossipknn` command."""

import io
import sys
from collections.abc import Callable

import typer

from gossipknn.cli.admin import apply, export, gateway, status
from gossipknn.cli.broker import broker, invite, revoke
from gossipknn.cli.build import build
from gossipknn.cli.configuring import Command, Configurable
from gossipknn.cli.demo import demo
from gossipknn.cli.evaluate import evaluate_command
from gossipknn.cli.launch import launch
from gossipknn.cli.node import node
from gossipknn.cli.output import notice
from gossipknn.cli.personal import join, leave
from gossipknn.cli.queries import neighbors, predict, recommend, similar
from gossipknn.cli.simulate import simulate_command
from gossipknn.errors import InputError, NetworkError

COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Experiments": (demo, simulate_command, evaluate_command, build, launch),
    "Networks": (broker, invite, revoke, join, node, leave),
    "Questions": (recommend, similar, predict, neighbors),
    "Operating": (status, export, gateway, apply),
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, commands in COMMANDS.items():
    for command in commands:
        kind = Configurable if command in (node, leave, status, export, gateway) else Command
        name = command.__name__.removesuffix("_command")
        app.command(name, cls=kind, rich_help_panel=panel)(command)


@app.callback()
def _root() -> None:
    """Recommendations with no central database: peers gossip their way to their nearest peers."""


def main(commands: typer.Typer = app, name: str = "gossipknn") -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a title's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        commands(prog_name=name)
    except (InputError, NetworkError, OSError) as error:
        notice(f"error: {error}")
        sys.exit(2)
