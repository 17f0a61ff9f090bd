"""DEFERRED-Active's throughput (section 4.2.3) and error (section 4.2.4) as each setting varies."""

import logging
import time
import timeit
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from driftline import generators
from driftline.backtest.compare import compare
from driftline.data.chunk import Chunk
from driftline.evaluation.comparison import Comparison
from driftline.experiments.findings import Claim, Finding, build_table_chart, format_values
from driftline.experiments.prototype import methods
from driftline.experiments.prototype.methods import ACTIVE, BASELINE_METHODS
from driftline.experiments.settings import KDD, ExperimentConfig
from driftline.experiments.streams import iterate_chunks, load_stream

logger = logging.getLogger("driftline")

_LEARNING_RATES, _CLUSTERS, _NEIGHBOURS = (0.01, 0.02, 0.1, 0.3), (10, 30, 60, 100), (1, 3, 5, 10)
_WINDOW_FACTORS = (0.5, 1, 2, 4)
_STABILITY_TOLERANCE = 0.1  # the error is stable if its range is within this fraction of its mean
_ROW_COUNT, _PASS_COUNT = 100_000, 3  # these and the following values are for throughput
_DEFAULTS = {"clusters": KDD.prototypes, "neighbours": KDD.neighbours, "dimensions": 10}
_VALUES = {"clusters": (10, 30, 100, 200), "neighbours": (1, 5, 10, 20), "dimensions": (2, 10, 40, 100)}


@dataclass
class SensitivityStudy:
    """Sweeps of one setting at a time.

    Attributes:
        rows: The stream.
        config: The default settings.
        seed_count: The number of seeds per setting.
        default_comparison: The results of every method under `config`.
        is_kdd: Whether `rows` is KDD; the paper's claims are judged only then.
    """

    rows: Chunk
    config: ExperimentConfig
    seed_count: int
    default_comparison: Comparison
    is_kdd: bool
    _summaries: dict[ExperimentConfig, pl.DataFrame] = field(default_factory=dict)

    def __post_init__(self) -> None:
        table = methods.summarize_comparison(self.default_comparison)
        self._summaries[self.config] = table.filter(model=ACTIVE)
        self._baseline_errors = methods.get_values_by_model(table, "error", *BASELINE_METHODS)

    def run_sweeps(self) -> list[Finding]:
        """Run the sweeps of figures 12 to 16, and return one finding for each."""
        paper = "performance “is quite stable when the learning rate is varied”."
        results = [self._evaluate_stability("learning_rate", _LEARNING_RATES, "Learning rate (figure 12)", paper)]
        results.append(self._vary_clusters())
        paper = "“The number of neighbors does not have a significant impact on the error rate.”"
        results.append(self._evaluate_stability("neighbours", _NEIGHBOURS, "Neighbours (figure 14)", paper))
        return [*results, self._vary_window_at_fixed_memory(), self._vary_window_with_memory()]

    def _evaluate_stability(self, name: str, values: Sequence[float], title: str, paper: str) -> Finding:
        table = self._sweep_parameter(name, {value: {name: value} for value in values})
        error = table["error"].to_numpy()
        observed = f"error runs from {error.min():.2f}% to {error.max():.2f}% "
        observed += f"(stable is within {_STABILITY_TOLERANCE:.0%} of its mean)."
        claim = Claim(paper, observed, bool(error.max() - error.min() <= _STABILITY_TOLERANCE * error.mean()))
        return self._build_finding(name.replace("_", "-"), title, "", table, claim)

    def _vary_clusters(self) -> Finding:
        cap_ratio = self.config.max_prototypes / self.config.prototypes
        changes = {value: {"prototypes": value, "max_prototypes": round(cap_ratio * value)} for value in _CLUSTERS}
        table = self._sweep_parameter("clusters", changes)
        win_count = sum(error < min(self._baseline_errors.values()) for error in table["error"])
        paper = "as the number of clusters varies, it “still outperforms other algorithms in most cases”."
        errors = format_values(self._baseline_errors, "{:.2f}%")
        observed = f"it beats them all in {win_count} of {len(table)} cases; they err on {errors}."
        claim = Claim(paper, observed, win_count > len(table) / 2)
        method = "The cap on clusters grows in step."
        return self._build_finding("clusters", "Clusters (figure 13)", method, table, claim)

    def _vary_window_at_fixed_memory(self) -> Finding:
        table = self._sweep_window_size("window")
        error, rebuilds, error_range = table["error"], table["rebuilds"], _format_error_range(table)
        claims = [Claim("with a larger window “the error rate tends to increase”.", error_range, error[-1] > error[0])]
        paper = "“The number of updates decreases as window size increases.”"
        observed = f"from {rebuilds[0]:.1f} rebuilds to {rebuilds[-1]:.1f}."
        claims.append(Claim(paper, observed, rebuilds[-1] < rebuilds[0]))
        method = f"The queues hold {self.config.queue_rows:,} rows, and a training set {self.config.training_rows:,}."
        return self._build_finding("window-fixed", "Window size at fixed memory (figure 15)", method, table, *claims)

    def _vary_window_with_memory(self) -> Finding:
        table = self._sweep_window_size("window", "queue_rows", "training_rows")
        paper = "with “a larger window size and a larger training set size, the accuracy increases”."
        claim = Claim(paper, _format_error_range(table), table["error"][-1] < table["error"][0])
        title, method = "Window size at proportional memory (figure 16)", "Queues and training set grow with it."
        return self._build_finding("window-proportional", title, method, table, claim)

    def _sweep_window_size(self, *scaled_fields: str) -> pl.DataFrame:
        sizes = {name: getattr(self.config, name) for name in scaled_fields}
        changes = [{name: round(factor * size) for name, size in sizes.items()} for factor in _WINDOW_FACTORS]
        return self._sweep_parameter("window", {change["window"]: change for change in changes})

    def _sweep_parameter(self, name: str, changes: Mapping[Any, Mapping[str, Any]]) -> pl.DataFrame:
        logger.info("prototype: sensitivity to %s", ", ".join(next(iter(changes.values()))))
        summaries = pl.concat(self._evaluate_config(replace(self.config, **change)) for change in changes.values())
        return summaries.select(pl.Series(name, list(changes)), "error", "spread", "rebuilds", "labels")

    def _evaluate_config(self, config: ExperimentConfig) -> pl.DataFrame:
        if config not in self._summaries:
            # The default warm-up makes every window size score the same rows.
            options: dict[str, Any] = config.replay_options | {"warmup": self.config.window}
            model = config.build_paper_model(ACTIVE)
            comparison = compare(iterate_chunks(self.rows), [model], seeds=self.seed_count, **options)
            self._summaries[config] = methods.summarize_comparison(comparison)
        return self._summaries[config]

    def _build_finding(self, name: str, title: str, method: str, table: pl.DataFrame, *claims: Claim) -> Finding:
        parameter, points = table.columns[0], table.with_columns(model=pl.lit(ACTIVE))
        stream = "KDD in published order" if self.is_kdd else "the synthetic stream; the paper used KDD"
        method = f"Error in percent of deferred-active on {stream}. The paper has a plot only. {method}".strip()
        chart = build_table_chart(points, parameter, "error", "model", "Error, %", height=240)
        judged_claims = [claim if self.is_kdd else replace(claim, holds=None) for claim in claims]
        return Finding(title, method, {name: table}, [chart], judged_claims, table)


def _format_error_range(table: pl.DataFrame) -> str:
    (small, first, *_), *_, (large, last, *_) = table.rows()
    return f"error is {first:.2f}% with windows of {small:,} rows, and {last:.2f}% with {large:,}."


def _measure_rates(row_count: int, clusters: int, neighbours: int, dimensions: int) -> tuple[int, int]:
    """Return the rows per CPU second of the monitoring phase alone, and of the whole replay."""
    stream = load_stream(generators.rbf(row_count, features=dimensions))
    config = replace(KDD, prototypes=clusters, max_prototypes=clusters, neighbours=neighbours)
    model = config.build_paper_model(ACTIVE)
    (replay_seconds,) = compare(iterate_chunks(stream), [model], **config.replay_options).cpu_seconds[ACTIVE]
    regions, batch = model.tracker.regions, model.encoder.encode_rows(stream.features, grow=False).to_batch()
    assert regions is not None
    observe_rows = partial(regions.observe_rows, batch)
    pass_seconds = timeit.repeat(observe_rows, timer=time.thread_time, number=1, repeat=_PASS_COUNT)
    return round(row_count / min(pass_seconds)), round(row_count / replay_seconds)


def measure_throughput(scale: float) -> Finding:
    """Measure the throughput for each of `_VALUES`, on `scale` (a fraction) of the rows."""
    row_count = max(round(scale * _ROW_COUNT), 2 * KDD.window)
    cases = [(name, value) for name, values in _VALUES.items() for value in values]
    records = [(name, value, *_measure_rates(row_count, **_DEFAULTS | {name: value})) for name, value in cases]
    table = pl.DataFrame(records, ["parameter", "value", "monitoring", "whole_run"], orient="row")
    claims, rate_charts = [], []
    for name, values in _VALUES.items():
        part = table.filter(parameter=name).drop("parameter").rename({"value": name})
        first, *_, last = part["monitoring"]
        observed = f"monitoring does {first:,} rows a second with {values[0]}, and {last:,} with {values[-1]}."
        claims.append(Claim(f"the rate falls with more {name}.", observed, last < first))
        rates = part.unpivot(index=name, variable_name="phase", value_name="rows_per_second")
        chart = build_table_chart(rates, name, "rows_per_second", "phase", "Rows a CPU second", log=True)
        chart["layout"]["meta"]["small"] = True
        rate_charts.append(chart)
    method = (
        f"The paper has plots only, and names no stream. This is deferred-active on {row_count:,} rows of the RBF "
        f"generator, with {', '.join(f'{value} {name}' for name, value in _DEFAULTS.items())} unless varied. "
        f"Monitoring is scaling each row and moving its prototypes, at the best of {_PASS_COUNT} passes. The whole run "
        "adds the first clustering, scoring and the base model."
    )
    return Finding("Speed (section 4.2.3)", method, {"speed": table}, rate_charts, claims, table)
