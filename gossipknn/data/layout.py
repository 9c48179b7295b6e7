"""How a text table is laid out: what separates its fields, and where its header is."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from gossipknn.errors import InputError

HEAD_LENGTH = 65_536  # Characters that are enough to tell the layout.
DOUBLE_COLON = "\x1f"  # Stands in for MovieLens's "::", as parsers take one character.

# On a tie the earlier wins: the comma in "ann;heat;3,5" is a decimal one.
_SEPARATORS = (DOUBLE_COLON, "\t", ";", ",", "|", " ")
_HEAD_ROWS = 100
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d\d|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d(\d\d)?\b"
    r"|([A-Za-z]{3,9},? )?[A-Za-z]{3,9}\.? \d\d?,? \d{4}"
)
# Not "1,234": its comma may or may not be a decimal one.
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*|,\d\d?|,\d{4,})?|\.\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True, slots=True)
class Layout:
    separator: str
    width: int
    header: list[str] | None = None
    skipped_lines: int = 0  # The header and whatever stands above it.


def plain(name: str) -> str:
    """A column's name without what varies: "User ID" and "user_id:token" are both "userid"."""
    return re.sub(r"[\W_]", "", name.partition(":")[0].casefold())


def number_in(text: str) -> float | None:
    text = text.replace("\u2212", "-")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def are_dates(texts: Sequence[str]) -> bool:
    """Whether most are."""
    return 2 * sum(bool(_DATE.match(text)) for text in texts) > len(texts)


def are_times(texts: Sequence[str]) -> bool:
    """Dates, or numbers such as 20240301 and 1700000000, which nobody gives as a rating."""
    numbers = (number_in(text) or 0 for text in texts)
    return 2 * sum(number > 19_000_000 for number in numbers) > len(texts) or are_dates(texts)


def first_line_of(text: str) -> str:
    """For a message: in quotes, and cut short."""
    return repr(text[:HEAD_LENGTH].strip().partition("\n")[0][:120])


def quote_for(separator: str) -> str | None:
    return None if separator == DOUBLE_COLON else '"'


def rows_of(text: str, separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """The first line's number and the fields of each row that is not empty.

    `strict` refuses a quote that is left open, which would swallow the rows below it.
    """
    if separator == DOUBLE_COLON:
        text = text.replace("::", DOUBLE_COLON)
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quote_for(separator) else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    line = 1
    try:
        for row in reader:
            fields = [field.strip() for field in row]
            if any(fields):
                yield line, fields
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line} is not a table's row ({error}): check its quotes") from error


def find_header(text: str, is_header: Callable[[list[str]], bool]) -> Layout | None:
    """The layout under which a row near the top is the header that the caller expects."""
    for separator in _SEPARATORS[:-1]:  # Split at spaces, a title could pass for a header.
        for line, fields in head_rows(text, separator):
            if is_header(fields):
                breaks = sum(field.count("\n") for field in fields)
                return Layout(separator, len(fields), fields, line + breaks)
    return None


def guess_layout(
    text: str, is_name: Callable[[str], bool], has_header: bool = False
) -> Layout | None:
    """The layout that splits most rows alike. `is_name` tells a word that only a header holds."""
    best: list[tuple[int, list[str]]] = []
    best_separator = ""
    for separator in _SEPARATORS:
        rows = [row for row in head_rows(text, separator) if sum(map(bool, row[1])) > 1]
        widths = Counter(len(fields) for _, fields in rows)
        width = max(widths, key=widths.__getitem__, default=0)
        # Ids may hold spaces, so those separate only where little else does.
        if widths[width] > len(best) * (2 if separator == " " else 1):
            best, best_separator = [row for row in rows if len(row[1]) == width], separator
    if not best:
        return None
    (line, first), others = best[0], [fields for _, fields in best[1:]]
    if has_header or all(map(is_name, first[:2])) or _words_above_numbers(first, others):
        return Layout(best_separator, len(first), first, line)
    filled = (at for _, fields in best for at, field in enumerate(fields) if field)
    return Layout(best_separator, max(filled) + 1)  # Rows may end in a separator.


def head_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    return islice(rows_of(text[:HEAD_LENGTH], separator), _HEAD_ROWS)


def _words_above_numbers(first: list[str], others: Sequence[list[str]]) -> bool:
    if any(number_in(field) is not None for field in first):
        return False
    return any(
        name and sum(number_in(field) is not None for field in column) > len(column) / 2
        for name, *column in zip(first, *others, strict=True)
    )
