"""Errors, update times and sampling of the competing methods (sections 4.2.1 and 4.2.2, figures 3 to 8)."""

from statistics import fmean
from typing import Any

import numpy as np
import polars as pl
lazy from sklearn.naive_bayes import GaussianNB

from driftline.backtest.compare import compare
from driftline.data.chunk import Chunk
from driftline.data.row_metadata import NO_REGION
from driftline.evaluation.comparison import Comparison
from driftline.experiments.findings import Claim, Finding, build_class_scatter_chart, build_table_chart, format_values
from driftline.experiments.settings import POLICIES, SYNTHETIC, ExperimentConfig
from driftline.experiments.streams import iterate_chunks
from driftline.learners.cvfdt import CVFDT
from driftline.models.classifier import Classifier
from driftline.report import charts
from driftline.retraining.classifier import DeferredClassifier

PERIODIC, DEFERRED, BOOTSTRAP, ACTIVE = POLICIES
BASELINE_METHODS = (PERIODIC, DEFERRED, "cvfdt", "cvfdt-small")  # the paper's methods without selective sampling
PUBLISHED_UPDATES = {PERIODIC: 100, DEFERRED: 29, ACTIVE: 24}
_ERROR_MARGIN = 0.5  # percentage points
_PLOT_COUNT, _POINTS_PER_PLOT = 6, 600
_BOUNDARY_PROBABILITY = 0.9  # a row is near the boundary if its maximum class probability is below this


def compare_methods(rows: Chunk, config: ExperimentConfig, seed_count: int) -> Comparison:
    """Replay `rows` with every method under `config`, once for each of `seed_count` seeds."""
    models: dict[str, Classifier[Any]] = {policy: config.build_paper_model(policy) for policy in POLICIES}
    models["auto"] = DeferredClassifier(window=config.window, threads=1)
    models["cvfdt"] = CVFDT()
    models["cvfdt-small"] = CVFDT(window=config.queue_rows, check_every=config.queue_rows // 5)
    return compare(iterate_chunks(rows), models, seeds=seed_count, **config.replay_options)


def summarize_comparison(comparison: Comparison) -> pl.DataFrame:
    """Return the error in percent, its spread, the rebuilds, labels and throughput of each model in `comparison`."""
    percentages = {"error": 100 * pl.col("error"), "spread": 100 * pl.col("error_spread")}
    counts = pl.col("labels"), (comparison.results[ACTIVE].rows / pl.col("cpu_seconds")).alias("rows_per_second")
    table = comparison.table.with_columns(*(count.round().cast(int) for count in counts), **percentages)
    return table.select("model", "error", "spread", "rebuilds", "labels", "rows_per_second")


def get_values_by_model(table: pl.DataFrame, column: str, *names: str) -> dict[str, float]:
    """Return `column` of `table` for the models in `names`."""
    return {name: value for name, value in table["model", column].rows() if name in names}


def compute_window_errors(comparison: Comparison) -> pl.DataFrame:
    """Return the mean error in percent over seeds, per model and window of `comparison`. The warm-up is window 1."""
    window = (pl.col("rows") / comparison.settings["window"]).ceil().cast(int).alias("window")
    curve = comparison.curve.drop_nulls("window_accuracy").group_by("model", window, maintain_order=True)
    return curve.agg(error=100 * (1 - pl.col("window_accuracy").mean()))


def evaluate_synthetic_results(comparison: Comparison) -> Finding:
    """Test the paper's claims about the synthetic stream against `comparison`."""
    table = summarize_comparison(comparison)
    error = get_values_by_model(table, "error", *BASELINE_METHODS, BOOTSTRAP, ACTIVE)
    rebuilds = get_values_by_model(table, "rebuilds", *POLICIES)
    paper = "“DEFERRED-Active tends to produce the lowest error rate compared to other approaches.”"
    claims = [Claim(paper, format_values(error, "{:.2f}%") + ".", error[ACTIVE] == min(error.values()))]

    paper = "selective sampling “generally produces better models” than periodic rebuilding."
    errors = format_values(get_values_by_model(table, "error", ACTIVE, PERIODIC), "{:.2f}%")
    labels = format_values(get_values_by_model(table, "labels", ACTIVE, PERIODIC), "{:,}")
    claims.append(Claim(paper, f"{errors}; labels used: {labels}.", error[ACTIVE] < error[PERIODIC]))

    paper = "deferring “reduces the number of model rebuilding steps without sacrificing accuracy”: "
    paper += f"{PUBLISHED_UPDATES[DEFERRED]} updates against {PUBLISHED_UPDATES[PERIODIC]}."
    observed = f"{rebuilds[DEFERRED]:.1f} rebuilds against {rebuilds[PERIODIC]:.0f}, for "
    observed += f"{error[DEFERRED] - error[PERIODIC]:+.2f} points of error ({_ERROR_MARGIN} counts as a sacrifice)."
    is_accurate = error[DEFERRED] < error[PERIODIC] + _ERROR_MARGIN
    claims.append(Claim(paper, observed, rebuilds[DEFERRED] < rebuilds[PERIODIC] and is_accurate))

    counts = f"{PUBLISHED_UPDATES[ACTIVE]} times against {PUBLISHED_UPDATES[DEFERRED]}"
    paper = f"DEFERRED-Active updates less often than DEFERRED, {counts}."
    observed = f"{rebuilds[ACTIVE]:.1f} rebuilds against {rebuilds[DEFERRED]:.1f}."
    claims.append(Claim(paper, observed, rebuilds[ACTIVE] < rebuilds[DEFERRED]))
    published = pl.col("model").replace_strict(PUBLISHED_UPDATES, default=None).alias("paper_updates")
    method = (
        "Error is in percent, with its standard deviation over the seeds as the spread. Rebuilds leave out the first "
        "fit. cvfdt keeps its authors' window of 50,000 labelled rows, and cvfdt-small the 4,000 that the framework "
        "may store. auto is Driftline's default policy, at its defaults, and has no part in the verdicts. "
        "The paper's DEFERRED-Active ran at 5,000 rows a second, in MATLAB on a Pentium 4."
    )
    title = "The synthetic stream (figures 4 and 5)"
    return _build_finding("synthetic", title, method, comparison, table.insert_column(4, published), claims)


def evaluate_kdd_results(comparison: Comparison, in_order: bool) -> Finding:
    """Test the paper's claims about KDD against `comparison`; `in_order` is False if its rows were shuffled."""
    table = summarize_comparison(comparison)
    error = get_values_by_model(table, "error", *BASELINE_METHODS, BOOTSTRAP, ACTIVE)
    rebuilds = get_values_by_model(table, "rebuilds", *POLICIES)
    paper = "“Both DEFERRED-Active and DEFERRED-Bootstrap approaches produce models with lower error rates than the "
    paper += "other approaches.”"
    are_best = max(error[ACTIVE], error[BOOTSTRAP]) < min(error[name] for name in BASELINE_METHODS)
    claims = [Claim(paper, format_values(error, "{:.2f}%") + ".", are_best)]

    paper = "“DEFERRED-Active tends to produce lower error rates compared to DEFERRED-Bootstrap.”"
    labels = format_values(get_values_by_model(table, "labels", ACTIVE, BOOTSTRAP), "{:,}")
    observed = f"{error[ACTIVE]:.2f}% against {error[BOOTSTRAP]:.2f}%; labels used: {labels}."
    claims.append(Claim(paper, observed, error[ACTIVE] < error[BOOTSTRAP]))

    paper = "“The deferred update methods perform less number of updates than the PERIODIC approach.”"
    have_fewer_rebuilds = all(rebuilds[name] < rebuilds[PERIODIC] for name in (DEFERRED, BOOTSTRAP, ACTIVE))
    claims.append(Claim(paper, format_values(rebuilds, "{:.1f}") + ".", have_fewer_rebuilds))
    method = "The paper chose its rows at random, and does not say whether it kept their order, so both are run."
    if in_order:
        method = "The paper has plots only. Its DEFERRED-Active ran at 1,200 rows a second."
    method += f" Repeating the previous row's label errs on {1 - comparison.results[ACTIVE].no_change_accuracy:.2%}."
    name, title = ("kdd", "KDD in published order") if in_order else ("kdd-shuffled", "KDD, shuffled")
    return _build_finding(name, f"{title} (figures 7 and 8)", method, comparison, table, claims)


def _build_finding(
    name: str, title: str, method: str, comparison: Comparison, table: pl.DataFrame, claims: list[Claim]
) -> Finding:
    window, errors = comparison.settings["window"], compute_window_errors(comparison)
    updates = [
        (model, run.model.settings["seed"], event.row // window, event.message)
        for model, runs in comparison.runs.items()
        for run in runs
        for event in run.events
        if event.is_rebuild
    ]
    update_table = pl.DataFrame(updates, ["model", "seed", "window", "reason"], orient="row")
    tables = {name: table, f"{name}-errors": errors, f"{name}-updates": update_table}
    protocol = f"Windows of {window:,} rows, {comparison.settings['labelled']:.0%} of them labelled. "
    protocol += f"Seeds: {comparison.settings['seeds']}; the update times are the first seed's."
    rebuild_rows = {
        model: [number * window for *key, number, _ in updates if key == [model, run.model.settings["seed"]]]
        for model, run in comparison.results.items()
        if isinstance(run.model, DeferredClassifier)
    }
    error_chart = build_table_chart(errors, "window", "error", "model", "Error in each window, %", height=440)
    rebuild_chart = charts.build_rebuild_chart(rebuild_rows, "Update times", comparison.results[ACTIVE].rows)
    return Finding(title, f"{protocol} {method}", tables, [error_chart, rebuild_chart], claims, table)


def _get_window_rows(rows: Chunk, number: int) -> Chunk:
    return rows.take((number - 1) * SYNTHETIC.window, number * SYNTHETIC.window)


def plot_stream_snapshots(rows: Chunk, comparison: Comparison) -> Finding:
    """Plot evenly spaced windows of `rows`, and test where the periodic policy's error in `comparison` peaks."""
    frames = {}
    for number in charts.sample_evenly(range(1, len(rows) // SYNTHETIC.window + 1), _PLOT_COUNT):
        sample = _get_window_rows(rows, number).take(0, _POINTS_PER_PLOT)
        frames[number] = sample.features.with_columns(sample.labels, window=number)
    errors = compute_window_errors(comparison).filter(model=PERIODIC)["error"].to_numpy()
    first, _, middle, _, last = (float(np.median(part)) for part in np.array_split(errors, 5))
    paper = "accuracy is “very good at the two ends of the data stream and poor in the middle of it”."
    medians = f"{first:.1f}% in the first fifth, {middle:.1f}% in the middle one and {last:.1f}% in the last"
    claim = Claim(paper, f"periodic's median error is {medians}.", middle > max(first, last))
    method = "Three Gaussian classes. B drifts upward between the other two. "
    method += f"Each picture has {_POINTS_PER_PLOT} rows of one window."
    plots = [build_class_scatter_chart(frame, f"Window {number}") for number, frame in frames.items()]
    tables = {"snapshots": pl.concat(frames.values())}
    return Finding("Snapshots of the stream (figure 3)", method, tables, plots, [claim])


def plot_sampling_map(rows: Chunk) -> Finding:
    """Plot the training rows per prototype at the rebuilds on `rows`, and test their bias to the class boundary."""
    model = SYNTHETIC.build_paper_model(ACTIVE)
    prototype_tables: dict[int, pl.DataFrame] = {}
    boundary_rates = []  # per rebuild: in the training rows, and in the window

    def record_rebuild(row_count: int) -> None:
        if model.version == len(prototype_tables):
            return
        regions, fitted = model.tracker.regions, model.registry.current_model
        assert regions is not None and fitted is not None
        number, training, prototypes = row_count // SYNTHETIC.window, fitted.training, regions.to_batch()
        slots = regions.find_slots(np.full(training.row_count, NO_REGION), training)
        classes = [model.classes[code] for code in fitted.predict_proba(prototypes).argmax(axis=1)]
        prototype_tables[number] = pl.DataFrame(prototypes.numbers, ["x", "y"], orient="row").with_columns(
            pl.Series("class", classes), sampled=np.bincount(slots, minlength=prototypes.row_count), window=number
        )
        if model.version > 1:  # the first fit is not sampled
            window = _get_window_rows(rows, number)
            points = window.features.to_numpy()
            reference_model = GaussianNB().fit(points, np.asarray(window.labels))  # the generator's model family
            confidences = (reference_model.predict_proba(each).max(axis=1) for each in (training.numbers, points))
            boundary_rates.append(tuple((confidence < _BOUNDARY_PROBABILITY).mean() for confidence in confidences))

    compare(iterate_chunks(rows, SYNTHETIC.window), [model], progress=record_rebuild, **SYNTHETIC.replay_options)
    sample, stream = map(fmean, zip(*boundary_rates or [(np.nan, np.nan)], strict=True))
    paper = "sampling “tends to choose more examples from regions near the decision boundary”."
    rates = f"{sample:.0%} of the training rows lie near it, against {stream:.0%} of their windows' rows"
    claim = Claim(paper, f"over {len(boundary_rates)} rebuilds, {rates}.", sample > stream)
    numbers = charts.sample_evenly(list(prototype_tables)[1:] or list(prototype_tables), _PLOT_COUNT)
    method = (
        "Each mark is a prototype of deferred-active at a rebuild, sized by the training rows nearest to it. A row is "
        f"near the boundary if, under Gaussians fitted to all its window's labels, "
        f"no class is {_BOUNDARY_PROBABILITY:.0%} likely."
    )
    plots = [build_class_scatter_chart(prototype_tables[number], f"Window {number}") for number in numbers]
    tables = {"sampling": pl.concat(prototype_tables.values())}
    return Finding("The sampling map (figure 6)", method, tables, plots, [claim])
