"""The results of several models on one stream."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from driftline.evaluation.result import Result
lazy from driftline.report.comparison import write_comparison_report

_MEAN_METRIC_NAMES = ("balanced_accuracy", "kappa_temporal", "rebuilds")


@dataclass(repr=False)
class Comparison:
    """What `compare` returns.

    Attributes:
        runs: For each model's name, a result for each seed.
        cpu_seconds: The CPU time of each of those runs.
        settings: The settings that were passed to `compare`.
    """

    runs: dict[str, list[Result]]
    cpu_seconds: dict[str, list[float]]
    settings: dict[str, Any]

    @property
    def results(self) -> dict[str, Result]:
        """Each model's result with the first seed."""
        return {name: results[0] for name, results in self.runs.items()}

    @property
    def table(self) -> pl.DataFrame:
        """Means over the seeds, the lowest error first. `error_spread` is the standard deviation of the error."""
        rows = [
            {
                "model": name,
                "error": np.mean([result.error for result in results]),
                "error_spread": np.std([result.error for result in results], ddof=1) if len(results) > 1 else np.nan,
                **{metric: np.mean([getattr(result, metric) for result in results]) for metric in _MEAN_METRIC_NAMES},
                "labels": np.mean([result.labels_given + result.labels_requested for result in results]),
                "cpu_seconds": np.mean(self.cpu_seconds[name]),
            }
            for name, results in self.runs.items()
        ]
        return pl.DataFrame(rows).fill_nan(None).sort("error", nulls_last=True, maintain_order=True)

    @property
    def curve(self) -> pl.DataFrame:
        """The learning curves of all runs, concatenated."""
        curves = [
            run.curve.select(pl.lit(name).alias("model"), pl.lit(run.model.settings["seed"]).alias("seed"), pl.all())
            for name, results in self.runs.items()
            for run in results
        ]
        return pl.concat(curves, how="diagonal_relaxed")

    def report(self, path: str | os.PathLike[str], command: str | None = None) -> None:
        """Write the curves, rebuilds and costs to the self-contained HTML file `path`, quoting any `command`."""
        write_comparison_report(self, path, command)

    def __repr__(self) -> str:
        return repr(self.table)
