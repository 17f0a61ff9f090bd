"""Parquet, streamed by Polars."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from driftline.errors import format_option
from driftline.io.dates import is_date_like
from driftline.io.read_config import ReadConfig
from driftline.io.source import Source
from driftline.io.table import SAMPLE_ROW_COUNT, CellBatch, Table, fold_name, get_batch_size


@dataclass(kw_only=True)
class ParquetTable(Table):
    """A Parquet file of `row_count` rows, scanned lazily by `frame`."""

    frame: pl.LazyFrame
    row_count: int

    def iterate_batches(self, numeric: Collection[int]) -> Iterator[CellBatch]:
        """Yield all rows. Columns of finite numbers whose index is in `numeric` are Float64."""
        rows_read = 0
        with _translate_errors(self.source):
            for frame in self.frame.collect_batches(chunk_size=get_batch_size(len(self.names))):
                cells = pl.DataFrame([_convert_column(column, index in numeric) for index, column in enumerate(frame)])
                rows_read += frame.height
                self.source.byte_offset = self.source.size * rows_read // max(1, self.row_count)
                if frame.height:
                    yield CellBatch(cells, range(rows_read - frame.height + 1, rows_read + 1))


def open_table(source: Source, config: ReadConfig, first_table: Table | None) -> Table:
    """Open `source` as Parquet. `config` must ignore its list and binary columns; `first_table` is not used."""
    source.location_unit = "row"
    with _translate_errors(source):
        frame = pl.scan_parquet(source.ensure_plain_file(), glob=False, hive_partitioning=False)
        source.validate_column_count(len(frame.collect_schema()))
        row_count = frame.select(pl.len()).collect().item()
        while structs := [name for name, dtype in frame.collect_schema().items() if dtype == pl.Struct]:
            frame = frame.unnest(structs, separator=".")
        for name, dtype in frame.collect_schema().items():
            if dtype.is_nested() or dtype == pl.Binary:
                if fold_name(name) not in map(fold_name, config.ignore):
                    problem = f"the type {dtype} is not supported. Pass {format_option('ignore', [name])}."
                    raise source.build_error(problem, column=name)
                frame = frame.with_columns(pl.lit(None, pl.String).alias(name))
        frame = frame.with_columns(pl.selectors.duration().dt.total_microseconds() / 1e6)
        head = frame.head(SAMPLE_ROW_COUNT).collect()
        sample = [[(cell or "").strip() for cell in row] for row in head.cast(pl.String).rows()]
    kinds = {index: _infer_kind(column) for index, column in enumerate(head)}
    return ParquetTable(source, head.columns, sample=sample, declared_kinds=kinds, frame=frame, row_count=row_count)


def _infer_kind(column: pl.Series) -> str:
    if column.dtype.is_numeric():
        return "numeric"
    if column.dtype == pl.String:
        values = column.drop_nulls()
        return "date" if 2 * sum(bool(is_date_like(value)) for value in values) > len(values) else "text"
    return "date" if column.dtype.is_temporal() else "nominal"


def _convert_column(column: pl.Series, is_numeric: bool) -> pl.Series:
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if is_numeric and column.dtype.is_numeric() and not (numbers := column.cast(pl.Float64)).is_infinite().any():
        return numbers
    return column.cast(pl.String)  # an infinity is then reported as an invalid cell


@contextmanager
def _translate_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise source.build_error(f"the input cannot be read as Parquet ({cause}). Copy or export it again.") from None
