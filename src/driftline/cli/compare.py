"""`driftline compare`."""

import dataclasses
import json
from typing import Annotated, Any

from typer import Option

from driftline.cli import display, options
from driftline.cli.options import declare_option, drop_unset, split_names
from driftline.errors import SettingError
lazy from driftline.backtest.compare import compare
lazy from driftline.backtest.output_files import convert_to_moa_columns
lazy from driftline.catalog import LEARNERS, list_parameters
lazy from driftline.data.files import open_atomic, validate_output_paths
lazy from driftline.models.classifier import Classifier

DEFAULT_MODELS = ["auto", "periodic", "static", "cvfdt"]


def compare_models(
    files: options.Files,
    input_options: options.InputOptions,
    model_options: options.ModelOptions,
    replay_options: options.ReplayOptions,
    model: Annotated[list[str], Option(metavar="NAME", help=f"Repeatable. {options.MODEL_HELP}")] = DEFAULT_MODELS,
    seeds: Annotated[int, Option(min=1, max=100, metavar="N", help="Run N seeds, and show the spread.")] = 1,
    as_json: options.AsJson = False,
    curve: Annotated[str | None, declare_option("FILE", "Write the learning curves as CSV.")] = None,
    report: options.ReportPath = None,
) -> None:
    """Read files once, give several models the same rows and labels, and rank them."""
    validate_output_paths([curve, report], files)
    with display.redirect_prints():
        models = _build_models(split_names(model), model_options, vars(replay_options))
    stream = input_options.open_stream(files)
    with display.show_progress(stream) as progress, display.redirect_prints():
        comparison = compare(stream, models, seeds=seeds, progress=progress, **drop_unset(vars(replay_options)))
    if curve:
        with open_atomic(curve) as file:
            convert_to_moa_columns(comparison.curve).write_csv(file)
    if report:
        comparison.report(report, display.format_command_line())
    runs = [run.to_dict() | {"seed": run.model.settings["seed"]} for runs in comparison.runs.values() for run in runs]
    display.print_result(json.dumps(runs) if as_json else display.format_ranking(comparison), curve, report)


def _has_parameter(model_name: str, assignment: str) -> bool:
    key = assignment.partition("=")[0].strip().replace("-", "_")
    return key.partition(".")[0] in list_parameters(model_name)


def _build_models(names: list[str], shared: options.ModelOptions, settings: dict[str, Any]) -> list[Classifier[Any]]:
    """Return the models `names`. `--base` and each `--set` apply to the models that accept them, at least one."""
    if shared.base and set(names) <= LEARNERS.keys():
        raise SettingError(f"--base requires a policy in --model; got only learners: {', '.join(names)}.")
    assignments, models = shared.set or [], []
    unknown = [each for each in assignments if not any(_has_parameter(name, each) for name in names)]
    for name in names:
        accepted = [each for each in assignments if _has_parameter(name, each)] + unknown  # an unknown one raises
        base = None if name in LEARNERS else shared.base
        models.append(dataclasses.replace(shared, base=base, set=accepted).build_model(name, settings))
    return models
