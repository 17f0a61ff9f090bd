"""The interface of every format (column names, a sample, batches of cells), and lookup of its columns by name."""

import difflib
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import polars as pl

from driftline.errors import InputError, format_option
from driftline.io.numbers import is_missing
from driftline.io.source import Source

type NoticeKind = Literal["ignored_column", "case_variants", "serial_dates", "layout", "absent_key"]

SAMPLE_ROW_COUNT = 1000
MAX_BATCH_CELLS = 1 << 20  # bounds memory for sparse and compressed formats


class Notice(NamedTuple):
    """One inference. `kind` is for programs, `message` for the user, and `column` names the affected column."""

    kind: NoticeKind
    message: str
    column: str | None = None


def get_batch_size(column_count: int) -> int:
    """Return the maximum number of rows in a batch with `column_count` columns."""
    return max(1, MAX_BATCH_CELLS // max(column_count, 16))


def normalize_text(text: pl.Series) -> pl.Series:
    """Return `text` stripped, in Unicode form NFC, with plain spaces, and with null for "" and "?"."""
    stripped = pl.first().str.strip_chars().str.strip_chars("\0")
    cell = stripped.str.normalize("NFC").str.replace_all("[\u00a0\u202f]", " ")
    return text.to_frame().select(pl.when(cell != "", cell != "?").then(cell)).to_series()


@dataclass(frozen=True)
class CellBatch:
    """Consecutive rows, with the file's columns in the file's order."""

    cells: pl.DataFrame  # Float64 (finite or null) where the format parsed numbers itself, else String
    lines: Sequence[int]  # the line on which each row starts
    is_normalized: bool = False  # `normalize_text` would not change the text columns
    weights: Sequence[float] | None = None


@dataclass
class Table(ABC):
    """One opened input. Columns are addressed by index."""

    source: Source
    names: list[str] = field(default_factory=list)
    has_header: bool = True
    sample: list[list[str]] = field(default_factory=list)  # the first rows, as stripped text
    declared_kinds: dict[int, str] = field(default_factory=dict)  # "numeric", "nominal", "text" or "date"
    date_formats: dict[int, str] = field(default_factory=dict)  # for strptime, where the file declares one
    is_extensible: bool = False  # `names` begins with the stream's columns, and later rows may add to it
    decimal: str | None = "."  # None: a point, with "1,234" rejected as ambiguous
    notices: list[Notice] = field(default_factory=list)

    @abstractmethod
    def iterate_batches(self, numeric: Collection[int]) -> Iterator[CellBatch]:
        """Yield all rows. Columns whose index is in `numeric` may be Float64; the others are String."""

    def add_notice(self, message: str) -> None:
        """Record `message` about the layout of this input."""
        self.notices.append(Notice("layout", f"{self.source.name}: {message}"))

    def get_sample_column(self, index: int) -> list[str]:
        """Return the cells of `sample` in the column at `index`."""
        return [row[index] for row in self.sample if index < len(row)]

    def get_sample_values(self, index: int) -> list[str]:
        """Return the cells of `sample` in the column at `index`, except those that denote a missing value."""
        return [cell for cell in self.get_sample_column(index) if not is_missing(cell)]


def fold_name(name: str) -> str:
    """Return the key of `name` that ignores letter case, surrounding spaces and Unicode form."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def format_names(names: Sequence[str], max_count: int = 12) -> str:
    """Return `names` as a quoted list for a message, truncated after `max_count`."""
    suffix = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return ", ".join(map(repr, names[:max_count])) + suffix


def build_duplicate_name_error(source: Source, name: str) -> InputError:
    """Return the error that two columns of `source` have the same `name`."""
    return source.build_error(f"the name is duplicated. Rename one, or set {format_option('names')}.", None, name)


class NameIndex:
    """Maps the column `names` of `source` to indices: by exact match, or else by a unique case-insensitive match."""

    def __init__(self, names: Sequence[str], source: Source) -> None:
        self._names, self._source = names, source
        if duplicates := [name for name, count in Counter(names).items() if count > 1]:
            raise build_duplicate_name_error(source, duplicates[0])
        counts = Counter(map(fold_name, names))
        self._exact_indices = {name: index for index, name in enumerate(names)}
        self._folded_indices = {key: index for index, key in enumerate(map(fold_name, names)) if counts[key] == 1}

    def find_column(self, name: str) -> int | None:
        """Return the index of the column `name`, or None."""
        return self._exact_indices.get(name, self._folded_indices.get(fold_name(name)))

    def require_column(self, name: str, option: str) -> int:
        """Return the index of the column `name`. If there is none, raise an `InputError` that names `option`."""
        if (index := self.find_column(name)) is not None:
            return index
        names_by_key = {fold_name(candidate): candidate for candidate in self._names}
        closest = [names_by_key[key] for key in difflib.get_close_matches(fold_name(name), names_by_key, 1)]
        hint = f"Did you mean {closest[0]!r}?" if closest else f"The columns are {format_names(self._names)}."
        raise self._source.build_error(f"there is no column {name!r} for {format_option(option)}. {hint}")


def align_columns(first_table: Table, table: Table) -> list[int]:
    """Return the index in `table` of each column of `first_table`. Raise `InputError` if the columns differ."""
    is_positional, column_count = not (first_table.has_header and table.has_header), len(first_table.names)
    if table.names == first_table.names or table.is_extensible or (is_positional and len(table.names) == column_count):
        return list(range(column_count))
    first_name, hint = first_table.source.name, "All inputs of a stream must have the same columns."
    if is_positional:
        problem = f"the input has {len(table.names)} columns, but {first_name} has {column_count}."
        raise table.source.build_error(f"{problem} {hint}")
    name_index = NameIndex(table.names, table.source)
    matches = [name_index.find_column(name) for name in first_table.names]
    indices = list(dict.fromkeys(index for index in matches if index is not None))
    if len(indices) == column_count == len(table.names):
        return indices
    missing = [name for name, index in zip(first_table.names, matches, strict=True) if index is None]
    extra = [name for index, name in enumerate(table.names) if index not in indices]
    differences = [f"{verb} {format_names(names)}" for verb, names in (("lacks", missing), ("adds", extra)) if names]
    difference = " and ".join(differences) or "differs"
    raise table.source.build_error(f"compared with {first_name}, the header {difference}. {hint}")
