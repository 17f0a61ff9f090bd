"""Shukla and Rathod, "Stream Data Mining and Comparative Study of Classification Algorithms"."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from driftline import generators
from driftline.backtest.compare import compare
from driftline.backtest.replay import replay
from driftline.data.chunk import Chunk
from driftline.evaluation.comparison import Comparison
from driftline.experiments import findings
from driftline.experiments.findings import Claim, Finding, build_table_chart, format_values
from driftline.experiments.streams import RANDOM_TREE_FILE, iterate_chunks, load_stream
from driftline.io import read
from driftline.learners.adaptive import AdaptiveTree
from driftline.learners.bayes import NaiveBayes
from driftline.learners.cvfdt import CVFDT
from driftline.learners.hoeffding import HoeffdingTree
from driftline.models.classifier import Classifier

logger = logging.getLogger("driftline")

REFERENCE_FILES = (RANDOM_TREE_FILE,)
TABLE_ROWS, TABLE_STEP = 100_000, 10_000
# The paper's figure 1.4: accuracy in percent after each 10,000 rows.
PUBLISHED = {
    "naive-bayes": (72.91, 73.17, 73.27, 73.38, 73.35, 73.36, 73.38, 73.363, 73.39, 73.38),
    "hoeffding-tree": (80.4, 83.74, 85.57, 86.4, 87.07, 87.60, 88.02, 88.40, 88.70, 88.99),
    "cvfdt": (80.56, 84.06, 85.86, 86.83, 87.49, 88.11, 88.61, 89.06, 89.43, 89.73),
}
_ACCURACY_MARGIN = 0.5  # the smallest significant difference, in percentage points
_STREAM_LENGTHS = (100_000, 200_000, 500_000, 1_000_000)
_DRIFT_ROWS, _DRIFT_WINDOWS = 400_000, 40


def run_experiments(paths: Sequence[Path], output_directory: Path, scale: float) -> str:
    """Run the paper's experiments, write their report and tables to `output_directory`, and return a summary.

    `paths` are the `REFERENCE_FILES`, or empty for generated rows. `scale` is the fraction of the rows to use.
    """
    logger.info("survey: the accuracy table")
    rows = load_stream(read(paths) if paths else generators.random_tree(TABLE_ROWS), scale)
    results = [measure_accuracy(rows, bool(paths), scale)]
    logger.info("survey: time and memory")
    results.append(_measure_costs(scale))
    logger.info("survey: a change of concept")
    results.append(_measure_drift_recovery(scale))
    source = f"The accuracy table is on the paper's stream, {RANDOM_TREE_FILE}."
    if not paths:
        source = "All rows come from Driftline's generator, whose random tree is not the paper's: give --data for that."
    title = "Shukla and Rathod's survey, reproduced"
    return findings.write_findings(output_directory, "survey", title, source, results, scale)


def _compare_learners(rows: Chunk, window: int) -> Comparison:
    models: dict[str, Classifier[Any]] = {"naive-bayes": NaiveBayes(), "hoeffding-tree": HoeffdingTree()}
    models |= {"cvfdt": CVFDT(), "adaptive-tree": AdaptiveTree(), "vfdt": HoeffdingTree.vfdt()}
    models["plain-tree"] = HoeffdingTree(grace=1, tie=0, leaves="majority")
    return compare(iterate_chunks(rows), models, window=window)


def measure_accuracy(rows: Chunk, is_paper_stream: bool, scale: float) -> Finding:
    """Reproduce the accuracy table on `rows`. It is judged only if `is_paper_stream` and `scale` is 1."""
    curve = _compare_learners(rows, round(TABLE_STEP * scale)).curve
    curve = curve.select("model", "rows", accuracy=100 * pl.col("accuracy"))
    observed = curve.pivot("model", index="rows")
    published_table = pl.DataFrame({"rows": range(TABLE_STEP, TABLE_ROWS + 1, TABLE_STEP), **PUBLISHED})
    table = observed.join(published_table, on="rows", how="left", suffix=" (paper)", maintain_order="left")
    columns = (column for name in observed.columns for column in (name, f"{name} (paper)"))
    table = table.select(column for column in columns if column in table.columns)

    def compare_with_paper(name: str, column: str) -> Claim:
        published, measured = f"{column} reaches {PUBLISHED[column][-1]}%.", f"{name} reaches {observed[name][-1]:.2f}%"
        if not is_paper_stream or scale < 1:
            return Claim(published, f"{measured}, on other rows.", None)
        low, *_, high = sorted(table[name] - table[f"{column} (paper)"])
        measured += f"; its rows differ by {low:+.2f} to {high:+.2f} points."
        return Claim(published, measured, low > -_ACCURACY_MARGIN)

    final = {name: observed[name][-1] for name in ("cvfdt", "hoeffding-tree", "vfdt", "plain-tree")}
    defaults = CVFDT().config
    matched = 100 * replay(iterate_chunks(rows), HoeffdingTree(grace=defaults.grace, delta=defaults.delta)).accuracy
    quote = "“CVFDT is better than VFDT and Hoeffding tree in terms of accuracy”"
    claims = [compare_with_paper(name, name) for name in PUBLISHED]
    text = f"at their defaults, {format_values(final, '{:.2f}%')}."
    claims.append(Claim(f"{quote}.", text, final["cvfdt"] == max(final.values())))
    text = f"given CVFDT's grace and delta, hoeffding-tree reaches {matched:.2f}%, against {final['cvfdt']:.2f}%."
    is_better = final["cvfdt"] > matched + _ACCURACY_MARGIN
    claims.append(Claim(f"{quote}, taken as a claim about the algorithm.", text, is_better))
    published = published_table.unpivot(index="rows", variable_name="model", value_name="accuracy")
    method = (
        "Accuracy in percent since the start, each row predicted before it is learned. hoeffding-tree has MOA's "
        "default settings, but Driftline's own split rules. vfdt answers with a leaf's majority, and so does "
        "plain-tree, which tries to split at every row and breaks no ties. A column holds if none of our rows is "
        f"{_ACCURACY_MARGIN} points below it. MOA, which the authors used, has no CVFDT. Beside that column, "
        f"{compare_with_paper('adaptive-tree', 'cvfdt').observed}"
    )
    paper_chart = build_table_chart(published, "rows", "accuracy", "model", "Accuracy, %", title="The paper's table")
    chart = build_table_chart(curve, "rows", "accuracy", "model", "Accuracy, %", title="Driftline")
    charts = findings.share_y_axis(paper_chart, chart)
    return Finding("Accuracy (figures 1.4 and 1.5)", method, {"accuracy": table}, charts, claims, table)


def _measure_costs(scale: float) -> Finding:
    rows, records = load_stream(generators.random_tree(round(scale * _STREAM_LENGTHS[-1]))), []
    for length in (round(scale * length) for length in _STREAM_LENGTHS):
        comparison = _compare_learners(rows.take(0, length), TABLE_STEP)
        for name, result in comparison.results.items():
            (cpu_seconds,) = comparison.cpu_seconds[name]
            records.append((name, length, 100 * result.accuracy, cpu_seconds, result.model_bytes / 1e6))
    table = pl.DataFrame(records, ["model", "rows", "accuracy", "cpu_seconds", "megabytes"], orient="row")
    vfdt, plain = (table.filter(model=name).row(-1, named=True) for name in ("vfdt", "plain-tree"))
    claims, quote = [], "“VFDT is better than Hoeffding tree in terms of time, memory and accuracy”"
    costs = ("time", "cpu_seconds", "{:.2f} s", -1), ("memory", "megabytes", "{:.2f} MB", -1)
    for criterion, key, template, sign in (*costs, ("accuracy", "accuracy", "{:.2f}%", 1)):
        values = format_values({"vfdt": vfdt[key], "plain-tree": plain[key]}, template)
        is_better = sign * vfdt[key] > sign * plain[key]
        claims.append(Claim(f"{quote}: {criterion}.", f"after {len(rows):,} rows, {values}.", is_better))
    method = (
        "The paper gives no figures for these claims. Its stream ends at 100,000 rows, so these rows come from "
        "Driftline's random-tree generator. Memory is the model's live state; CVFDT's includes its window of rows."
    )
    titles = {"cpu_seconds": "CPU seconds", "megabytes": "Megabytes", "accuracy": "Accuracy, %"}
    charts = [build_table_chart(table, "rows", key, "model", title) for key, title in titles.items()]
    longest = table.filter(rows=len(rows))
    return Finding("Time and memory (section 3.3)", method, {"costs": table}, charts, claims, longest)


def _measure_drift_recovery(scale: float) -> Finding:
    window = round(scale * _DRIFT_ROWS / _DRIFT_WINDOWS)
    drift_row = window * _DRIFT_WINDOWS // 2
    rows = load_stream([*generators.random_tree(drift_row, seed=0), *generators.random_tree(drift_row, seed=1)])
    curve = _compare_learners(rows, window).curve.select("model", "rows", accuracy=100 * pl.col("window_accuracy"))
    after_drift = curve.filter(pl.col("rows") > drift_row).drop("rows")
    means = dict(after_drift.group_by("model", maintain_order=True).mean().rows())
    is_best = all(means["cvfdt"] > means[name] for name in ("naive-bayes", "plain-tree", "vfdt", "hoeffding-tree"))
    paper = "“CVFDT handles Concept Drift which is not handled by other compared algorithms.”"
    claim = Claim(paper, f"accuracy after the change is {format_values(means, '{:.1f}%')}.", is_best)
    text = f"The paper's stream does not drift. Here a second random tree replaces the first after {drift_row:,} rows."
    chart = build_table_chart(curve, "rows", "accuracy", "model", "Accuracy in each window, %")
    return Finding("A change of concept (conclusion)", text, {"drift": curve}, [chart], [claim])
