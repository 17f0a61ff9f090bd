"""Parsing of numbers with localized decimal marks and thousands separators."""

import re
from collections.abc import Iterable

import polars as pl

from driftline.errors import format_option

MISSING_TOKENS = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "<na>"})  # lower case

_GROUP_SEPARATORS = " \u00a0\u202f'\u2019"  # between thousands, under either decimal mark
_MINUS = "\u2212"


def _build_pattern(decimal: str, thousands: str) -> str:
    integer = rf"(?:[1-9]\d{{0,2}}(?:[{thousands}{_GROUP_SEPARATORS}]\d{{3}})+|\d+)"
    return rf"[-+{_MINUS}]?(?:{integer}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"


_NUMBER_PATTERNS = {".": _build_pattern(".", ","), ",": _build_pattern(",", "."), None: _build_pattern(".", "")}
_is_point_number = re.compile(_NUMBER_PATTERNS["."]).fullmatch
_is_comma_number = re.compile(_NUMBER_PATTERNS[","]).fullmatch
_AFFIX_CHARACTERS = "()%$\u20ac\u00a3\u00a5- \u00a0"


def is_missing(text: str) -> bool:
    """Return whether the stripped `text` denotes a missing number."""
    return text.lower() in MISSING_TOKENS


def is_number_like(text: str, decimal: str | None = None) -> bool:
    """Return whether `text` denotes a number with any `decimal` mark, even an invalid one such as "$5".

    Such a cell must be reported as an error, and must not make its column nominal.
    """
    stripped = text.strip(_AFFIX_CHARACTERS)
    if _is_point_number(stripped) or stripped.lower() in {"inf", "+inf", "infinity", "+infinity"}:
        return True
    return (decimal == "," or "," in stripped) and _is_comma_number(stripped) is not None


def find_decimal_mark(texts: Iterable[str]) -> str | None:
    """Return the majority decimal mark of the unambiguous `texts`, such as "12,5"; None if there are none."""
    point_count = comma_count = 0
    for text in texts:
        if "," in text and _is_comma_number(text):
            comma_count += not _is_point_number(text)
        elif "." in text and _is_point_number(text):
            point_count += not _is_comma_number(text)
    return "," if comma_count > point_count else "." if point_count else None


def parse_numbers(text: pl.Series, decimal: str | None) -> tuple[pl.Series, int | None]:
    """Return stripped `text` as Float64 by the `decimal` mark, and the index of the first invalid cell, if any.

    A cell is valid if it is a finite number or is missing.
    """
    numbers = _parse_localized_numbers(text, decimal) if decimal == "," else text.cast(pl.Float64, strict=False)
    if decimal != "," and numbers.null_count() > text.null_count():
        numbers = numbers.fill_null(_parse_localized_numbers(text, decimal))
    unparsed = (text.is_not_null() & ~numbers.is_finite().fill_null(False)).arg_true()
    if unparsed.is_empty():
        return numbers, None
    invalid_indices = unparsed.filter(~text.gather(unparsed).str.to_lowercase().is_in(list(MISSING_TOKENS)))
    return numbers.fill_nan(None), invalid_indices[0] if len(invalid_indices) else None


def _parse_localized_numbers(text: pl.Series, decimal: str | None) -> pl.Series:
    cell = pl.first()
    canonical = cell.str.replace_all(f"[{'.' if decimal == ',' else ','}{_GROUP_SEPARATORS}]", "")
    canonical = canonical.str.replace_many([",", _MINUS], [".", "-"]).cast(pl.Float64, strict=False)
    return text.to_frame().select(pl.when(cell.str.contains(f"^{_NUMBER_PATTERNS[decimal]}$")).then(canonical))[:, 0]


def describe_invalid_number(text: str, decimal: str | None) -> str:
    """Return the error message for `text`, which is not a valid number with the `decimal` mark."""
    if decimal is None and _is_point_number(text) and _is_comma_number(text) and "," in text:
        return f"{text!r} may have a decimal or a thousands comma. Set {format_option('decimal')} to ',' or '.'."
    other_mark, is_other_number = (".", _is_point_number) if decimal == "," else (",", _is_comma_number)
    if other_mark in text and is_other_number(text):
        option = format_option("decimal", other_mark)
        return f"{text!r} has a different decimal mark from the file. Correct it, or pass {option}."
    return f"{text!r} is not a finite number. Write a plain number, or leave the cell empty."
