"""Test-then-train for one River model. Runs in River's environment, and prints one JSON line."""

import inspect
import json
import pkgutil
import sys
import time
from collections.abc import Iterator

import numpy as np

PYTHON_PATH_ROWS = 2_000  # River's Python path would take minutes on a whole stream
BLOCK_ROWS = 2_000  # a whole stream as dicts would take gigabytes

type Block = list[tuple[dict[str, float], int]]


def iterate_blocks(codes: np.ndarray, columns: dict[str, int]) -> Iterator[Block]:
    """Yield the rows of `codes` as (features, label) pairs; `columns` maps feature names to indices."""
    for start in range(0, len(codes), BLOCK_ROWS):
        rows = codes[start : start + BLOCK_ROWS].tolist()
        yield [({name: row[index] for name, index in columns.items()}, int(row[-1])) for row in rows]


def time_prequential_run(model, stream: Iterator[Block]) -> tuple[float, int]:
    """Return the CPU seconds of `model` on `stream`, without building the dicts, and its correct prediction count."""
    seconds, correct_count = 0.0, 0
    for block in stream:
        start = time.thread_time()
        for features, label in block:
            correct_count += model.predict_one(features) == label
            model.learn_one(features, label)
        seconds += time.thread_time() - start
    return seconds, correct_count


def is_rust_backed(model) -> bool:
    """Return whether the trained `model` uses River's Rust implementation."""
    # River has no public API for this.
    trees = getattr(model, "models", [model])
    return any(getattr(tree, "_native_model", None) is not None for tree in trees)


def main(path: str, model_name: str, parameters_json: str, pass_count: str) -> None:
    """Print the best score of `pass_count` passes of `model_name` with `parameters_json` on the arrays in `path`."""
    arrays, parameters = np.load(path), json.loads(parameters_json)
    codes, category_counts = arrays["codes"], arrays["category_counts"][:-1]
    model_class = pkgutil.resolve_name(f"river.{model_name}")
    columns = {f"c{index}": index for index in range(len(category_counts))}
    nominal = [name for name, index in columns.items() if category_counts[index]]
    omissions = []
    if "nominal_attributes" in inspect.signature(model_class).parameters:
        parameters["nominal_attributes"] = nominal or None
    elif nominal:
        columns = {name: index for name, index in columns.items() if name not in nominal}
        omissions.append("numeric columns only")

    probe = model_class(**parameters)
    time_prequential_run(probe, iterate_blocks(codes[:100], columns))
    implementation = "Rust" if is_rust_backed(probe) else "Python"
    if implementation == "Python" and len(codes) > PYTHON_PATH_ROWS:
        codes = codes[:PYTHON_PATH_ROWS]
        omissions.append(f"first {len(codes):,} rows")

    runs = [
        time_prequential_run(model_class(**parameters), iterate_blocks(codes, columns)) for _ in range(int(pass_count))
    ]
    seconds, correct_count = min(runs)
    score = {"accuracy": 100 * correct_count / len(codes), "rows_per_second": len(codes) / seconds}
    print(json.dumps({**score, "note": ", ".join([implementation, *omissions])}))


if __name__ == "__main__":
    main(*sys.argv[1:])
