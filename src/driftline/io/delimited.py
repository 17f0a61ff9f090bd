"""The rows of CSV and ARFF: parsed by Polars, or by `Dialect` for a block that Polars would misread.

`Dialect` uses regular expressions. It is slower than Polars, but is lenient and has exact line numbers.
"""

import re
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from driftline.io.source import MAX_RECORD_BYTES, Block, Source, count_byte_occurrences
from driftline.io.table import SAMPLE_ROW_COUNT, CellBatch, Table

QUOTE_PROBLEM = "a quoted cell is not closed, or text follows its closing quote. Fix the quotes."
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_ESCAPE = re.compile(r"\\(?:u(?![dD][89a-fA-F])([0-9a-fA-F]{4})|(.))")


def _decode_escape(match: re.Match[str]) -> str:
    return chr(int(match[1], 16)) if match[1] else _ESCAPES.get(match[2], match[2])


class Record(NamedTuple):
    """The `cells` of one row, and the number of the `line` on which it starts."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    """The separator, quote, escape and comment syntax of delimited text."""

    separator: str = ","
    quotes: str = '"'
    backslash_escapes: bool = False  # else a quote within quotes is doubled, and a cell may span lines
    comment: str = ""
    reserved: str = ""  # special characters that Polars cannot parse

    @cached_property
    def _cell_pattern(self) -> re.Pattern[str]:
        separator = re.escape(self.separator)
        whitespace = rf"[^\S\n{separator}]*+"
        content = r"(?:[^{0}\\\n]|\\.)*+" if self.backslash_escapes else "(?:[^{0}]|{0}{0})*+"
        quoted = "|".join(quote + content.format(quote) + quote for quote in self.quotes)
        unquoted = rf"(?![{self.quotes}])[^{separator}\n{self.comment}]*+"
        comment = f"(?:{self.comment}.*)?" if self.comment else ""
        return re.compile(rf"{whitespace}(?:({quoted}){whitespace}|({unquoted})){comment}({separator}|\n)")

    def unquote_cell(self, quoted: str) -> str:
        """Return the cell `quoted` without its quotes and escapes."""
        if self.backslash_escapes:
            return _ESCAPE.sub(_decode_escape, quoted[1:-1])
        return quoted[1:-1].replace(quoted[0] * 2, quoted[0])

    def split_records(self, text: str, line: int, limit: int | None = None) -> tuple[list[Record], str, int]:
        """Parse at most `limit` non-empty records from `text`, complete lines from the number `line`.

        Parsing stops at a quote that is misplaced or is not closed within `text`.

        Returns:
            The records, the unparsed remainder of `text`, and the number of the line on which that starts.
        """
        records: list[Record] = []
        find_special_character = re.compile(f"[{self.quotes}{self.comment}]").search
        start = 0
        while start < len(text) and len(records) != limit:
            end = text.index("\n", start) + 1
            if not find_special_character(text, start, end):
                cells = text[start : end - 1].split(self.separator)
            elif record := self._split_quoted_record(text, start):
                cells, end = record
            else:
                break
            if any(map(str.strip, cells)):
                records.append(Record(line, cells))
            line += text.count("\n", start, end)
            start = end
        return records, text[start:], line

    def _split_quoted_record(self, text: str, offset: int) -> tuple[list[str], int] | None:
        cells = []
        while match := self._cell_pattern.match(text, offset):
            quoted, unquoted, terminator = match.groups()
            cells.append(self.unquote_cell(quoted) if quoted else unquoted)
            offset = match.end()
            if terminator == "\n":
                return cells, offset
        return None

    def is_unterminated(self, remainder: str) -> bool:
        """Return whether the `remainder` of `split_records` is valid apart from a missing closing quote."""
        can_continue = not self.backslash_escapes and len(remainder) <= MAX_RECORD_BYTES
        return can_continue and self._split_quoted_record(remainder + self.quotes + "\n", 0) is not None


@dataclass(kw_only=True)
class DelimitedTable(Table):
    """A table of delimited text in the given `dialect`."""

    dialect: Dialect = field(default_factory=Dialect)
    first_line: int = 1  # the line number of the first row
    padding_count: int = 0  # empty cells allowed after the last column; more could hide a shifted, empty label

    def iterate_batches(self, numeric: Collection[int]) -> Iterator[CellBatch]:
        """Yield the rows of each block. Columns whose index is in `numeric` are Float64 if Polars can parse them."""
        unterminated: Block | None = None  # a record whose quoted cell continues in the next block
        for block in self.source.iterate_blocks():
            if unterminated:
                line_count = unterminated.line_count + block.line_count
                block, unterminated = Block(unterminated.data + block.data, unterminated.first_line, line_count), None
            block = _drop_lines_before(block, self.first_line)
            if batch := self._parse_with_polars(_strip_blank_lines(block), numeric):
                yield batch
            else:
                unterminated = yield from self._parse_with_dialect(block)
        if unterminated:
            raise self.source.build_error(QUOTE_PROBLEM, unterminated.first_line)

    def _parse_with_dialect(self, block: Block) -> Generator[CellBatch, None, Block | None]:
        """Yield the rows of `block`, and return its last record if that is unterminated."""
        text = self.source.decode_block(block)
        records, remainder, remainder_line = self.dialect.split_records(text, block.first_line)
        if records:
            yield self._build_batch(records)
        if remainder and not self.dialect.is_unterminated(remainder):
            raise self.source.build_error(QUOTE_PROBLEM, remainder_line)
        return Block(remainder.encode(), remainder_line, remainder.count("\n")) if remainder else None

    def _build_batch(self, records: Sequence[Record]) -> CellBatch:
        schema = {str(index): pl.String for index in range(len(self.names))}
        cells = pl.DataFrame([self.validate_record(record) for record in records], schema, orient="row")
        return CellBatch(cells, [record.line for record in records])

    def set_sample(self, records: list[Record]) -> None:
        """Set `sample` from the first of `records`."""
        self.sample = [list(map(str.strip, self.validate_record(record))) for record in records[:SAMPLE_ROW_COUNT]]

    def validate_record(self, record: Record) -> list[str]:
        """Return one cell per column from `record`. Raise `InputError` for missing or extra non-empty cells."""
        (line, cells), column_count = record, len(self.names)
        if len(cells) == column_count:
            return cells
        problem = f"the row has {len(cells)} cell{'s' * (len(cells) > 1)}, but there are {column_count} columns."
        if len(cells) < column_count:
            hint = "Complete or remove the row; a missing value still needs its separator."
            raise self.source.build_error(f"{problem} {hint}", line, self.names[len(cells)])
        if len(cells) > column_count + self.padding_count or any(map(str.strip, cells[column_count:])):
            hint = f"Quote any value that contains {self.dialect.separator!r}, or remove the extra cells."
            raise self.source.build_error(f"{problem} {hint}", line, self.names[-1])
        return cells[:column_count]

    def _parse_with_polars(self, block: Block, numeric: Collection[int]) -> CellBatch | None:
        """Return `block` as parsed by Polars, or None if the result could differ from that of `Dialect`."""
        data, separator = block.data, self.dialect.separator
        quotes = [quote for quote in self.dialect.quotes if quote.encode() in data]
        if not data or len(quotes) > 1 or any(character.encode() in data for character in self.dialect.reserved):
            return None
        quote = quotes[0] if quotes else None
        if quote and count_byte_occurrences(data, quote.encode()) % 2:
            return None
        first_row, _, _ = self.dialect.split_records(data[: data.index(b"\n") + 1].decode(errors="replace"), 0)
        cell_count = len(first_row[0].cells) if first_row else 0
        if not 0 <= cell_count - len(self.names) <= self.padding_count:
            return None
        whitespace = (character for character in (b" ", b"\t", b"\0") if character != separator.encode())
        is_normalized = not quote and data.isascii() and not any(character in data for character in whitespace)
        read_cells = partial(pl.read_csv, data, has_header=False, separator=separator, quote_char=quote)
        # With a decimal comma, Polars would parse the thousands separator of "1.234" as a decimal point.
        for float_indices in (numeric, ()) if numeric and self.decimal != "," else ((),):
            schema = {str(index): pl.Float64 if index in float_indices else pl.String for index in range(cell_count)}
            with suppress(pl.exceptions.PolarsError, OSError):
                cells = read_cells(schema=schema, null_values="?" if b"?" in data else None)
                if not self._has_complete_rows(cells, block, quote, is_normalized):
                    return None
                if float_indices and not np.isfinite(cells.select(pl.col(pl.Float64).sum()).row(0)).all():
                    continue
                lines = range(block.first_line, block.first_line + block.line_count)
                return CellBatch(cells[:, : len(self.names)], lines, is_normalized)
        return None

    def _has_complete_rows(self, cells: pl.DataFrame, block: Block, quote: str | None, is_normalized: bool) -> bool:
        """Return False if Polars padded a short or empty row of `cells`, or kept a `quote` that follows a space."""
        column_count, separator = len(self.names), self.dialect.separator
        if cells.height != block.line_count or (quote and _has_text_match(cells, rf"^\s+{quote}")):
            return False
        if any(column.null_count() < cells.height for column in cells.get_columns()[column_count:]):
            return False
        last_column = cells.to_series(column_count - 1)
        if not last_column.has_nulls() and (is_normalized or not _has_text_match(last_column.to_frame(), r"^\s*$")):
            return True
        separator_count = count_byte_occurrences(block.data, separator.encode())
        text = pl.col(pl.String)
        if quote and pl.String in cells.dtypes:
            separator_count -= sum(cells.select(text.str.count_matches(separator, literal=True).sum()).row(0))
        stripped = cells.with_columns(text.str.strip_chars().replace("", None))
        has_empty_row = stripped.select(pl.all_horizontal(pl.all().is_null()).any()).item()
        return separator_count == cells.height * (cells.width - 1) and not has_empty_row


def _has_text_match(cells: pl.DataFrame, pattern: str) -> bool:
    return any(column.str.contains(pattern).any() for column in cells if column.dtype == pl.String)


def _drop_lines_before(block: Block, line: int) -> Block:
    if (skipped_count := min(line - block.first_line, block.line_count)) <= 0:
        return block
    return Block(block.data.split(b"\n", skipped_count)[-1], line, block.line_count - skipped_count)


def _strip_blank_lines(block: Block) -> Block:
    """Return `block` without leading and trailing blank lines, which would exclude it from the fast path."""
    leading_count = len(block.data) - len(block.data.lstrip(b"\n"))
    data, first_line, line_count = _drop_lines_before(block, block.first_line + leading_count)
    trimmed = data.rstrip(b"\n") + b"\n" if data.endswith(b"\n\n") else data
    return Block(trimmed, first_line, line_count - len(data) + len(trimmed))


def iterate_text_prefixes(source: Source) -> Iterator[str]:
    """Yield growing prefixes of `source`. For a file the length doubles, for linear total cost."""
    text, yielded_length = "", 0
    for block in source.peek_blocks():
        text += source.decode_block(block)
        if source.is_pipe or len(text) >= 2 * yielded_length:
            yielded_length = len(text)
            yield text
    if len(text) > yielded_length:
        yield text
