"""The `gossipknn` command."""

import sys

import typer

from gossipknn.cli.broker import broker, invite, revoke
from gossipknn.cli.build import build
from gossipknn.cli.demo import demo
from gossipknn.cli.evaluate import evaluate_command
from gossipknn.cli.launch import launch
from gossipknn.cli.node import node
from gossipknn.cli.output import notice
from gossipknn.cli.queries import neighbors, predict, recommend
from gossipknn.cli.simulate import simulate_command
from gossipknn.cli.status import status
from gossipknn.errors import InputError, NetworkError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("simulate")(simulate_command)
for command in demo, launch, node, broker, invite, revoke, recommend, predict, neighbors, status:
    app.command()(command)
app.command()(build)
app.command("evaluate")(evaluate_command)


@app.callback()
def _root() -> None:
    """Recommendations with no central database: peers gossip their way to their nearest peers."""


def main() -> None:
    try:
        app(prog_name="gossipknn")
    except (InputError, NetworkError, OSError) as error:
        notice(f"error: {error}")
        sys.exit(2)
