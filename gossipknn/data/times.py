"""Times of rating, as numbers whose order is that of the times."""

import polars as pl

from gossipknn.errors import InputError

NO_TIME = -(2**62)  # Older than any.

_CLOCKS = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f%#z")
_DATES = ("%Y-%m-%d", "%d-%B-%Y", "%d %B %Y", "%B %d %Y", "%A %B %d %Y", "%A %d %B %Y")
_CLEAR = (*(date + clock for date in _DATES for clock in _CLOCKS), "%a %b %d %H:%M:%S %Y")
_DAY_FIRST = tuple("%d-%m-%Y" + clock for clock in _CLOCKS)
_MONTH_FIRST = tuple("%m-%d-%Y" + clock for clock in _CLOCKS)

# Each evens out one way in which spellings differ, so that few formats are left to try.
_REWRITES = (
    (r"[\s,]+", " "),
    (r"(\d)T(\d)", "$1 $2"),
    (r"(\d)(st|nd|rd|th)\b", "$1"),
    (r"^(\d+)[./] ?(\w+)[./] ?(\d+)", "$1-$2-$3"),
    (r" ?(Z|UTC|GMT)$", ""),
    (r" ([-+]\d\d:?\d\d)$", "$1"),
    (r"^(\d\d?-\w+)-([0-6]\d)\b", "$1-20$2"),
    (r"^(\d\d?-\w+)-([7-9]\d)\b", "$1-19$2"),
)
_SAMPLE = 500


def timestamps_of(column: pl.Series) -> pl.Series:
    """Whole numbers, or null where there is no time. Refuses dates that read two ways."""
    if column.dtype.is_integer():
        return column.cast(pl.Int64, strict=False)
    if column.dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("us")
    texts = column.cast(pl.String)
    if (integers := texts.cast(pl.Int64, strict=False)).count() == texts.count():
        return integers
    texts = texts.str.strip_chars()
    numbers = texts.str.replace(r"^(\d+),(\d+)$", "$1.$2").str.replace_all(r"[,\s']", "")
    numbers = numbers.cast(pl.Float64, strict=False).fill_nan(None)
    if numbers.count() * 2 > texts.count():
        whole = (numbers == numbers.floor()).all()
        return (numbers if whole else numbers.rank("dense")).cast(pl.Int64, strict=False)
    spellings = texts.drop_nulls().unique().sort()
    return texts.replace_strict(spellings, _dates(spellings), default=None, return_dtype=pl.Int64)


def _dates(spellings: pl.Series) -> pl.Series:
    texts = spellings
    for pattern, replacement in _REWRITES:
        texts = texts.str.replace_all(pattern, replacement)
    # Or "01-02-2024" would be read as a day in the year 1.
    year_last = texts.str.contains(r"^\d\d?-\d")
    clear = _parsed(texts.set(year_last, None), _CLEAR)
    day_first, month_first = (
        clear.fill_null(_parsed(texts.set(~year_last, None), formats))
        for formats in (_DAY_FIRST, _MONTH_FIRST)
    )
    if day_first.count() == month_first.count() and not day_first.rank().equals(month_first.rank()):
        example = spellings.filter(day_first.ne_missing(month_first))[0]
        raise InputError(
            f"in dates such as {example!r} the day or the month may come first: "
            "write them as YYYY-MM-DD"
        )
    return max(day_first, month_first, key=pl.Series.count)


def _parsed(texts: pl.Series, formats: tuple[str, ...]) -> pl.Series:
    def parse(some: pl.Series, format_: str) -> pl.Series:
        return some.str.to_datetime(format_, time_unit="us", strict=False).dt.epoch("us")

    times = pl.repeat(None, len(texts), dtype=pl.Int64, eager=True)
    for format_ in formats:
        left = texts.filter(times.is_null()).drop_nulls()
        if parse(left.gather_every(len(left) // _SAMPLE + 1), format_).count():
            times = times.fill_null(parse(texts, format_))
    return times
