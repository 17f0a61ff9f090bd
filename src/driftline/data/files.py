"""Output files: path validation, atomic replacement, and escaping of spreadsheet formulas."""

import contextlib
import glob
import os
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

lazy import polars as pl

from driftline.errors import SettingError

type FilePath = str | os.PathLike[str]

_TEMPORARY_NAME = ".{name}.{tag}.part"

# A spreadsheet evaluates cells with these prefixes as formulas. Numbers such as -1 are exempt.
_FORMULA_PATTERN, _NUMBER_PATTERN = r"^[=+\-@\t\r]", r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def validate_output_path(path: FilePath, others: Iterable[FilePath | None] = ()) -> Path:
    """Return `path` resolved. Raise `SettingError` if it cannot be a file, or is the same file as one of `others`."""
    target = Path(path).resolve()
    for other in (Path(other) for other in others if other and str(other) != "-"):
        if target == other.resolve() or (target.exists() and other.exists() and target.samefile(other)):
            raise SettingError(f"The output path {path} is named twice: it is also an input or another output.")
    if target.is_dir() or not target.parent.is_dir():
        reason = "it is a directory" if target.is_dir() else "its directory does not exist"
        raise SettingError(f"Cannot write {path}: {reason}.")
    return target


def validate_output_paths(paths: Sequence[FilePath | None], inputs: Sequence[FilePath | None]) -> None:
    """Validate each of the output `paths` against `inputs` and the others. None and "-" are skipped."""
    for index, path in enumerate(paths):
        if path and str(path) != "-":
            validate_output_path(path, [*inputs, *paths[:index]])


@contextlib.contextmanager
def open_atomic(path: FilePath, others: Iterable[FilePath | None] = ()) -> Iterator[IO[bytes]]:
    """Yield a binary file that atomically and durably replaces `path` if the block succeeds.

    "-" is standard output. `path` must not be the same file as any of `others`.
    """
    if str(path) == "-":
        yield sys.stdout.buffer
        return
    target = validate_output_path(path, others)
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
        with open(path, "wb") as file:
            yield file
        return
    temporary_path = target.with_name(_TEMPORARY_NAME.format(name=target.name[:100], tag=uuid.uuid4().hex[:8]))
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                temporary_path.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
    if os.name == "posix":  # the rename itself is durable only once the directory is synced
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_temporary_files(path: Path) -> None:
    """Delete the temporary files of an interrupted `open_atomic(path)`. The caller must exclude other writers."""
    target = path.resolve()
    for temporary_path in target.parent.glob(_TEMPORARY_NAME.format(name=glob.escape(target.name[:100]), tag="*")):
        temporary_path.unlink()


def escape_formulas(column: pl.Series) -> pl.Series:
    """Return the text `column` with an apostrophe before each value that a spreadsheet would evaluate."""
    is_formula = column.str.contains(_FORMULA_PATTERN) & ~column.str.contains(_NUMBER_PATTERN)
    if not is_formula.any():
        return column
    return ("'" + column).zip_with(is_formula.fill_null(False), column).alias(column.name)
