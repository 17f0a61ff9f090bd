"""Load mutated checkpoints of formats 1 and 2, most with valid checksums. Each must be rejected, or load and run.

Usage: NUMBA_BOUNDSCHECK=1 PYTHONPATH=tests python tests/fuzz/fuzz_checkpoint.py SECONDS [FIRST_SEED]
"""

import copy
import functools
import itertools
import json
import logging
import math
import random
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from fixtures import continuation
from support.checkpoints import read_document, read_entry, replace_entries
from support.models import MODEL_NAMES, build_test_model
from support.streams import generate_mixed_stream

from driftline import Monitor
from driftline.backtest.replay import Replay
from driftline.checkpoint import dump_checkpoint, parse_checkpoint
from driftline.data.chunk import Chunk
from driftline.errors import DriftlineError

FRAME, LABELS = generate_mixed_stream(1500, flip_row=500)
SAVED_ROW_COUNT = 1100
BOUNDARY_INTEGERS = [-2, -1, 0, 1, 2, 3, 4, 5, 8, 200, 4096, 2**31 - 1]
BOUNDARY_VALUES_BY_DTYPE = {"<f8": [np.nan, np.inf, -np.inf, 1e200, 0.5], "<i8": [2**62, -(2**63)]}


class Sample(NamedTuple):
    """A valid checkpoint in `file_format`: the fixture `name` of `group`, or a model's new "monitor" or "replay"."""

    group: str
    name: str
    file_format: int


GENERATED_SAMPLES = [Sample(group, name, 2) for group in ("monitor", "replay") for name in MODEL_NAMES]
FORMAT_1_SAMPLES = [
    Sample(group, name, 1)
    for group in ("models", "monitors", "runs", "summaries")
    for name in continuation.list_fixtures(group)
]
MIGRATED_SAMPLES = [sample._replace(file_format=2) for sample in FORMAT_1_SAMPLES]


@functools.cache
def build_checkpoint(sample: Sample) -> bytes:
    """Return the file that `sample` describes."""
    if sample in FORMAT_1_SAMPLES:
        with tempfile.TemporaryDirectory() as directory:
            path = continuation.copy_fixture(sample.group, sample.name, Path(directory))
            return (next(path.glob("*.dl")) if path.is_dir() else path).read_bytes()
    if sample in MIGRATED_SAMPLES:
        return dump_checkpoint(parse_checkpoint(build_checkpoint(sample._replace(file_format=1))).content)
    model = build_test_model(sample.name)
    if "grace" in model.settings:
        model = build_test_model(sample.name, grace=30, tie=0.3)
    driver = (
        Monitor(model, budget=0.2, window=250) if sample.group == "monitor" else Replay(model, delay=40, window=250)
    )
    for start in range(0, SAVED_ROW_COUNT, 100):
        feed_rows(driver, start, start + 100)
    return dump_checkpoint(driver)


def feed_rows(driver: Monitor | Replay, start: int, stop: int) -> None:
    """Give `driver` the rows from `start` to `stop`. A monitor gets each label 20 rows late."""
    if isinstance(driver, Replay):
        driver.feed_chunk(Chunk(FRAME[start:stop], pl.Series(list(LABELS[start:stop]))))
        return
    driver.predict(FRAME[start:stop], range(start, stop))
    driver.label(range(start - 20, stop - 20), LABELS.take(range(start - 20, stop - 20)))
    driver.requests()


def run_checkpoint(data: bytes, sample: Sample) -> None:
    """Load `data`, which is `sample` or a mutant of it, and continue its stream."""
    content, name = parse_checkpoint(data).content, sample.name
    start, stop = continuation.STORED_ROW_COUNT, continuation.TOTAL_ROW_COUNT
    labels = continuation.LABELS
    match sample.group:
        case "summaries":
            continuation.continue_summary(content, name)
            return
        case "models":
            content.test_then_train(continuation.get_model_input(name, start, stop), labels[start:stop])
            return
        case "monitors":
            driver = continuation.MonitorDriver(content, name)
            driver.predict_rows(range(start, stop))
            driver.send_labels(range(start - 100, stop), labels[start - 100 : stop])
            content.requests()
        case "runs":
            times = np.array(continuation.TIMES[start:stop], np.float64)
            timing = {"times": times, "label_times": times + 300} if name == "label-times" else {}
            content.feed_chunk(Chunk(pl.DataFrame(continuation.ROWS[start:stop]), labels[start:stop], **timing))
        case _:
            feed_rows(content, SAVED_ROW_COUNT, len(LABELS))
    content.result().to_dict()


def iterate_locations(node: dict | list) -> Iterator[tuple[dict | list, Any]]:
    """Yield the container and key of each value in the JSON `node`. Of a list, only the first three items count."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node[:3]):
        yield node, key
        if isinstance(value, dict | list):
            yield from iterate_locations(value)


def generate_mutant(data: bytes, rng: random.Random) -> bytes:
    """Return the checkpoint `data` with one mutation from `rng`: of raw bytes, an array element or a JSON value."""
    if rng.random() < 0.1:
        offset = rng.randrange(len(data))
        return data[:offset] + rng.randbytes(rng.randrange(3)) + data[offset + rng.choice([1, 1, 50, len(data)]) :]
    document, array_bytes = read_document(data), bytearray(read_entry(data, "arrays.bin"))
    locations = list(iterate_locations(document))
    references = [node for node, key in locations if key == "at" and "dtype" in node and math.prod(node["shape"])]
    if references and rng.random() < 0.6:
        reference = rng.choice(references)
        values = np.frombuffer(array_bytes, reference["dtype"], math.prod(reference["shape"]), reference["at"])
        replacement = rng.choice(BOUNDARY_INTEGERS + BOUNDARY_VALUES_BY_DTYPE.get(reference["dtype"], []))
        values[rng.randrange(len(values))] = np.array(replacement).astype(values.dtype)
    else:
        (node, key), (source, source_key) = rng.choices(locations, k=2)
        node[key] = rng.choice([*BOUNDARY_INTEGERS, None, "x", [], {}, 1.5, copy.deepcopy(source[source_key])])
    return replace_entries(data, {"state.json": json.dumps(document), "arrays.bin": bytes(array_bytes)})


def run_fuzzer(seeds: Iterable[int]) -> Counter[tuple[int, str]]:
    """Run a mutant for each of `seeds`, print each failure, and return the count of each format and outcome."""
    outcomes: Counter[tuple[int, str]] = Counter()
    for seed in seeds:
        rng = random.Random(seed)
        sample = rng.choice(rng.choices([GENERATED_SAMPLES, FORMAT_1_SAMPLES, MIGRATED_SAMPLES], [2, 2, 1])[0])
        mutant = generate_mutant(build_checkpoint(sample), rng)
        try:
            with warnings.catch_warnings(action="ignore"):
                run_checkpoint(mutant, sample)
            outcomes[sample.file_format, "ran"] += 1
        except DriftlineError:
            outcomes[sample.file_format, "rejected"] += 1
        except Exception:
            outcomes[sample.file_format, "failed"] += 1
            print(f"Seed {seed}, {sample}:", traceback.format_exc(-3), flush=True)
    return outcomes


if __name__ == "__main__":
    logging.disable()
    deadline, all_seeds = time.monotonic() + float(sys.argv[1]), itertools.count(*map(int, sys.argv[2:]))
    outcome_counts = run_fuzzer(itertools.takewhile(lambda _: time.monotonic() < deadline, all_seeds))
    for (file_format, outcome), count in sorted(outcome_counts.items()):
        print(f"format {file_format}: {count} {outcome}")
    sys.exit(any(outcome == "failed" for _, outcome in outcome_counts))
