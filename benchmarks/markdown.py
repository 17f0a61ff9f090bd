"""Benchmark results as Markdown on standard output."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple


class Target(NamedTuple):
    """A performance `goal`, the `measured` value as text, and whether the goal `is_met`."""

    goal: str
    measured: str
    is_met: bool


def check_at_least(metric: str, value: float, limit: float, unit: str = "") -> Target:
    """Return the target that `value`, of `metric` in `unit`, is at least `limit`."""
    return Target(f"{metric}: at least {limit:g}{unit}", f"{value:.2f}{unit}", value >= limit)


def check_at_most(metric: str, value: float, limit: float, unit: str = "") -> Target:
    """Return the target that `value`, of `metric` in `unit`, is at most `limit`."""
    return Target(f"{metric}: at most {limit:g}{unit}", f"{value:.2f}{unit}", value <= limit)


def print_paragraph(text: str) -> None:
    """Print `text` and a blank line."""
    print(text, end="\n\n", flush=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` under the headers `columns`, padded. Floats have two decimals, and None is an empty cell."""
    lines = [list(columns), *([_format_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print_paragraph("\n".join(f"| {' | '.join(map(str.ljust, line, widths, strict=False))} |" for line in lines))


def print_targets(targets: Iterable[Target]) -> None:
    """Print a table of `targets` with their verdicts."""
    rows = [(goal, measured, "met" if is_met else "MISSED") for goal, measured, is_met in targets]
    print_table(["Target", "Measured", "Verdict"], rows)


def print_machine() -> None:
    """Print the CPU model, core count, operating system and Python version."""
    cpu_info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpu_info.read_text()) if cpu_info.exists() else None
    cpu = model[1] if model else platform.processor() or platform.print_machine()
    print_paragraph(f"Machine: {cpu}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}.")


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:,.2f}" if isinstance(value, float) else str(value)
