"""One or more inputs as a single stream of chunks."""

import copy
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from driftline.arrays import FloatArray
from driftline.config import build_config, document_settings
from driftline.data.chunk import Chunk
from driftline.data.files import FilePath
from driftline.errors import InputError, format_option
from driftline.io import dates
from driftline.io.formats import open_table
from driftline.io.numbers import MISSING_TOKENS, describe_invalid_number, is_number_like, parse_numbers
from driftline.io.read_config import ReadConfig
from driftline.io.roles import FEATURE_ROLES, UNDECIDED, assign_roles, infer_late_role
from driftline.io.source import Source
from driftline.io.table import CellBatch, Notice, Table, align_columns, build_duplicate_name_error, normalize_text

_TOTALS_LABEL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum):?\s*")
_TOTALS_PROBLEM = "the row contains totals, not data. Remove the row."
_MAX_DISPLAYED_CHARACTERS = 60


class Stream:
    """The rows of the inputs at `paths`, read under `config`, as chunks. A pipe can be iterated only once.

    Attributes:
        paths: The inputs, with "-" for standard input.
        roles: For each column: numeric, nominal, target, id, time, label time or ignored. A column of a pipe
            or a late JSON key is undecided until its first value.
        notice_records: What the reader inferred, such as why a column is ignored.
    """

    def __init__(self, paths: Sequence[str], config: ReadConfig) -> None:
        if not paths:
            raise InputError("paths is empty. Pass a file, or '-' for standard input.")
        if paths.count("-") > 1:
            raise InputError("Standard input can be read only once. Pass '-' once.")
        self.paths, self._config = list(paths), config
        self._sources = [Source(path, config.encoding) for path in paths]
        first_table = open_table(self._sources[0], config)
        tables = [first_table, *(open_table(source, config, first_table) for source in self._sources[1:])]
        if not any(table.sample for table in tables):
            hint = f"If that line is data, pass {format_option('header', False)}."
            raise first_table.source.build_error(f"the input has a header but no rows. {hint}")
        self._tables = [(table, align_columns(first_table, table)) for table in tables]
        self.roles, role_notices = assign_roles(self._tables, config)
        self.notice_records = [notice for table in tables for notice in table.notices] + role_notices
        self._bytes_consumed = 0

    @property
    def progress(self) -> float | None:
        """The fraction of the input bytes that the current pass has consumed; None if an input is a pipe."""
        fraction = self._bytes_consumed / max(1, sum(source.size for source in self._sources))
        return None if any(source.is_pipe for source in self._sources) else min(1.0, fraction)

    def __repr__(self) -> str:
        return f"<Stream of {', '.join(self.paths)}: {len(self.roles)} columns>"

    @property
    def notices(self) -> list[str]:
        """The message of each of `notice_records`."""
        return [notice.message for notice in self.notice_records]

    def include_all_columns(self) -> Stream:
        """Return a stream of the same inputs in which every column is a feature, unless `ignore` names it.

        The target, id, time and automatically ignored columns become nominal.
        """
        ignored = {column for kind, _, column in self.notice_records if kind == "ignored_column" and column}
        added = ignored | {name for name, role in self.roles.items() if role not in (*FEATURE_ROLES, "ignored")}
        if not added:
            return self
        stream = copy.copy(self)
        stream.roles = self.roles | dict.fromkeys(added, "nominal")
        stream.notice_records = [notice for notice in self.notice_records if notice.kind != "ignored_column"]
        return stream

    def __iter__(self) -> Iterator[Chunk]:
        for index in range(len(self.paths)):
            yield from self.iterate_chunks(index)

    def iterate_chunks(self, index: int) -> Iterator[Chunk]:
        """Yield the chunks of the input at `index` in `paths`."""
        table, indices = self._tables[index]
        self._bytes_consumed = previous_bytes = sum(source.size for source in self._sources[:index])
        for chunk in ChunkReader(table, indices, self.roles, self._config, self.notice_records):
            self._bytes_consumed = previous_bytes + table.source.byte_offset
            yield chunk
        self._bytes_consumed = previous_bytes + table.source.size

    def can_reread(self, index: int) -> bool:
        """Return whether the input at `index` in `paths` can be iterated more than once."""
        return not self._sources[index].is_pipe


def read(
    *paths: FilePath | Sequence[FilePath],
    target: str | None = None,
    id: str | None = None,
    time: str | None = None,
    label_time: str | None = None,
    ignore: str | Iterable[str] = (),
    nominal: str | Iterable[str] = (),
    header: bool | None = None,
    names: Sequence[str] | None = None,
    kinds: Mapping[str, str] | None = None,
    labelled: bool = True,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    format: str | None = None,
    sheet: str | None = None,
    features: int | None = None,
) -> Stream:
    """Open CSV, TSV, ARFF, JSON Lines, LIBSVM, Parquet or xlsx files, plain or compressed, as one stream.

    Args:
        paths: Files in order, or one list of them; "-" is standard input. The keyword arguments are the fields
            of `ReadConfig`.

    Raises:
        SettingError: An option is invalid.
        InputError: A file is missing or has an invalid header. An invalid row raises it during iteration.
    """
    settings = {name: value for name, value in locals().items() if name != "paths"}
    settings |= {name: _to_names(settings[name]) for name in ("ignore", "nominal", "names")}
    settings |= {"kinds": kinds or {}, "separator": "\t" if separator in ("tab", "\\t") else separator}
    config = build_config(ReadConfig, "read", **settings)
    groups = ([group] if isinstance(group, str | os.PathLike) else group for group in paths)
    return Stream([os.fspath(path) for group in groups for path in group], config)


read.__doc__ = document_settings(read.__doc__, ReadConfig)


def _to_names(names: str | Iterable[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else () if names is None else tuple(names)


class ChunkReader:
    """An iterable of the chunks of one input. An invalid cell raises `InputError`.

    Args:
        table: The input.
        indices: The index in `table` of each of the stream's columns.
        roles: The stream's roles by column name, updated in place for late and undecided columns.
        config: The reader's options.
        notices: The stream's notices, to which those that arise during iteration are appended.
    """

    def __init__(
        self, table: Table, indices: list[int], roles: dict[str, str], config: ReadConfig, notices: list[Notice]
    ) -> None:
        self._table, self._roles, self._config, self._notices = table, roles, config, notices
        self._indices = dict(zip(roles, indices, strict=False))  # `roles` may include late JSON keys
        self._time_formats: dict[str, tuple[bool, str | None]] = {}  # results of `_detect_time_format`, by column

    def __iter__(self) -> Iterator[Chunk]:
        numeric = {index for name, index in self._indices.items() if self._roles[name] == "numeric"}
        batch = chunk = None
        for batch in self._table.iterate_batches(numeric):
            self._assign_late_roles(batch)
            yield (chunk := self._build_chunk(batch))
        if batch and chunk:
            self._reject_totals_row(batch, chunk)

    def _assign_late_roles(self, batch: CellBatch) -> None:
        for index in range(len(self._indices), batch.cells.width):
            name = self._table.names[index]
            if self._indices.setdefault(name, index) != index:
                raise build_duplicate_name_error(self._table.source, name)
            self._roles.setdefault(name, self._config.kinds.get(name, UNDECIDED))
        for name, index in self._indices.items():
            if self._roles[name] == UNDECIDED:
                self._roles[name], notice = infer_late_role(name, batch.cells.to_series(index), self._table)
                if notice:
                    self._notices.append(notice)
                    logging.getLogger("driftline").info(notice.message, extra={"notice_kind": notice.kind})

    def _build_chunk(self, batch: CellBatch) -> Chunk:
        columns, features, by_role = batch.cells.get_columns(), [], {}
        for name, index in self._indices.items():
            if (role := self._roles[name]) == "ignored":
                continue
            cells = columns[index].alias(name)
            by_role[role] = cells = cells if batch.is_normalized or cells.dtype != pl.String else normalize_text(cells)
            if role in FEATURE_ROLES:
                features.append(cells if role == "nominal" else self._convert_numbers(cells, batch))
        weights = None if batch.weights is None else np.array(batch.weights)
        times = self._convert_times(by_role.get("time"), batch, is_required=True)
        label_times = self._convert_times(by_role.get("label time"), batch, is_required=False)
        return Chunk(pl.DataFrame(features), by_role.get("target"), by_role.get("id"), weights, times, label_times)

    def _convert_numbers(self, cells: pl.Series, batch: CellBatch) -> pl.Series:
        if cells.dtype == pl.Float64:
            return cells
        numbers, invalid_index = parse_numbers(cells, self._table.decimal)
        if invalid_index is None:
            return numbers.alias(cells.name)
        problem = describe_invalid_number(cells[invalid_index][:_MAX_DISPLAYED_CHARACTERS], self._table.decimal)
        if _TOTALS_LABEL.fullmatch(cells[invalid_index]):
            problem = _TOTALS_PROBLEM
        elif self._roles[cells.name] == "numeric" and cells.name not in self._config.kinds:
            problem += f" If the column contains categories, pass {format_option('nominal', [cells.name])}."
        raise self._table.source.build_error(problem, batch.lines[invalid_index], cells.name)

    def _convert_times(self, cells: pl.Series | None, batch: CellBatch, is_required: bool) -> FloatArray | None:
        if cells is None:
            return None
        cells = cells.set(cells.str.to_lowercase().is_in(list(MISSING_TOKENS)).fill_null(False), None)
        if is_required and cells.has_nulls():
            problem = f"the time is missing. Add a value, or omit {format_option('time')}."
            raise self._table.source.build_error(problem, batch.lines[cells.is_null().arg_true()[0]], cells.name)
        if cells.null_count() == len(cells):
            return np.full(len(cells), np.nan)
        if date_format := self._table.date_formats.get(self._indices[cells.name]):
            cells = dates.convert_to_iso(cells, date_format)
        if cells.name not in self._time_formats:
            self._time_formats[cells.name] = self._detect_time_format(cells)
        is_epoch, order = self._time_formats[cells.name]
        if is_epoch:
            return dates.to_epoch_seconds(self._convert_numbers(cells, batch)).to_numpy()
        seconds = dates.parse_dates(cells, order)
        if len(invalid_indices := (seconds.is_null() & cells.is_not_null()).arg_true()):
            problem = dates.describe_invalid_date(cells[invalid_indices[0]][:_MAX_DISPLAYED_CHARACTERS], order)
            raise self._table.source.build_error(problem, batch.lines[invalid_indices[0]], cells.name)
        return seconds.to_numpy()

    def _detect_time_format(self, cells: pl.Series) -> tuple[bool, str | None]:
        """Return whether the column of `cells` has epoch numbers, and the order of day and month in its dates."""
        index = self._indices[cells.name]
        sample = [] if index in self._table.date_formats else self._table.get_sample_values(index)
        values = sample or [cells.drop_nulls()[0]]
        is_epoch = is_number_like(values[0], self._table.decimal) and not all(map(dates.is_compact_date, values))
        return is_epoch, self._config.date_order or dates.find_date_order(values)

    def _reject_totals_row(self, batch: CellBatch, chunk: Chunk) -> None:
        """Raise `InputError` if the last row of `batch` has spreadsheet totals, which `chunk` has as unlabelled."""
        if chunk.labels is None or chunk.labels[-1] is not None:
            return
        for index, cell in enumerate(batch.cells.row(-1)):
            if isinstance(cell, str) and _TOTALS_LABEL.fullmatch(cell):
                previous_cells = self._table.get_sample_column(index)[:-1]
                if previous_cells and cell.strip() not in previous_cells:
                    raise self._table.source.build_error(_TOTALS_PROBLEM, batch.lines[-1], self._table.names[index])
