"""Lengths of stream, given as a row count or as a duration."""

import datetime
import numbers
import re
from typing import NamedTuple

from driftline.errors import SettingError, format_option

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Span(NamedTuple):
    """A `length` in seconds if `is_duration`, and otherwise in rows."""

    length: float
    is_duration: bool

    @classmethod
    def parse(cls, name: str, value: object, *, require_positive: bool = False) -> Span:
        """Return the span that `value`, the setting `name`, gives. Zero is valid unless `require_positive`."""
        span = None
        if isinstance(value, datetime.timedelta):
            span = cls(value.total_seconds(), True)
        elif isinstance(value, numbers.Real) and float(value).is_integer():
            span = cls(float(value), False)
        elif re.fullmatch(r"\d[\d_]*", str(value)):
            span = cls(float(str(value).replace("_", "")), False)
        elif (match := re.fullmatch(r"(\d+\.?\d*) ?([a-z]+)", str(value))) and match[2] in _UNIT_SECONDS:
            span = cls(float(match[1]) * _UNIT_SECONDS[match[2]], True)
        if span is None or span.length < 0 or (require_positive and not span.length):
            rows = "a positive number of rows" if require_positive else "a number of rows"
            expected = f"{rows}, or a duration such as 90s, 15m, 1h or 2d"
            raise SettingError(f"{format_option(name)} must be {expected}; got {value!r}.")
        return span

    def to_setting(self) -> int | str:
        """Return the shortest value that `parse` reads as this span."""
        if not self.is_duration:
            return int(self.length)
        for unit in "dhm":
            if not self.length % _UNIT_SECONDS[unit]:
                return f"{self.length / _UNIT_SECONDS[unit]:.0f}{unit}"
        return f"{self.length:.15g}s"
