"""LIBSVM: a label, then index:value for each feature that is not zero."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from driftline.errors import format_option
from driftline.io.read_config import ReadConfig
from driftline.io.source import Source
from driftline.io.table import SAMPLE_ROW_COUNT, CellBatch, Table, get_batch_size

_NUMBER = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|nan)"
_ROW = re.compile(rf"(?i)(?:([^\s:,#]++)(?!\S))?(?:\s*qid:\d+)?((?:\s*+[0-9]{{1,9}}:{_NUMBER}(?![^\s#]))*+)\s*(?:#.*)?")


@dataclass(kw_only=True)
class LibsvmTable(Table):
    """A LIBSVM file, with a column for each of `feature_indices` and then the label."""

    feature_indices: range

    def iterate_batches(self, numeric: Collection[int]) -> Iterator[CellBatch]:
        """Yield all rows in dense form. Columns whose index is in `numeric` are Float64."""
        for block in self.source.iterate_blocks():
            lines = self.source.iterate_lines("#", block=block)
            while batch_lines := list(islice(lines, get_batch_size(len(self.names)))):
                yield self.parse_lines(batch_lines, numeric)

    def parse_lines(self, lines: Sequence[tuple[int, str]], numeric: Collection[int]) -> CellBatch:
        """Return the numbered `lines` as dense rows. Columns whose index is in `numeric` are Float64."""
        labels, pairs = zip(*(_split_row(self.source, *numbered_line) for numbered_line in lines), strict=True)
        numbers = np.array(" ".join(pairs).replace(":", " ").split(), np.float64)
        columns, values = numbers[::2].astype(np.int64) - self.feature_indices.start, numbers[1::2]
        rows = np.repeat(np.arange(len(lines)), [text.count(":") for text in pairs])
        column_count = len(self.feature_indices)
        flat_indices = np.sort(rows * column_count + columns)
        hint = f"Increase {format_option('features')}."
        bounds = f"[{self.feature_indices[0]}, {self.feature_indices[-1]}]"
        for invalid_rows, problem in (
            (rows[(columns < 0) | (columns >= column_count)], f"an index is outside {bounds}. {hint}"),
            (flat_indices[1:][np.diff(flat_indices) == 0] // column_count, "an index is duplicated. Remove one."),
            (rows[np.isinf(values)], "a value overflows float64. Write a finite number."),
        ):
            if len(invalid_rows):
                raise self.source.build_error(problem, lines[invalid_rows[0]][0])
        dense = np.zeros((column_count, len(lines)))
        dense[columns, rows] = values
        cells = [pl.Series(str(index), column, nan_to_null=True) for index, column in enumerate(dense)]
        for index in set(range(column_count)).difference(numeric):
            cells[index] = cells[index].cast(pl.String).str.strip_suffix(".0")
        return CellBatch(pl.DataFrame([*cells, pl.Series("label", labels, pl.String)]), [line for line, _ in lines])


def is_libsvm(source: Source) -> bool:
    """Return whether `source` is LIBSVM, by its first row that has more than a label."""
    for _, text in islice(source.iterate_lines("#"), SAMPLE_ROW_COUNT):
        if not (match := _ROW.fullmatch(text)) or not re.fullmatch(_NUMBER, match[1] or "0"):
            return False
        if match[2] or source.is_pipe:
            return bool(match[2])
    return False


def open_table(source: Source, config: ReadConfig, first_table: Table | None) -> Table:
    """Open `source` as LIBSVM under `config`. `first_table` is the stream's first input, if this is a later one."""
    feature_indices = _find_feature_indices(source, config, first_table)
    names = [f"f{index}" for index in feature_indices]
    kinds = dict.fromkeys(range(len(names)), "numeric")
    table = LibsvmTable(source, [*names, "label"], declared_kinds=kinds, feature_indices=feature_indices)
    if first_lines := list(islice(source.iterate_lines("#"), 1)):
        table.sample = [list(table.parse_lines(first_lines, ()).cells.fill_null("").row(0))]
    return table


def _find_feature_indices(source: Source, config: ReadConfig, first_table: Table | None) -> range:
    """Return the range of feature indices. An omitted index is zero, so the range must be known in advance."""
    if isinstance(first_table, LibsvmTable):
        return first_table.feature_indices
    seen_indices = {int(name[1:]) for name in config.kinds if re.fullmatch(r"f[0-9]{1,9}", name)}
    if source.is_pipe and not seen_indices:
        if not config.features:
            raise source.build_error(f"LIBSVM on a pipe requires {format_option('features')}, the highest index.")
        seen_indices.add(0)  # some writers count from 0
    for line, text in () if source.is_pipe else source.iterate_lines("#"):
        seen_indices.update(map(int, re.findall(r"([0-9]+):", _split_row(source, line, text)[1])))
        source.validate_column_count(len(seen_indices), line)
    feature_indices = range(0 if 0 in seen_indices else 1, max([*seen_indices, config.features or 1]) + 1)
    source.validate_column_count(feature_indices.stop)
    return feature_indices


def _split_row(source: Source, line: int, text: str) -> tuple[str | None, str]:
    if not (match := _ROW.fullmatch(text)):
        raise source.build_error(f"{text[:40]!r} is not a LIBSVM row. Use the form 1 3:0.5 7:2.", line)
    return match[1], match[2]
