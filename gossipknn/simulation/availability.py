"""Availability traces: a table of who is online, from when and until when."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from gossipknn.data.files import opened, text_of
from gossipknn.data.layout import find_header, guess_layout, number_in, plain, rows_of
from gossipknn.errors import InputError
from gossipknn.simulation.scenario import MAX_ROUNDS, Stay

MAX_TRACE_BYTES = 100_000_000  # Some three million stays.

# As `plain` spells them.
_COLUMNS = {
    "peer": ("peer", "peerid", "user", "userid", "node", "nodeid", "id", "name"),
    "from": ("from", "onlinefrom", "start", "first", "online", "join", "up"),
    "until": ("until", "onlineuntil", "to", "end", "last", "offline", "leave", "down"),
}


def read_availability(path: Path | str, seconds_per_round: float | None = None) -> list[Stay]:
    """Read rows of peer, from, until. Both ends count, and an empty `until` means for good.

    They are rounds or, with `seconds_per_round`, seconds or dates. The earliest is then round 1.
    """
    if seconds_per_round is not None and not 0 < seconds_per_round < math.inf:
        raise InputError(f"seconds_per_round is {seconds_per_round}: it must be above 0")
    with opened(Path(path)) as file:
        if file.is_dir() or Path(str(file)).stat().st_size > MAX_TRACE_BYTES:
            raise InputError(f"{path} is not a table of up to {MAX_TRACE_BYTES // 10**6} MB")
        try:
            return _stays_in(text_of(file.read_bytes()), seconds_per_round)
        except InputError as error:
            raise InputError(f"cannot read {path}: {error}") from None


def _stays_in(text: str, seconds_per_round: float | None) -> list[Stay]:
    layout = find_header(text, lambda fields: _places_in(fields) is not None)
    layout = layout or guess_layout(text, lambda _: False)
    places = layout and (_places_in(layout.header) if layout.header else range(len(_COLUMNS)))
    if not layout or not places or (not layout.header and layout.width > len(_COLUMNS)):
        raise InputError(f"it needs the columns {', '.join(_COLUMNS)}")

    read = _round_in if seconds_per_round is None else _seconds_in
    spans = []
    for line, fields in rows_of(text, layout.separator, strict=True):
        if line <= layout.skipped_lines or fields == layout.header:
            continue
        peer, start, end = (fields[place] if place < len(fields) else "" for place in places)
        try:
            if not peer or any(fields[layout.width :]):
                raise InputError(f"it must hold {', '.join(_COLUMNS)}")
            spans.append((peer, first := read(start), last := read(end) if end else math.inf))
            if last < first:
                raise InputError(f"{peer!r} is online until {end}, which is before {start}")
        except InputError as error:
            raise InputError(f"line {line}: {error}") from None
    if not spans:
        raise InputError("it has no rows")

    origin, step = (min(s[1] for s in spans), seconds_per_round) if seconds_per_round else (1, 1)
    latest = max(first if last == math.inf else last for _, first, last in spans)
    if seconds_per_round and origin < latest < origin + step:  # As with a spreadsheet's days.
        raise InputError(f"all of it is within one round of {step:g} s: give its times in seconds")
    return [  # A peer takes part in the rounds that begin while it is online.
        Stay(
            peer,
            1 + math.ceil((first - origin) / step),
            None if last == math.inf else 1 + math.floor((last - origin) / step),
        )
        for peer, first, last in spans
    ]


def _places_in(header: Sequence[str]) -> list[int] | None:
    names = [plain(name) for name in header]
    found = [[names.index(n) for n in spellings if n in names] for spellings in _COLUMNS.values()]
    return [places[0] for places in found] if all(found) else None


def _round_in(text: str) -> float:
    number = number_in(text)
    if number is None or number % 1 or not 1 <= number <= MAX_ROUNDS:
        raise InputError(
            f"{text!r} is not a round from 1 to {MAX_ROUNDS:,}:"
            " for seconds or dates, give seconds_per_round"
        )
    return number


def _seconds_in(text: str) -> float:
    if (number := number_in(text)) is not None and math.isfinite(number):
        return number
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is neither seconds nor like 2024-03-31 18:30") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
