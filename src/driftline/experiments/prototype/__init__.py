"""Valizadegan and Tan, "A Prototype-driven Framework for Change Detection in Data Stream Classification" (2007)."""

import logging
from collections.abc import Sequence
from pathlib import Path

from driftline import generators
from driftline.experiments import findings
from driftline.experiments.prototype import methods, sensitivity
from driftline.experiments.settings import KDD, SYNTHETIC
from driftline.experiments.streams import KDD_FILES, load_stream, shuffle_rows
from driftline.io import read

logger = logging.getLogger("driftline")

REFERENCE_FILES = KDD_FILES
SEED_COUNT = 3


def run_experiments(paths: Sequence[Path], output_directory: Path, scale: float) -> str:
    """Run the paper's experiments, write their report and tables to `output_directory`, and return a summary.

    `paths` are the `REFERENCE_FILES`, or empty for generated rows. `scale` is the fraction of the rows to use.
    """
    seed_count = max(1, round(SEED_COUNT * scale))
    kdd = load_stream(read(paths), scale) if paths else None
    synthetic = load_stream(generators.prototype_paper(), scale)

    logger.info("prototype: every method on the synthetic stream")
    comparison = methods.compare_methods(synthetic, SYNTHETIC, seed_count)
    results = [methods.plot_stream_snapshots(synthetic, comparison)]
    results += [methods.evaluate_synthetic_results(comparison), methods.plot_sampling_map(synthetic)]
    if kdd:
        logger.info("prototype: every method on KDD, in order")
        comparison = methods.compare_methods(kdd, KDD, seed_count)
        results.append(methods.evaluate_kdd_results(comparison, in_order=True))
        logger.info("prototype: every method on KDD, shuffled")
        shuffled_comparison = methods.compare_methods(shuffle_rows(kdd), KDD, seed_count)
        results.append(methods.evaluate_kdd_results(shuffled_comparison, in_order=False))
    logger.info("prototype: speed")
    results.append(sensitivity.measure_throughput(scale))
    rows, config = (kdd, KDD) if kdd else (synthetic, SYNTHETIC)
    results += sensitivity.SensitivityStudy(rows, config, seed_count, comparison, is_kdd=bool(kdd)).run_sweeps()

    source = "The synthetic stream is generated from the paper's formulas. "
    if kdd:
        source += f"KDD is {len(kdd):,} rows of the published files; the paper drew a million from the full set."
    else:
        source += "Without --data, KDD is left out, and sensitivity is measured on the synthetic stream instead."
    title = "Valizadegan and Tan's prototype framework, reproduced"
    return findings.write_findings(output_directory, "prototype", title, source, results, scale)
