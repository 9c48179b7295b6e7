"""The `gossipknn` command."""

import sys

import typer

from gossipknn.cli.apply import apply
from gossipknn.cli.broker import broker, invite, revoke
from gossipknn.cli.build import build
from gossipknn.cli.configuring import Configurable
from gossipknn.cli.demo import demo
from gossipknn.cli.evaluate import evaluate_command
from gossipknn.cli.export import export
from gossipknn.cli.gateway import gateway
from gossipknn.cli.launch import launch
from gossipknn.cli.node import node
from gossipknn.cli.output import notice
from gossipknn.cli.personal import leave
from gossipknn.cli.queries import neighbors, predict, recommend
from gossipknn.cli.simulate import simulate_command
from gossipknn.cli.status import status
from gossipknn.errors import InputError, NetworkError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("simulate")(simulate_command)
for command in demo, launch, broker, invite, revoke, recommend, predict, neighbors:
    app.command()(command)
for operation in node, leave, status, export, gateway:
    app.command(cls=Configurable)(operation)
app.command()(apply)
app.command()(build)
app.command("evaluate")(evaluate_command)


@app.callback()
def _root() -> None:
    """Recommendations with no central database: peers gossip their way to their nearest peers."""


def main(commands: typer.Typer = app, name: str = "gossipknn") -> None:
    try:
        commands(prog_name=name)
    except (InputError, NetworkError, OSError) as error:
        notice(f"error: {error}")
        sys.exit(2)
