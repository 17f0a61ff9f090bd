"""The reference streams, loaded into memory."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

import driftline as dl
from benchmarks import BenchmarkError

FILES = {
    "random-tree": "random_tree_100k.arff.gz",
    "electricity": "elecNormNew.arff.gz",
    "weather": "noaa_weather.csv.gz",
    "kdd": "kddcup.data_10_percent.gz",
    "covertype": "covtype.csv.gz",
}


@dataclass(frozen=True)
class Stream:
    """The `features` and `labels` of a stream, with nominal values dictionary-encoded (`pl.Enum`) as in MOA."""

    features: pl.DataFrame
    labels: pl.Series

    @classmethod
    def from_frame(cls, features: pl.DataFrame, labels: pl.Series) -> Stream:
        """Return a stream of `features` and `labels`, encoding their non-numeric columns."""
        columns = [column if column.dtype.is_numeric() else _to_enum(column) for column in features]
        return cls(pl.DataFrame(columns).rechunk(), _to_enum(labels).rechunk())

    def __len__(self) -> int:
        return len(self.labels)

    def to_text(self) -> tuple[pl.DataFrame, pl.Series]:
        """Return the features and labels with nominal values as strings."""
        return self.features.cast({pl.Enum: pl.String}), self.labels.cast(pl.String)

    def to_codes(self) -> pl.DataFrame:
        """Return one numeric frame with the labels last and the columns named by index."""
        columns = [*self.features, self.labels]
        return pl.DataFrame({f"c{index}": column.to_physical() for index, column in enumerate(columns)})

    def count_categories(self) -> list[int]:
        """Return the category count of each column of `to_codes`, which is 0 for a numeric one."""
        dtypes = [*self.features.dtypes, self.labels.dtype]
        return [len(dtype.categories) if isinstance(dtype, pl.Enum) else 0 for dtype in dtypes]


def load_stream(data_directory: Path, *file_names: str) -> Stream:
    """Return the files `file_names` of `data_directory`, concatenated in order."""
    if missing := [name for name in file_names if not (data_directory / name).is_file()]:
        raise BenchmarkError(f"--data directory {data_directory} does not contain {', '.join(missing)}.")
    paths = [data_directory / name for name in file_names]
    chunks = list(dl.read(paths if len(paths) > 1 else paths[0]))
    features = pl.concat([chunk.features for chunk in chunks], how="vertical_relaxed")
    return Stream.from_frame(features, pl.concat([chunk.labels for chunk in chunks]))


def _to_enum(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Enum):
        return column
    text = column.cast(pl.String)
    return text.cast(pl.Enum(text.drop_nulls().unique(maintain_order=True)))
