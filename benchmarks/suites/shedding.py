"""Accuracy against CPU time under --shed and --reduce."""

from functools import partial

import numpy as np

import driftline as dl
from benchmarks import markdown, streams
from benchmarks.measure import time_best_call
from benchmarks.options import Options
from driftline.catalog import build_model

MODELS = ("auto", "hoeffding-tree")
ROW_COUNT, WIDTH, FACTOR_COUNT = 10_000, 200, 5
SETTINGS = [(0.0, None), (0.5, None), (0.9, None), (0.0, "projection:10"), (0.0, "pca:10"), (0.0, "subset:10")]


def run_suite(options: Options) -> None:
    """Replay a wide generated stream and the covertype stream in `options` with each of `SETTINGS`."""
    covertype = streams.load_stream(options.data_directory, streams.FILES["covertype"])
    streams_by_name = {
        "Wide": _generate_wide_stream(),
        "Covertype": (covertype.features[:30_000], covertype.labels[:30_000]),
    }
    for model in MODELS:  # loads the kernels and libraries
        _measure_accuracy(tuple(part[:2000] for part in streams_by_name["Wide"]), model, 0.5, "pca:2")
    table_rows = []
    for shed, reduce in SETTINGS:
        runs = [
            time_best_call(1, partial(_measure_accuracy, stream, model, shed, reduce))
            for stream in streams_by_name.values()
            for model in MODELS
        ]
        option = f"`--shed {shed}`" if shed else f"`--reduce {reduce}`" if reduce else "Neither"
        table_rows.append([option, *(f"{accuracy:.1%}, {seconds:.2f} s" for accuracy, seconds in runs)])
    markdown.print_paragraph("Accuracy and CPU seconds, with every row labelled and the stream in memory.")
    markdown.print_table(
        ["Option", *(f"{stream}, `{model}`" for stream in streams_by_name for model in MODELS)], table_rows
    )


def _measure_accuracy(stream: tuple, model: str, shed: float, reduce: str | None) -> float:
    return dl.replay(stream, build_model(model, {"reduce": reduce}, threads=1), shed=shed).accuracy


def _generate_wide_stream() -> tuple[np.ndarray, np.ndarray]:
    """Return noisy linear mixtures of a few latent factors. The factor that determines the label changes halfway."""
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(ROW_COUNT, FACTOR_COUNT))
    rows = factors @ generator.normal(size=(FACTOR_COUNT, WIDTH)) + 2 * generator.normal(size=(ROW_COUNT, WIDTH))
    return rows, (np.where(np.arange(ROW_COUNT) < ROW_COUNT // 2, factors[:, 0], factors[:, 1]) > 0).astype(int)
