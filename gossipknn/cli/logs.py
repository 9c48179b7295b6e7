"""The log of a command that runs until it is stopped: a line for each event, on standard error."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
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


class TextLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        # Escaped, a name can neither forge a line nor steer the terminal.
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in record.message)
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {level}{text}"


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


@contextmanager
def logged(format: Format, level: Level) -> Iterator[None]:
    """In a JSON log, the error that ends the command is JSON too."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines() if format is Format.JSON else TextLines())
    handler.setLevel(level.upper())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("gossipknn").setLevel(level.upper())
    logging.captureWarnings(True)
    try:
        yield
    except Exception as error:
        if format is Format.TEXT or isinstance(error, typer.Exit | typer.Abort):
            raise
        is_ours = not isinstance(error, InputError | NetworkError | OSError)
        logging.getLogger("gossipknn").error("%s", error, exc_info=is_ours)
        raise typer.Exit(1 if is_ours else 2) from None
