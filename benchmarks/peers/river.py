"""River, in a separate virtual environment."""

import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.measure import Score, run_process
from benchmarks.streams import Stream
from benchmarks.workspace import ensure_cached

VERSION = "0.28.0"


@dataclass(frozen=True)
class RiverScore(Score):
    """A score with a `note` of the implementation used, Rust or Python, and of any omitted rows or columns."""

    note: str


def score_model(model: str, stream: Stream, pass_count: int = 3, **parameters: object) -> RiverScore:
    """Run test-then-train on `stream` as dicts, and return the best of `pass_count` passes.

    `model` is a class under `river`, such as "tree.HoeffdingTreeClassifier", and `parameters` are its arguments.
    """
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, codes=stream.to_codes().to_numpy(), category_counts=stream.count_categories())
        return RiverScore(**run_driver("river_driver.py", file.name, model, json.dumps(parameters), pass_count))


def run_driver(file_name: str, *arguments: object):
    """Run the script `file_name` of this directory with `arguments` in River's environment, and parse its JSON."""
    python = ensure_cached(f"river-{VERSION}", _install_river) / "bin" / "python"
    # -I excludes this directory from sys.path, where this module would shadow the `river` package.
    return json.loads(run_process(python, "-I", Path(__file__).with_name(file_name), *arguments).stdout)


def _install_river(directory: Path) -> None:
    run_process(sys.executable, "-m", "venv", "--clear", directory)
    run_process(directory / "bin" / "python", "-m", "pip", "install", f"river=={VERSION}")
