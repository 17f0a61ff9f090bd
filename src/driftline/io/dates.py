"""Conversion of dates in common formats, and of epoch numbers, to seconds since 1970."""

import re
from collections.abc import Iterable
from datetime import datetime

import polars as pl

from driftline.errors import format_option

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR = r"(?:\d{4}|\d\d)"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?))?"
_DATE_PATTERNS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d",  # 1.2.10 is more likely a version
    rf"\d\d?\.?[- ]{_MONTH}[- ]{_YEAR}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
is_date_like = re.compile(rf"(?:{'|'.join(_DATE_PATTERNS)})(?:(?:t|,? +){_TIME})?", re.IGNORECASE).fullmatch
is_compact_date = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])").fullmatch
_match_day_and_month = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d\d").match

_UNAMBIGUOUS_DATE_FORMATS = ("%Y-%m-%d", "%d %B %Y", "%B %d %Y", "%d-%B-%y", "%d-%B-%Y", "%Y%m%d")
_DATE_FORMATS_BY_ORDER = {"dmy": ("%d-%m-%y", "%d-%m-%Y"), "mdy": ("%m-%d-%y", "%m-%d-%Y"), None: ()}
_TIME_FORMATS = ("", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M", " %H:%M%#z", " %I:%M:%S %p", " %I:%M %p")
_MIN_SECONDS = -3e10  # about the year 1000: %Y also accepts the "03" of 03-04-05


def find_date_order(texts: Iterable[str]) -> str | None:
    """Return "dmy" or "mdy" by the first of `texts` with a day above 12; None if there is none."""
    for match in filter(None, map(_match_day_and_month, texts)):
        if max(int(match[1]), int(match[2])) > 12:
            return "dmy" if int(match[1]) > 12 else "mdy"
    return None


def parse_dates(text: pl.Series, order: str | None) -> pl.Series:
    """Return `text` as seconds since 1970, with day and month in the given `order`. The default zone is UTC.

    The first cell that matches no format is null, and later cells may be.
    """
    text = (
        text.str.replace(r"^(\d+)[/.](\d+)[/.](\d+)", "${1}-${2}-${3}")
        .str.replace(r"(\d)[Tt](\d)", "${1} ${2}")
        .str.replace(r"(:\d\d),(\d)", "${1}.${2}")
        .str.replace_all(r"[.,] ", " ")
        .str.replace(r"(?i) ?(utc|gmt)$", "")
    )
    seconds = pl.Series([None], dtype=pl.Float64).new_from_index(0, len(text))
    date_formats = _DATE_FORMATS_BY_ORDER[order] + _UNAMBIGUOUS_DATE_FORMATS
    formats = [date + time for date in date_formats for time in _TIME_FORMATS]
    while len(unparsed := text.filter(seconds.is_null()).drop_nulls()):
        # Testing a format on one cell is much faster than parsing the whole column with it.
        matches = (candidate for candidate in formats if not _parse_with_format(unparsed[:1], candidate).has_nulls())
        if (matching := next(matches, None)) is None:
            break
        formats.remove(matching)
        seconds = seconds.fill_null(_parse_with_format(text, matching))
    return seconds


def _parse_with_format(text: pl.Series, date_format: str) -> pl.Series:
    timestamps = text.str.to_datetime(date_format, time_unit="us", time_zone="UTC", strict=False)
    seconds = timestamps.dt.epoch("us") / 1e6
    return seconds.set(seconds < _MIN_SECONDS, None)


def convert_to_iso(text: pl.Series, date_format: str) -> pl.Series:
    """Return `text` with the cells that match the strptime `date_format` in ISO 8601, and the others unchanged."""

    def convert_cell(cell: str) -> str:
        try:
            return datetime.strptime(cell, date_format).isoformat()
        except ValueError, re.error:
            return cell

    return text.replace({cell: convert_cell(cell) for cell in text.drop_nulls().unique()})


def to_epoch_seconds(numbers: pl.Series) -> pl.Series:
    """Return epoch `numbers` in seconds. Values from 1e11 (the year 5138) are milli-, micro- or nanoseconds."""
    for _ in range(3):
        numbers = numbers.zip_with((numbers.abs() < 1e11).fill_null(True), numbers / 1000)
    return numbers


def describe_invalid_date(text: str, order: str | None) -> str:
    """Return the error message for `text`, which is not a valid date in the day and month `order`."""
    if _match_day_and_month(text) and order is None:
        return f"{text!r} may have the day or the month first. Set {format_option('date_order')} to 'dmy' or 'mdy'."
    if _match_day_and_month(text):
        return f"{text!r} is not a date in the order {order}. Correct it, or change {format_option('date_order')}."
    return f"{text!r} is not a date. Use a format such as 2024-01-31 09:30:00."
