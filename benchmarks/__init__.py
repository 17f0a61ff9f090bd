"""Benchmarks of Driftline against MOA and River: `python -m benchmarks --help`."""

import os

USER_ENVIRONMENT = dict(os.environ)  # without the thread limits below, for timing child processes

# These libraries size their thread pools on import, so this must come before any of them.
for _library in ("POLARS_MAX", "OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM"):
    os.environ[f"{_library}_THREADS"] = "1"


class BenchmarkError(Exception):
    """A prerequisite of a benchmark is missing, or a child process failed."""
