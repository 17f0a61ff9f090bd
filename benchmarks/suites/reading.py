"""The readers: throughput per format, and peak memory against file size."""

import gzip
import sys
from compression import zstd
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import markdown
from benchmarks.measure import run_process, time_best_call
from benchmarks.options import Options
from benchmarks.suites.process import DRIFTLINE_EXECUTABLE
from benchmarks.workspace import ensure_cached
from driftline.io import read

ROW_COUNT = 200_000
FEATURE_COUNT = 10
FORMATS = ("csv", "csv.gz", "csv.zst", "arff", "sparse.arff", "jsonl", "libsvm", "parquet", "xlsx")
# A child's peak RSS includes its parent's at the fork, so a small intermediate process starts the command.
_PEAK_MEMORY_SCRIPT = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == 'darwin' else 1024))"
)


def run_suite(options: Options) -> None:
    """Measure the readers, with the pass count in `options`."""
    _measure_throughput(options)
    _measure_peak_memory(options)


def _measure_throughput(options: Options) -> None:
    markdown.print_paragraph("## Reading")
    markdown.print_paragraph(
        f"`dl.read` on {ROW_COUNT:,} rows of {FEATURE_COUNT} numbers and a label, best of {options.pass_count}."
    )
    table_rows = []
    for name in FORMATS:
        path = ensure_cached(f"reading-{ROW_COUNT}.{name}", partial(write_sample, name))
        row_count, seconds = time_best_call(options.pass_count, partial(count_rows, path))
        table_rows.append((name, f"{row_count / seconds:,.0f}"))
    markdown.print_table(["Format", "Rows a CPU second"], table_rows)


def _measure_peak_memory(options: Options) -> None:
    peaks = {}
    for millions in (10, 1, 10):  # the first run is discarded: it compiles, some kernels only at the memory cap
        path = ensure_cached(f"reading-{millions}m.csv.gz", partial(_write_millions, millions))
        command = [
            DRIFTLINE_EXECUTABLE,
            "run",
            path,
            "--model",
            "hoeffding-tree",
            "--set",
            "max_bytes=8000000",
            "--json",
        ]
        peaks[millions] = measure_peak_megabytes(*command)
    markdown.print_paragraph("`driftline run` on a gzipped CSV, with the Hoeffding tree capped at 8 MB.")
    markdown.print_table(["Million rows", "Peak resident MB"], sorted(peaks.items()))
    markdown.print_targets(
        [markdown.check_at_most("Peak memory, ten million rows over one", peaks[10] / peaks[1], 1.3, "x")]
    )


def measure_peak_megabytes(*command: object) -> float:
    """Run `command`, and return its peak resident memory."""
    return int(run_process(sys.executable, "-c", _PEAK_MEMORY_SCRIPT, *command).stdout) / 1e6


def count_rows(path: Path) -> int:
    """Read `path`, and return its row count."""
    return sum(map(len, read(path)))


def _generate_frame(row_count: int, seed: int = 0) -> pl.DataFrame:
    numbers = np.random.default_rng(seed).random((row_count, FEATURE_COUNT)).round(3)
    frame = pl.DataFrame(numbers, [f"f{index + 1}" for index in range(FEATURE_COUNT)])
    return frame.with_columns(label=(pl.sum_horizontal(pl.all()) > FEATURE_COUNT / 2).cast(pl.Int8))


def _write_millions(millions: int, path: Path) -> None:
    with gzip.open(path, "wb", compresslevel=1) as file:
        for seed in range(millions):
            file.write(_generate_frame(1_000_000, seed).write_csv(include_header=seed == 0).encode())


def write_sample(name: str, path: Path) -> None:
    """Write `ROW_COUNT` generated rows to `path` in the format `name`."""
    frame = _generate_frame(ROW_COUNT)
    if writer := {"jsonl": frame.write_ndjson, "parquet": frame.write_parquet, "xlsx": frame.write_excel}.get(name):
        writer(path)
    else:
        compress = {"csv.gz": gzip.compress, "csv.zst": zstd.compress}.get(name, bytes)
        path.write_bytes(compress(_format_sample(name, frame).encode()))


def _format_sample(name: str, frame: pl.DataFrame) -> str:
    attributes = "".join(f"@attribute {column} numeric\n" for column in frame.columns[:-1])
    header = f"@relation reading\n{attributes}@attribute label {{0,1}}\n@data\n"
    if name == "arff":
        return header + frame.write_csv(include_header=False)
    if name == "sparse.arff":
        pairs = (",".join(f"{index} {value}" for index, value in enumerate(row) if value) for row in frame.rows())
        return header + "".join(f"{{{row}}}\n" for row in pairs)
    if name == "libsvm":
        rows = (
            (label, *(f"{index}:{value}" for index, value in enumerate(row, 1) if value))
            for *row, label in frame.rows()
        )
        return "".join(" ".join(map(str, row)) + "\n" for row in rows)
    return frame.write_csv()
