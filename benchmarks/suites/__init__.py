"""The suites by name. Each is a function of `Options` that prints tables and targets."""

from collections.abc import Callable

from benchmarks.options import Options
from benchmarks.suites import (
    auto,
    detectors,
    drift,
    framework,
    kafka,
    learners,
    process,
    reading,
    service,
    shedding,
    spark,
    summaries,
    sweep,
    synopses,
)

SUITES: dict[str, Callable[[Options], None]] = {
    "learners": learners.run_suite,
    "drift": drift.run_suite,
    "process": process.run_suite,
    "framework": framework.run_suite,
    "auto": auto.run_suite,
    "auto-speed": auto.run_speed_suite,
    "auto-ablation": auto.run_ablation_suite,
    "interfaces": sweep.run_interface_suite,
    "shapes": sweep.run_shape_suite,
    "commands": sweep.run_command_suite,
    "detectors": detectors.run_suite,
    "service": service.run_suite,
    "spark": spark.run_suite,
    "kafka": kafka.run_suite,
    "reading": reading.run_suite,
    "summaries": summaries.run_suite,
    "synopses": synopses.run_suite,
    "shedding": shedding.run_suite,
}
