"""The log options of the commands that run until they are stopped."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Annotated

import typer

from gossipknn.errors import InputError, NetworkError


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class Level(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


LogFormat = Annotated[Format, typer.Option(case_sensitive=False, help="Of standard error.")]
LogLevel = Annotated[Level, typer.Option(case_sensitive=False, help="Log nothing below this.")]


@contextmanager
def logged(format: Format, level: Level) -> Iterator[None]:
    """In a JSON log, the error that ends the command is JSON too."""
    import logging

    from gossipknn.node.logs import start_logging

    start_logging(level, as_json=format is Format.JSON)
    try:
        yield
    except Exception as error:
        if format is Format.TEXT or isinstance(error, typer.Exit | typer.Abort):
            raise
        is_ours = not isinstance(error, InputError | NetworkError | OSError)
        logging.getLogger("gossipknn").error("%s", error, exc_info=is_ours)
        raise typer.Exit(1 if is_ours else 2) from None
