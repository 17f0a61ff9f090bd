"""How far a run has read each input. An input is identified by its rows, whatever its name or compression."""

import itertools
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import polars as pl

from driftline.data.chunk import Chunk
from driftline.errors import logger
from driftline.io.stream import Stream
from driftline.state import Count

_MAX_INPUTS = 1000


class InputPrefix(msgspec.Struct):
    """The leading rows of one input. The names in quotes are part of the checkpoint format.

    Attributes:
        row_count: The number of rows.
        first_checksums: A checksum of each column of the first row.
        checksums: A checksum of each column of all the rows.
    """

    row_count: Count = msgspec.field(default=0, name="rows")
    first_checksums: dict[str, int] = msgspec.field(default_factory=dict, name="first")
    checksums: dict[str, int] = msgspec.field(default_factory=dict, name="sums")

    def add_chunk(self, chunk: Chunk) -> None:
        """Extend the prefix by the rows of `chunk`."""
        if not self.row_count:
            self.first_checksums = _update_checksums(chunk.take(0, 1), {})
        self.row_count, self.checksums = self.row_count + len(chunk), _update_checksums(chunk, self.checksums)


def _update_checksums(chunk: Chunk, previous: dict[str, int]) -> dict[str, int]:
    times, checksums = None if chunk.times is None else pl.Series(chunk.times), dict(previous)
    for name, column in {**chunk.features.to_dict(), " label": chunk.labels, " id": chunk.ids, " time": times}.items():
        if column is None:
            continue
        if column.dtype == pl.Float64:
            data: Any = np.ascontiguousarray(column.fill_null(np.nan).to_numpy(), "<f8")
        else:
            data = f"{column.cast(pl.String).fill_null('').str.join(chr(0)).item()}\0".encode()
        checksums[name] = zlib.crc32(data, checksums.get(name, 0))
    return checksums


def _skip_prefix(prefix: InputPrefix, chunks: Iterator[Chunk]) -> Iterator[Chunk] | None:
    """Return the rows of `chunks` after `prefix`, or None if they do not start with it."""
    actual = InputPrefix()
    for chunk in filter(len, chunks):  # an empty chunk would change the checksum of a text column
        remaining_count = prefix.row_count - actual.row_count
        actual.add_chunk(chunk.take(0, remaining_count))
        if actual.row_count == prefix.row_count:
            return itertools.chain([chunk.take(remaining_count, len(chunk))], chunks) if actual == prefix else None
    return None


class InputPosition:
    """The prefixes that this run has read, after the `stored_prefixes` of the runs that it continues."""

    def __init__(self, stored_prefixes: list[InputPrefix]) -> None:
        self._stored = list(stored_prefixes)
        self._current: list[InputPrefix] = []

    @property
    def prefixes(self) -> list[InputPrefix]:
        """The latest non-empty prefixes, for a checkpoint."""
        return [prefix for prefix in self._stored + self._current if prefix.row_count][-_MAX_INPUTS:]

    def open_input(self, stream: Stream, index: int) -> tuple[InputPrefix, Iterator[Chunk]]:
        """Return the prefix already read of input `index` of `stream`, for the caller to extend, and the other rows."""
        prefix, chunks, path = InputPrefix(), stream.iterate_chunks(index), stream.paths[index]
        if self._stored and stream.can_reread(index):
            first_rows = (chunk.take(0, 1) for chunk in stream.iterate_chunks(index) if len(chunk))
            first_checksums = next((_update_checksums(row, {}) for row in first_rows), None)
            candidates = (stored for stored in self._stored if stored.first_checksums == first_checksums)
            for candidate in sorted(candidates, key=lambda stored: -stored.row_count):
                if (remainder := _skip_prefix(candidate, stream.iterate_chunks(index))) is not None:
                    self._stored.remove(candidate)
                    prefix, chunks = candidate, remainder
                    break
        if prefix.row_count:
            logger.info("%s: the checkpoint has its first %s rows, so they are skipped.", path, f"{prefix.row_count:,}")
        elif self._stored:
            logger.info("%s: taken as the stream's next rows.", path)
        self._current.append(prefix)
        return prefix, chunks
