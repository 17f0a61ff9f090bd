"""Consecutive rows as a source yields them: typed columns, not yet encoded."""

from dataclasses import dataclass

import polars as pl

from driftline.arrays import FloatArray


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a stream. Each field that is not None has one entry per row."""

    features: pl.DataFrame  # numeric columns are Float64; nominal ones String or Enum; null is missing
    labels: pl.Series | None = None  # null is an unlabelled row
    ids: pl.Series | None = None
    weights: FloatArray | None = None
    times: FloatArray | None = None  # seconds since 1970
    label_times: FloatArray | None = None  # when each label arrives; NaN is never

    def __len__(self) -> int:
        return self.features.height

    def take(self, start: int, stop: int) -> Chunk:
        """Return the rows from the index `start` up to `stop`, without copying."""
        return Chunk(**{name: field[start:stop] for name, field in vars(self).items() if field is not None})
