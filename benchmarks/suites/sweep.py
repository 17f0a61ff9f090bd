"""The throughput grid: every model through every interface, and on data shapes that vary one dimension at a time."""

import dataclasses
import importlib
import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

import driftline as dl
from benchmarks import markdown, streams
from benchmarks.interfaces import CONTAINERS, RateMeter, build_batch_meter, build_dict_meter, measure_best_rates
from benchmarks.markdown import Target, check_at_least
from benchmarks.measure import run_process
from benchmarks.options import Options
from benchmarks.peers import moa
from benchmarks.suites import reading
from benchmarks.suites.learners import LEARNERS
from benchmarks.suites.process import DRIFTLINE_EXECUTABLE
from benchmarks.workspace import ensure_cached
lazy from driftline.compat import RiverClassifier, SklearnClassifier


@dataclasses.dataclass(frozen=True)
class Shape:
    """The dimensions of a generated stream."""

    row_count: int = 100_000
    column_count: int = 10
    class_count: int = 2
    is_nominal: bool = False
    missing_rate: float = 0.0

    def generate_stream(self, divisor: int = 1) -> tuple[pl.DataFrame, pl.Series]:
        """Return features and labels with two overlapping clusters per class, and `row_count // divisor` rows."""
        generator, row_count = np.random.default_rng(27), max(min(self.row_count, 300), self.row_count // divisor)
        clusters = generator.integers(2 * self.class_count, size=row_count)
        centers = generator.normal(size=(2 * self.class_count, self.column_count))
        points = centers[clusters] + 1.5 * generator.normal(size=(row_count, self.column_count))
        points[generator.random(points.shape) < self.missing_rate] = np.nan
        frame = pl.DataFrame(points, [f"f{index}" for index in range(self.column_count)], orient="row").fill_nan(None)
        if self.is_nominal:
            frame = frame.select(pl.all().clip(-3, 3).round().cast(pl.Int8).cast(pl.String).name.keep())
        return frame, pl.Series(clusters // 2)


SHAPES = {
    "3 columns": Shape(column_count=3),
    "200 columns": Shape(5000, 200),
    "2,000 columns": Shape(1000, 2000),
    "20 classes": Shape(20_000, class_count=20),
    "200 classes": Shape(3000, class_count=200),
    "all nominal": Shape(50_000, is_nominal=True),
    "half missing": Shape(50_000, missing_rate=0.5),
    "1,000 rows": Shape(1000),
}
# Divisors of the row count, for the slower models and their peers.
_ROW_DIVISORS = {"forest": 10, "auto": 10}
_AUTO = partial(dl.DeferredClassifier, threads=1)


def _get_river_factory(model: str, frame: pl.DataFrame):
    module, _, name = LEARNERS[model].river.rpartition(".")
    factory = getattr(importlib.import_module(f"river.{module}"), name)
    nominal = [column.name for column in frame if column.dtype == pl.String]
    return partial(factory, nominal_attributes=nominal) if nominal else factory


def _build_dict_meters(model: str, frame: pl.DataFrame, labels: pl.Series) -> dict[str, RateMeter]:
    """Return meters of Driftline and River on the same rows, as many as River processes in about half a second."""
    if model == "naive-bayes" and pl.String in frame.dtypes:  # River's takes numbers only
        return {"dict": build_dict_meter(LEARNERS[model].factory, frame[:5000], labels[:5000])}
    factories, row_count = {"dict": LEARNERS[model].factory, "River": _get_river_factory(model, frame)}, 50

    def build_meter(name: str) -> RateMeter:
        return build_dict_meter(factories[name], frame[:row_count], labels[:row_count])

    while row_count < min(len(frame), 30_000) and row_count / build_meter("River")() < 0.2:
        row_count *= 3
    return {name: build_meter(name) for name in factories}


def _format_thousands(rate: float | None) -> str | None:
    return None if rate is None else f"{rate / 1000:,.{0 if rate >= 100_000 else 2}f}"


def _check_worst_ratio(metric: str, ratios: dict[str, float], limit: float) -> Target:
    cell = min(ratios, key=ratios.__getitem__)
    miss_count = sum(ratio < limit for ratio in ratios.values())
    return check_at_least(f"{metric}, worst ({cell}; {miss_count} of {len(ratios)} missed)", ratios[cell], limit, "x")


def _call_sklearn_adapter(adapter, features, labels) -> None:
    if hasattr(adapter, "classes_"):
        adapter.predict(features)
    adapter.partial_fit(features, labels, classes=[0, 1])


def _build_interface_meters(name: str) -> dict[str, RateMeter]:
    """Return a meter for each input interface of the model `name`."""
    factory = LEARNERS[name].factory if name in LEARNERS else _AUTO
    frame, labels = Shape().generate_stream(_ROW_DIVISORS.get(name, 1))
    (trained := factory()).learn(frame, labels)
    meters = {
        f"NumPy {size:,}": build_batch_meter(factory, frame[: 1000 * size], labels[: 1000 * size], size, "NumPy")
        for size in (1, 32)
    }
    for size, container in itertools.product((1000, 100_000), CONTAINERS):
        meters[f"{container} {size:,}"] = build_batch_meter(factory, frame, labels, size, container)
    for title, (model_factory, *arguments) in {
        "scikit-learn adapter 1,000": (lambda: SklearnClassifier(factory()), 1000, "NumPy", _call_sklearn_adapter),
        "learn only": (factory, 100_000, "NumPy", lambda model, *batch: model.learn(*batch)),
        "predict only": (lambda: trained, 100_000, "Polars", lambda model, features, _: model.predict(features)),
        "labels 1,000 late": (factory, 100_000, "NumPy", lambda model, *batch: dl.replay(batch, model, delay=1000)),
    }.items():
        meters[title] = build_batch_meter(model_factory, frame, labels, *arguments)
    if name in LEARNERS:
        meters |= _build_dict_meters(name, frame, labels)
    else:
        meters["dict"] = build_dict_meter(factory, frame[:2000], labels[:2000])
    rows = slice(30_000 if name == "hoeffding-tree" else 2000)
    return meters | {"River adapter": build_dict_meter(lambda: RiverClassifier(factory()), frame[rows], labels[rows])}


def run_interface_suite(options: Options) -> None:
    """Time `auto` and each model in `options` through every input interface."""
    names = [*options.models, "auto"]
    measured = {name: measure_best_rates(_build_interface_meters(name), options.pass_count) for name in names}
    markdown.print_paragraph("## Input interfaces")
    markdown.print_paragraph("Thousands of rows a CPU second, on ten numeric columns and two classes.")
    table_rows = [
        [interface, *(_format_thousands(rates.get(interface)) for rates in measured.values())]
        for interface in measured[names[0]]
    ]
    markdown.print_table(["Interface", *measured], table_rows)
    markdown.print_targets(_check_interface_targets(measured))


def _check_interface_targets(measured: dict[str, dict[str, float]]) -> Iterator[Target]:
    for model, limit in (("hoeffding-tree", 1), ("adaptive-tree", 10), ("forest", 5)):
        if rates := measured.get(model):
            yield check_at_least(f"{model} on dicts, times River", rates["dict"] / rates["River"], limit, "x")
    ratios = {
        f"{model}, {interface}": rate / rates["River"]
        for model, rates in measured.items()
        for interface, rate in rates.items()
        if "River" in rates and interface != "River"
    }
    single_row_ratios = {cell: ratios.pop(cell) for cell in list(ratios) if cell.endswith("NumPy 1")}
    yield _check_worst_ratio("Each interface over River's dicts", ratios, 1)
    yield _check_worst_ratio("An array of one row over River's dicts", single_row_ratios, 1)
    batch_ratios = {
        model: rates["NumPy 1,000"] / max(rates[f"{container} 100,000"] for container in CONTAINERS)
        for model, rates in measured.items()
    }
    yield _check_worst_ratio("Batches of 1,000 over the best", batch_ratios, 0.5)
    for size in ("1,000", "100,000"):
        frame_ratios = {
            f"{model}, {container}": rates[f"{container} {size}"] / rates[f"NumPy {size}"]
            for model, rates in measured.items()
            for container in CONTAINERS
        }
        yield _check_worst_ratio(f"Frames of {size} over NumPy", frame_ratios, 0.7)


def run_shape_suite(options: Options) -> None:
    """Time each model in `options` against MOA and River on each of `SHAPES`."""
    moa_ratios: dict[str, dict[str, float]] = {name: {} for name in SHAPES}
    river_ratios: dict[str, dict[str, float]] = {name: {} for name in SHAPES}
    for name, shape in SHAPES.items():
        for model in options.models:
            frame, labels = shape.generate_stream(_ROW_DIVISORS.get(model, 1))
            stream = streams.Stream.from_frame(frame, labels)
            meters = _build_dict_meters(model, frame, labels)
            meters["batch"] = build_batch_meter(
                LEARNERS[model].factory, stream.features, stream.labels, len(frame), "Polars"
            )
            best = measure_best_rates(meters, 1)
            moa_ratios[name][model] = (
                best["batch"] / moa.score_learner(LEARNERS[model].moa, stream, options.pass_count).rows_per_second
            )
            if "River" in best:
                river_ratios[name][model] = best["dict"] / best["River"]
    markdown.print_paragraph("## On other shapes")
    for title, ratios in (("A frame, times MOA", moa_ratios), ("Dicts, times River", river_ratios)):
        markdown.print_table(
            [title, *options.models], [[name, *map(row.get, options.models)] for name, row in ratios.items()]
        )
        cells = {f"{model}, {name}": ratio for name, row in ratios.items() for model, ratio in row.items()}
        markdown.print_targets([_check_worst_ratio(title, cells, 1)])


def run_command_suite(options: Options) -> None:
    """Time `driftline run` on each file format, including start-up, and MOA on ARFF. `options` is not used."""
    files = {
        name: ensure_cached(f"reading-{reading.ROW_COUNT}.{name}", partial(reading.write_sample, name))
        for name in reading.FORMATS
    }
    seconds = {
        name: min(
            run_process(DRIFTLINE_EXECUTABLE, "run", path, "--model", "hoeffding-tree").cpu_seconds for _ in range(2)
        )
        for name, path in files.items()
    }
    task = "EvaluatePrequential -l trees.HoeffdingTree -s (ArffFileStream -f {}) -f 1000000"
    peers = {name: moa.run_task(task.format(files[name])).cpu_seconds for name in ("arff", "sparse.arff")}
    markdown.print_paragraph(
        f"## The command line\n\nCPU seconds of the Hoeffding tree's whole process, on {reading.ROW_COUNT:,} rows."
    )
    markdown.print_table(
        ["Format", "Driftline", "MOA"], [[name, cpu_seconds, peers.get(name)] for name, cpu_seconds in seconds.items()]
    )
    markdown.print_targets(
        [_check_worst_ratio("Times MOA", {name: cpu_seconds / seconds[name] for name, cpu_seconds in peers.items()}, 1)]
    )
