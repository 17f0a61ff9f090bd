"""Progress bars and tables for a terminal."""

import contextlib
import io
import math
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

lazy from driftline.backtest.compare import Comparison
lazy from driftline.data.events import NEW_CLASS
lazy from driftline.evaluation.result import Result
lazy from driftline.io import Stream

_MAX_EVENTS, _MAX_CLASSES = 5, 10


class _TextToStderr(io.TextIOBase):
    def __init__(self) -> None:
        self.buffer = sys.stdout.buffer

    def write(self, text: str) -> int:
        return sys.stderr.write(text)


def redirect_prints() -> contextlib.AbstractContextManager[object]:
    """In the block, a base model's prints go to standard error. `sys.stdout.buffer` is still standard output."""
    return contextlib.redirect_stdout(_TextToStderr())


def print_result(text: str, *output_paths: str | None) -> None:
    """Print `text` to standard output, or to standard error if one of `output_paths` is "-"."""
    print(text, file=sys.stderr if "-" in output_paths else sys.stdout)


def format_command_line() -> str:
    """Return the running command, quoted for a shell."""
    return shlex.join(["driftline", *sys.argv[1:]])


@contextlib.contextmanager
def show_progress(stream: Stream) -> Iterator[Callable[[int], None] | None]:
    """If standard error is a terminal, show a bar for `stream`, and yield a function to call with the row count."""
    if not sys.stderr.isatty():
        yield None
        return
    columns = BarColumn(), TaskProgressColumn(), "{task.description}", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None if stream.progress is None else 1)
        yield lambda row_count: bar.update(task, completed=stream.progress, description=f"{row_count:,} rows")


def _format_percent(fraction: float | None) -> str:
    return "-" if fraction is None or math.isnan(fraction) else f"{fraction:.2%}"


def _format_decimal(value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.3f}"


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """Return `rows` as text, with the first column aligned left and the others right."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    template = "  ".join(f"{{!s:{'>' if index else '<'}{width}}}" for index, width in enumerate(widths))
    return "\n".join(template.format(*row) for row in rows)


def format_ranking(comparison: Comparison) -> str:
    """Return the models of `comparison` in order of error, followed by the two baselines."""
    rows = [("Model", "Error", "Balanced accuracy", "Temporal kappa", "Rebuilds", "Labels", "CPU seconds")]
    for name, error, spread, balanced, kappa, rebuilds, labels, seconds in comparison.table.rows():
        costs = f"{rebuilds:,.{0 if spread is None else 1}f}", f"{labels:,.0f}", f"{seconds:.2f}"
        error_text = _format_percent(error) + ("" if spread is None else f" ± {100 * spread:.2f}")
        rows.append((name, error_text, _format_percent(balanced), _format_decimal(kappa), *costs))
    first = next(iter(comparison.results.values()))
    no_change, majority = _format_percent(1 - first.no_change_accuracy), _format_percent(1 - first.majority_accuracy)
    counts = f"{first.scored:,} rows scored" + (f", {first.rows_shed:,} shed" if first.rows_shed else "")
    baselines = f"Error of the baselines, given every label: no-change {no_change}, majority {majority}."
    return f"{format_table(rows)}\n\n{counts}. {baselines}"


def _format_class_table(result: Result) -> str:
    sizes = dict(zip(result.classes, result.overall.class_counts[0], strict=False))
    labels = sorted(filter(sizes.get, sizes), key=lambda label: -sizes[label])
    metrics = result.precision, result.recall
    rows = [(repr(label), *(_format_percent(metric[label]) for metric in metrics)) for label in labels[:_MAX_CLASSES]]
    title = "Class" if len(rows) == len(labels) else f"Class (the {len(rows)} commonest of {len(labels):,})"
    return format_table([(title, "Precision", "Recall"), *rows]) if rows else ""


def format_summary(result: Result) -> str:
    """Return the metrics of `result`, the classes that it discovered, and its latest events."""
    areas = {"ROC AUC": result.roc_auc, f"PR AUC of {result.positive_class!r}": result.pr_auc}
    counts = {"assumed": result.labels_assumed, "still to come": result.labels_waiting, "lost": result.labels_lost}
    base_accuracy = result.base_accuracy
    rows = [
        ("Model", result.model.name),
        ("Rows", f"{result.rows:,}"),
        *([("  shed", f"{result.rows_shed:,}")] if result.rows_shed else []),
        ("Scored", f"{result.scored:,}"),
        ("Error", _format_percent(result.error)),
        *([] if base_accuracy is None else [("  base model alone", _format_percent(1 - base_accuracy))]),
        ("Accuracy", _format_percent(result.accuracy)),
        ("  no-change baseline", _format_percent(result.no_change_accuracy)),
        ("  majority baseline", _format_percent(result.majority_accuracy)),
        ("Balanced accuracy", _format_percent(result.balanced_accuracy)),
        ("Kappa", _format_decimal(result.kappa)),
        ("Temporal kappa", _format_decimal(result.kappa_temporal)),
        *((name, _format_decimal(area)) for name, area in areas.items() if not math.isnan(result.roc_auc)),
        ("Rebuilds", f"{result.rebuilds:,}"),
        ("Labels given", f"{result.labels_given:,}"),
        ("Labels requested", f"{result.labels_requested:,}"),
        *((f"Labels {name}", f"{count:,}") for name, count in counts.items() if count),
        ("Model size", f"{result.model_bytes / 1000:,.0f} kB"),
        ("Seconds", f"{result.seconds:.2f}"),
    ]
    sections = [format_table(rows), *filter(None, [_format_class_table(result), result.estimate])]
    if new_classes := [f"{event.label!r} (row {event.row:,})" for event in result.events if event.kind == NEW_CLASS]:
        sections.append(f"New classes discovered through labels ({len(new_classes)}): {', '.join(new_classes)}")
    if events := [event for event in result.events if event.kind != NEW_CLASS]:
        latest = events[-_MAX_EVENTS:]
        sections.append("\n  ".join([f"Events (the last {len(latest)} of {len(events):,}):", *map(str, latest)]))
    return "\n\n".join(sections)
