"""Lookup of the reference files, and in-memory streams for repeated passes."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from driftline.data.chunk import Chunk
from driftline.errors import InputError

RANDOM_TREE_FILE = "random_tree_100k.arff.gz"
KDD_FILES = ("kddcup.data_10_percent.gz", "corrected.gz")


def find_reference_files(data_path: Path | None, file_names: Sequence[str]) -> list[Path]:
    """Return the paths of `file_names` in `data_path`, which is a directory or one reference file in it.

    The result is empty if `data_path` is None.
    """
    if data_path is None:
        return []
    requirement = f"--data must be the directory that contains {' and '.join(file_names)}"
    if not data_path.exists():
        raise InputError(f"{requirement}; got {data_path}, which does not exist.")
    if data_path.is_file() and data_path.name not in (RANDOM_TREE_FILE, *KDD_FILES):
        raise InputError(f"{requirement}; got {data_path}, which is not a reference file.")
    directory = data_path if data_path.is_dir() else data_path.parent
    if missing := [name for name in file_names if not (directory / name).is_file()]:
        problem = f"--data directory {directory} does not contain {' or '.join(missing)}."
        raise InputError(f"{problem} Omit --data to use generated rows.")
    return [directory / name for name in file_names]


def load_stream(stream: Iterable[Chunk], scale: float = 1.0) -> Chunk:
    """Return the first `scale` (a fraction) of the rows of `stream` as one chunk."""
    chunks = list(stream)
    features = pl.concat([chunk.features for chunk in chunks], how="vertical_relaxed", rechunk=True)
    labels = pl.concat([chunk.labels for chunk in chunks if chunk.labels is not None], rechunk=True)
    return Chunk(features, labels).take(0, round(scale * len(features)))


def iterate_chunks(rows: Chunk, chunk_size: int = 20_000) -> Iterator[Chunk]:
    """Yield `rows` in chunks of `chunk_size` rows."""
    return (rows.take(start, start + chunk_size) for start in range(0, len(rows), chunk_size))


def shuffle_rows(rows: Chunk) -> Chunk:
    """Return the features and labels of `rows` in a seeded random order."""
    assert rows.labels is not None
    order = pl.int_range(len(rows), eager=True).shuffle(seed=0)
    return Chunk(rows.features[order], rows.labels[order])
