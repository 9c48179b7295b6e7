"""The `gossipknn` command."""

import sys

import typer

from gossipknn.cli.build import build
from gossipknn.cli.output import notice
from gossipknn.cli.simulate import simulate_command
from gossipknn.errors import InputError, NetworkError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("simulate")(simulate_command)
app.command()(build)


@app.callback()
def _root() -> None:
    """Recommendations with no central database: peers gossip their way to their nearest peers."""


def main() -> None:
    try:
        app(prog_name="gossipknn")
    except (InputError, NetworkError, OSError) as error:
        notice(f"error: {error}")
        sys.exit(2)
