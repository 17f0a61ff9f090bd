"""MOA, called through its jar: CapyMOA's wrappers would change its defaults and add overhead."""

import hashlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks import BenchmarkError
from benchmarks.measure import ProcessResult, Score, run_process
from benchmarks.streams import Stream
from benchmarks.workspace import WORKSPACE_DIRECTORY, ensure_cached

CAPYMOA_VERSION = "0.15.1"
FOREST = "meta.AdaptiveRandomForest -s 10"
DRIVER = Path(__file__).with_name("MoaDriver.java")


def score_learner(
    learner: str,
    stream: Stream,
    pass_count: int = 3,
    *,
    warmup: int = 0,
    window: int = 1,
    label_mask: NDArray[np.bool_] | None = None,
) -> Score:
    """Run test-then-train on `stream` in memory, and return the best of `pass_count` passes.

    `learner` is a MOA command such as "trees.HoeffdingTree -g 50". The first `warmup` rows are learned and not scored.
    Later labels arrive at the end of their `window`, and only where the per-row `label_mask` is true.
    """
    # The serial collector has the cheapest write barrier, which suits a learner on one thread.
    command = [
        *_build_java_command(),
        "-XX:+UseSerialGC",
        "-XX:MaxRAMPercentage=50",
        DRIVER,
        _ensure_arff_file(stream),
        learner,
    ]
    with tempfile.NamedTemporaryFile() as mask_file:
        if label_mask is not None:
            np.asarray(label_mask, bool).reshape(len(stream)).tofile(mask_file.name)
        process = run_process(*command, pass_count, warmup, window, *([] if label_mask is None else [mask_file.name]))
    return Score(**json.loads(process.stdout.splitlines()[-1]))


def run_task(task: str) -> ProcessResult:
    """Run `task` on MOA's command line. MOA splits it at spaces, so its paths must be relative to the workspace."""
    return run_process(*_build_java_command(), "moa.DoTask", task, cwd=WORKSPACE_DIRECTORY)


def _build_java_command() -> list[object]:
    if not (shutil.which("java") and shutil.which("javac")):
        raise BenchmarkError("MOA requires JDK 25; `java` or `javac` is not on PATH.")

    def install_capymoa(directory: Path) -> None:
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--upgrade"]
        run_process(*pip, "--target", directory, f"capymoa=={CAPYMOA_VERSION}")

    return ["java", "-cp", ensure_cached(f"capymoa-{CAPYMOA_VERSION}", install_capymoa) / "capymoa" / "jar" / "moa.jar"]


def _ensure_arff_file(stream: Stream) -> Path:
    """Return an ARFF copy of `stream`, cached by content hash. Categories are written as codes to avoid quoting."""
    codes = stream.to_codes()
    header = "@relation stream\n"
    for name, count in zip(codes.columns, stream.count_categories(), strict=True):
        attribute_type = "{" + ",".join(map(str, range(count))) + "}" if count else "numeric"
        header += f"@attribute {name} {attribute_type}\n"

    def write_arff(path: Path) -> None:
        with path.open("wb") as file:
            file.write(f"{header}@data\n".encode())
            codes.write_csv(file, include_header=False, null_value="?", float_scientific=False)

    digest = hashlib.sha256(header.encode() + codes.hash_rows().to_numpy().tobytes()).hexdigest()
    return ensure_cached(f"stream-{digest[:12]}.arff", write_arff)
