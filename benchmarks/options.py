"""The command-line options that every suite receives."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    """The reference `data_directory`, the selected `models` and `streams`, and the `pass_count` of each timing."""

    data_directory: Path
    models: list[str]
    streams: list[str]
    pass_count: int
