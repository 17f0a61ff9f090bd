"""Timing of function calls and of child processes."""

import resource
import shlex
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks import USER_ENVIRONMENT, BenchmarkError


@dataclass(frozen=True)
class Score:
    """The `accuracy` in percent, and the `rows_per_second` of CPU time."""

    accuracy: float
    rows_per_second: float


@dataclass(frozen=True)
class ProcessResult:
    """The output, CPU time and wall time of a finished child process."""

    stdout: str
    stderr: str
    cpu_seconds: float
    wall_seconds: float


def time_best_call[T](pass_count: int, function: Callable[[], T]) -> tuple[T, float]:
    """Call `function` `pass_count` times, and return its last result and its minimum CPU seconds."""
    seconds = []
    for _ in range(pass_count):
        start = time.process_time()
        result = function()
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def run_process(*command: object, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> ProcessResult:
    """Run `command` in `cwd`, with `env` added to `USER_ENVIRONMENT`; raise `BenchmarkError` if it fails."""
    arguments = [str(argument) for argument in command]
    environment = {**USER_ENVIRONMENT, **(env or {})}
    cpu_start, wall_start = _get_children_cpu_seconds(), time.perf_counter()
    process = subprocess.run(arguments, cwd=cwd, env=environment, capture_output=True, text=True)
    if process.returncode:
        raise BenchmarkError(
            f"`{shlex.join(arguments)}` exited with status {process.returncode}:\n{process.stderr.strip()}"
        )
    return ProcessResult(
        process.stdout, process.stderr, _get_children_cpu_seconds() - cpu_start, time.perf_counter() - wall_start
    )


def _get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
