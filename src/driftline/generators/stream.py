"""The stream type that every generator returns, and concept drift from one such stream to another."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
import polars as pl
from msgspec import Meta

from driftline.arrays import BoolArray, FloatArray, IntArray
from driftline.config import describe_setting
from driftline.data.chunk import Chunk
from driftline.errors import SettingError
from driftline.generators.parameters import GeneratorSeed, NonNegativeInt, validate_arguments, validate_dependent_range

LABEL_COLUMN = "class"
CONCEPT_KEY, ROW_KEY, NOISE_KEY, MIXING_KEY = range(4)  # spawn keys of independent random streams

type _PositiveInt = Annotated[int, Meta(ge=1)]


def create_random(seed: int, *spawn_key: int) -> np.random.Generator:
    """Return the random generator of `seed` and `spawn_key`, which is independent of those of other keys."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_key))


@dataclass(eq=False)
class SyntheticStream:
    """A prefix of an infinite stream. Every iteration yields the same chunks.

    Attributes:
        rows: The number of rows.
        iterate_blocks: Returns an infinite iterator of frames, with the labels in `LABEL_COLUMN`.
        find_change_points: Returns the change points before the given row.
        progress: The fraction of `rows` that the current iteration has yielded.

    >>> from driftline.generators import sea
    >>> frame, labels = sea(rows=500).collect()
    >>> frame.shape, len(labels)
    ((500, 3), 500)
    """

    rows: int
    iterate_blocks: Callable[[], Iterator[pl.DataFrame]] = field(repr=False)
    find_change_points: Callable[[int], list[int]] = field(default=lambda stop: [], repr=False)
    progress: float = field(default=0.0, init=False, repr=False)

    @property
    def change_points(self) -> list[int]:
        """The index of the first row of each new concept, or of the midpoint of a gradual change."""
        return self.find_change_points(self.rows)

    def __iter__(self) -> Iterator[Chunk]:
        blocks, row_count = self.iterate_blocks(), 0
        while row_count < self.rows:
            block = next(blocks).head(self.rows - row_count)
            row_count += block.height
            self.progress = row_count / self.rows
            yield Chunk(block.drop(LABEL_COLUMN), block[LABEL_COLUMN])

    def collect(self) -> tuple[pl.DataFrame, pl.Series]:
        """Return all features and labels in memory."""
        table = pl.concat((chunk.features.with_columns(chunk.labels) for chunk in self), rechunk=True)
        return table.drop(LABEL_COLUMN), table[LABEL_COLUMN]


@validate_arguments
def join(
    first: SyntheticStream,
    second: SyntheticStream,
    at: Annotated[_PositiveInt | None, describe_setting("The first change; by default `every` or midway.")] = None,
    width: Annotated[NonNegativeInt, describe_setting("The length of a change, from 12% to 88% on a sigmoid.")] = 0,
    every: Annotated[_PositiveInt | None, describe_setting("The number of rows between recurring changes.")] = None,
    rows: Annotated[Annotated[int, Meta(ge=2)] | None, describe_setting("The length; by default the longer's.")] = None,
    seed: GeneratorSeed = 0,
) -> SyntheticStream:
    """Return a stream whose row i is that of `first` before row `at`, and that of `second` from there on.

    Both must have the same columns and classes, as two concepts of one generator do.
    One that is shorter than `rows` is extended.
    """
    _validate_schemas(first, second)
    row_count, period = rows or max(first.rows, second.rows), every or 0
    start = at or period or row_count // 2
    validate_dependent_range("every", every, 1, row_count, rows=row_count)
    validate_dependent_range("at", start, 1, row_count - 1, rows=row_count)
    if period:
        validate_dependent_range("width", width, 0, period, every=period)

    def compute_second_probability(indices: IntArray) -> FloatArray | BoolArray:
        offsets = indices - start + 0.5
        if period:  # relative to the nearest change point, and negated if that one returns to `first`
            nearest = np.maximum(np.rint(offsets / period), 0)
            offsets = (offsets - nearest * period) * (1 - 2 * (nearest % 2))
        return 0.5 + 0.5 * np.tanh(2 * offsets / width) if width else offsets > 0

    def iterate_blocks() -> Iterator[pl.DataFrame]:
        random, second_blocks, offset = create_random(seed, MIXING_KEY, start), second.iterate_blocks(), 0
        buffered = next(second_blocks)
        for block in first.iterate_blocks():
            size = block.height
            while buffered.height < size:
                buffered = pl.concat([buffered, next(second_blocks)])
            is_second = random.random(size) < compute_second_probability(np.arange(offset, offset + size))
            yield pl.concat([block, buffered.head(size)])[np.arange(size) + size * is_second]
            buffered, offset = buffered.slice(size), offset + size

    def find_change_points(stop: int) -> list[int]:
        change_points = set(range(start, stop, period or stop))
        for stream, is_second in ((first, False), (second, True)):
            nested = np.array(stream.find_change_points(stop), int)
            change_points.update(nested[(compute_second_probability(nested) > 0.5) == is_second].tolist())
        return sorted(change_points)

    return SyntheticStream(row_count, iterate_blocks, find_change_points)


def _validate_schemas(first: SyntheticStream, second: SyntheticStream) -> None:
    schemas = []
    for name, stream in (("first", first), ("second", second)):
        if not isinstance(stream, SyntheticStream):
            raise SettingError(f"{name} must be a SyntheticStream, such as sea(); got a {type(stream).__name__}.")
        schemas.append([f"{column} ({dtype})" for column, dtype in next(stream.iterate_blocks()).schema.items()])
    for first_column, second_column in itertools.zip_longest(*schemas, fillvalue="no column"):
        if first_column != second_column:
            difference = f"the first has {first_column} where the second has {second_column}"
            raise SettingError(f"Joined streams must have the same columns and classes; {difference}.")
