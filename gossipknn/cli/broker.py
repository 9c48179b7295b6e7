"""`gossipknn broker`."""

from typing import Annotated

import typer

from gossipknn.cli.output import say


def broker(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 1883,
) -> None:
    """Run the embedded broker alone, for this machine only."""
    import asyncio

    from gossipknn.network.broker import embedded_broker
    from gossipknn.network.loop import run, until_interrupted

    async def serve() -> None:
        async with embedded_broker(port) as url:
            say(f"Listening at {url} until Ctrl-C.")
            await asyncio.Event().wait()

    run(until_interrupted(serve()))
