"""The `gossipknn` command."""

import io
import sys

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

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    *(demo, simulate_command, evaluate_command, build, launch),
    *(broker, invite, revoke, join, node, leave),
    *(recommend, similar, predict, neighbors),
    *(status, export, gateway, apply),
):
    kind = Configurable if command in (node, leave, status, export, gateway) else Command
    app.command(command.__name__.removesuffix("_command"), cls=kind)(command)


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
