"""Whole processes: file to result against MOA, start-up time, and the first compile."""

import csv
import json
import sysconfig
import tempfile
from operator import attrgetter
from pathlib import Path

from benchmarks import markdown
from benchmarks.markdown import Target, check_at_least, check_at_most
from benchmarks.measure import ProcessResult, run_process
from benchmarks.options import Options
from benchmarks.peers import moa
from benchmarks.workspace import ensure_cached

ROW_COUNT = 1_000_000
DRIFTLINE_EXECUTABLE = Path(sysconfig.get_path("scripts")) / "driftline"


def run_suite(options: Options) -> None:
    """Time `driftline run` and MOA on one ARFF file, with the pass count in `options`."""
    arff = ensure_cached(f"random-tree-{ROW_COUNT}.arff", _write_random_tree)
    passes = range(options.pass_count)
    with tempfile.TemporaryDirectory() as directory:
        cache_directory = Path(directory)
        cold_run = _run_driftline(arff, cache_directory)
        compiled = _list_write_times(cache_directory)
        warm_runs = [_run_driftline(arff, cache_directory) for _ in passes]
        rewritten = _list_write_times(cache_directory) - compiled
    best_run = min(warm_runs, key=attrgetter("cpu_seconds"))
    best_moa_run = min((_run_moa(arff) for _ in passes), key=attrgetter("cpu_seconds"))
    help_seconds = min(run_process(DRIFTLINE_EXECUTABLE, "--help").wall_seconds for _ in passes)

    markdown.print_paragraph("## Whole processes")
    markdown.print_paragraph(
        f"The Hoeffding tree on an ARFF file of {ROW_COUNT:,} random-tree rows, at default threads."
    )
    rows = [
        ("Driftline, empty compile cache", cold_run, _parse_driftline_accuracy),
        ("Driftline, second process", warm_runs[0], _parse_driftline_accuracy),
        (f"Driftline, warm, best of {options.pass_count}", best_run, _parse_driftline_accuracy),
        (f"MOA, best of {options.pass_count}", best_moa_run, _parse_moa_accuracy),
    ]
    markdown.print_table(
        ["Process", "Accuracy", "CPU seconds", "Wall seconds"],
        [
            (name, parse_accuracy(process), process.cpu_seconds, process.wall_seconds)
            for name, process, parse_accuracy in rows
        ],
    )
    is_announced = "compil" in cold_run.stderr.lower()
    # An unchanged cache proves reuse only if the first process wrote to it.
    is_reused = bool(compiled) and not rewritten
    markdown.print_targets(
        [
            check_at_least("MOA's CPU time over Driftline's", best_moa_run.cpu_seconds / best_run.cpu_seconds, 5, "x"),
            check_at_most("`driftline --help`", help_seconds, 0.3, " s"),
            check_at_most("First process, compile included", cold_run.wall_seconds, 30, " s"),
            Target("The first compile prints a notice", "yes" if is_announced else "no", is_announced),
            Target(
                "Later processes compile nothing", f"{len(rewritten)} of {len(compiled)} files rewritten", is_reused
            ),
        ]
    )


def _write_random_tree(path: Path) -> None:
    moa.run_task(f"WriteStreamToARFFFile -s generators.RandomTreeGenerator -m {ROW_COUNT} -f {path.name}")


def _run_driftline(arff: Path, cache_directory: Path) -> ProcessResult:
    command = [DRIFTLINE_EXECUTABLE, "run", arff, "--model", "hoeffding-tree", "--json"]
    return run_process(*command, env={"NUMBA_CACHE_DIR": str(cache_directory)})


def _run_moa(arff: Path) -> ProcessResult:
    # One sample, at the end: MOA measures the model's size at each, which Driftline does once.
    return moa.run_task(
        f"EvaluatePrequential -l trees.HoeffdingTree -s (ArffFileStream -f {arff.name}) "
        f"-e BasicClassificationPerformanceEvaluator -f {ROW_COUNT} -q {ROW_COUNT}"
    )


def _parse_driftline_accuracy(process: ProcessResult) -> float:
    return 100.0 * json.loads(process.stdout)["accuracy"]


def _parse_moa_accuracy(process: ProcessResult) -> float:
    *_, last = csv.DictReader(line for line in process.stdout.splitlines() if "," in line)
    return float(last["classifications correct (percent)"])


def _list_write_times(cache_directory: Path) -> set[tuple[Path, int]]:
    return {(file, file.stat().st_mtime_ns) for file in cache_directory.rglob("*.nb[ic]")}
