"""`deploy/rehearse`."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from deploy.rehearsal import machines
from deploy.release import CHECKOUT, PLATFORM_QUERY
from gossipknn.cli import options
from gossipknn.cli.app import main
from gossipknn.data.sources import locate
from gossipknn.errors import InputError
from gossipknn.transport.loop import run, until_interrupted

# Each checkout runs this with its own code, as each has its own libraries.
GATHER = (
    "import sys; from deploy.release import Platform, libraries, wheel;"
    " wheel(); libraries(Platform.parse(sys.argv[1], 'this machine'))"
)

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def rehearse(
    source: options.Source = "generated:1000",
    faults: Annotated[
        bool, typer.Option("--faults", help="Also partition, upgrade, add and lose machines.")
    ] = False,
    nats: Annotated[bool, typer.Option("--nats", help="A NATS cluster, not Mosquitto.")] = False,
    earlier: Annotated[
        Path | None,
        typer.Option(
            "--upgrade-from",
            metavar="CHECKOUT",
            exists=True,
            help="First deploy from this one.",
        ),
    ] = None,
) -> None:
    """Deploy to machines that exist only in namespaces, and measure the recall."""
    machines.check_requirements()
    if not machines.is_isolated():
        # All that needs the internet comes first.
        locate(source)
        answer = subprocess.check_output(["/usr/bin/python3", "-c", PLATFORM_QUERY], text=True)
        for checkout in filter(None, (earlier, CHECKOUT)):
            if subprocess.run([sys.executable, "-c", GATHER, answer], cwd=checkout).returncode:
                raise InputError(f"cannot build a release from {checkout}: see above")
        machines.run_isolated()

    from deploy.rehearsal.script import Rehearsal

    if run(until_interrupted(Rehearsal(source, nats, faults).run(earlier))):
        raise typer.Abort


main(app, "deploy/rehearse")
