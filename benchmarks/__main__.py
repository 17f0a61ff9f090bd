"""The command line of the benchmarks."""

import argparse
import sys
from pathlib import Path

from benchmarks import BenchmarkError, markdown
from benchmarks.options import Options
from benchmarks.streams import FILES
from benchmarks.suites import SUITES
from benchmarks.suites.learners import LEARNERS
from benchmarks.workspace import PROJECT_DIRECTORY


def main() -> None:
    """Run the selected suites, and exit with status 2 on a `BenchmarkError`."""
    parser = argparse.ArgumentParser("python -m benchmarks", description="Driftline against MOA and River.")
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    add("--data", type=Path, default=PROJECT_DIRECTORY.parent / "shared" / "data", metavar="DIR", help="reference data")
    add("--models", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    add("--streams", nargs="+", choices=FILES, default=list(FILES))
    add("--passes", type=int, default=3, help="timed passes, of which the best counts (default: 3)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"SUITE must be one of {', '.join(SUITES)}; got {', '.join(unknown)}")
    if arguments.passes < 1:
        parser.error(f"--passes must be at least 1; got {arguments.passes}")

    options = Options(arguments.data, arguments.models, arguments.streams, arguments.passes)
    markdown.print_machine()
    try:
        for name in arguments.suites or SUITES:
            SUITES[name](options)
    except BenchmarkError as error:
        print(f"benchmarks: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
