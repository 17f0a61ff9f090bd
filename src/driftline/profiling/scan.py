"""The single pass that profiles a stream."""

import collections
import os
from collections.abc import Callable, Iterator, Sequence

import polars as pl

from driftline.data.columns import Table, get_named_columns
from driftline.data.files import FilePath
from driftline.errors import InputError
from driftline.io import Stream, read
from driftline.io.table import get_batch_size
from driftline.profiling.column import ColumnScanner, measure_movement
from driftline.profiling.result import Profile
from driftline.summaries.sampling import Reservoir
from driftline.summaries.series import to_series

type ProfileSource = FilePath | Sequence[FilePath] | Stream | Table

_MAX_SAMPLED_ROWS, _MAX_SAMPLED_CELLS = 30_000, 4_000_000  # of the sample from which movement is measured


def profile(
    source: ProfileSource, *, sample: int = 0, seed: int = 0, progress: Callable[[int], None] | None = None
) -> Profile:
    """Return the statistics of every column of `source`, including its labels, ids and dates.

    Args:
        source: A path, a list of paths, a stream from `read`, or a data frame.
        sample: The number of rows to draw uniformly, for `Profile.sample`.
        seed: The seed of that sample, and of the one from which movement is measured.
        progress: Called after each batch with the number of rows read.
    """
    scanners: dict[str, ColumnScanner] = collections.defaultdict(ColumnScanner)
    output_sampler, movement_sampler, row_count = Reservoir(sample, seed=seed) if sample else None, None, 0
    for frame in _iterate_frames(source):
        for column in frame:
            scanners[column.name].add_values(column)
        # Sampled columns are named by their index, so that none collides with "row".
        keys = {name: str(index) for index, name in enumerate(scanners)}
        numbered = pl.DataFrame({keys[column.name]: column for column in frame})
        numbered.insert_column(0, pl.int_range(row_count + 1, row_count + frame.height + 1, eager=True).alias("row"))
        if movement_sampler is None:
            movement_sampler = Reservoir(max(1000, min(_MAX_SAMPLED_ROWS, _MAX_SAMPLED_CELLS // frame.width)), seed)
        for sampler in filter(None, (movement_sampler, output_sampler)):
            sampler.update(numbered)
        row_count += frame.height
        if progress:
            progress(row_count)
    if movement_sampler is None or not row_count:
        raise InputError("source must have at least one row to profile; got 0 rows.")
    sampled = movement_sampler.sample
    columns = {
        name: scanner.build_profile(row_count, measure_movement(sampled["row"].to_numpy(), sampled[keys[name]]))
        for name, scanner in scanners.items()
    }
    output = pl.DataFrame({name: output_sampler.sample[key] for name, key in keys.items()}) if output_sampler else None
    return Profile(row_count, columns, output)


def _iterate_frames(source: ProfileSource) -> Iterator[pl.DataFrame]:
    if isinstance(source, str | os.PathLike | list | tuple):
        source = read(source, labelled=False)
    if isinstance(source, Stream):
        yield from (chunk.features for chunk in source.include_all_columns() if len(chunk))
    elif columns := get_named_columns(source):
        frame = pl.DataFrame({str(name): _normalize_column(to_series(column)) for name, column in columns.items()})
        yield from frame.iter_slices(get_batch_size(frame.width))
    else:
        raise InputError(f"source must be paths, a stream from read, or a data frame; got a {type(source).__name__}.")


def _normalize_column(column: pl.Series) -> pl.Series:
    """Return `column` as strings, or as floats with null for each value that is not finite."""
    if not column.dtype.is_numeric():
        return column.cast(pl.String)
    numbers = column.cast(pl.Float64)
    return numbers.set(~numbers.is_finite().fill_null(True), None)
