"""`driftline run`."""

import json
from typing import Annotated, Any

from typer import Context, Exit, Option

from driftline.cli import display, options
from driftline.cli.options import declare_option, drop_unset
from driftline.cli.resuming import Launcher, ResumeOptions, select_explicit
from driftline.errors import SettingError, logger
lazy from driftline.backtest.replay import Replay
lazy from driftline.checkpoint.archive import validate_savable
lazy from driftline.cli.checkpointed_stream import CheckpointedStream, RunMetadata
lazy from driftline.data.files import validate_output_paths
lazy from driftline.runtime.state_directory import parse_metadata


def replay_files(
    context: Context,
    files: options.Files,
    input_options: options.InputOptions,
    model_options: options.ModelOptions,
    replay_options: options.ReplayOptions,
    resume_options: ResumeOptions,
    model: options.ModelName = options.DEFAULT_MODEL,
    as_json: options.AsJson = False,
    predictions: Annotated[str | None, declare_option("FILE", "Write a CSV line for every row.")] = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add class probabilities to the lines.")] = False,
    curve: Annotated[str | None, declare_option("FILE", "Write the learning curve as CSV.")] = None,
    report: options.ReportPath = None,
    save: Annotated[str | None, declare_option("FILE", "Write a checkpoint at the end, or on Ctrl-C.")] = None,
    checkpoint_every: options.CheckpointEvery = None,
) -> None:
    """Replay files as one stream, predicting each row before its label is seen."""
    if probabilities and not predictions:
        raise SettingError("--probabilities requires --predictions FILE.")
    if save == "-" or (checkpoint_every and not save):
        raise SettingError("A checkpoint requires --save FILE, which cannot be standard output.")
    validate_output_paths([predictions, curve, report], [*files, resume_options.resume, save])
    validate_output_paths([save], files)

    with display.redirect_prints():
        launcher = Launcher(context, model_options, replay_options, resume_options, model=model)
        replay, stored_metadata = launcher.create_facade(Replay)
    if uses_checkpoint := save or resume_options.resume:
        metadata = parse_metadata(stored_metadata, RunMetadata)
        explicit_options = select_explicit(context, vars(input_options))
        metadata.input = vars(input_options) | metadata.build_input_options() | explicit_options
        input_options = options.InputOptions(**metadata.input)
    kinds = {name: kind for name, kind in replay.model.schema.column_kinds.items() if kind != "ignored"}
    stream = input_options.open_stream(files, kinds=kinds)
    outputs: dict[str, Any] = {"predictions": predictions, "probabilities": probabilities, "curve": curve}
    with display.show_progress(stream) as progress, display.redirect_prints():
        if uses_checkpoint:
            validate_savable(replay.model.stored_base if save else None)
            unread = CheckpointedStream(stream, replay, metadata, save, checkpoint_every)
            with unread.handle_signals():
                result = replay.run(unread, **outputs, progress=progress)
                unread.save_checkpoint()
        else:
            result = replay.run(stream, **outputs, progress=progress)
    if report:
        result.settings |= drop_unset(stored_metadata["options"])
        result.report(report, display.format_command_line())
    text = json.dumps(result.to_dict()) if as_json else display.format_summary(result)
    display.print_result(text, predictions, curve, report)
    if uses_checkpoint and unread.stop_signal:
        logger.info(f"Stopped after row {replay.engine.row_count:,} and saved. Continue with --resume {save}.")
        raise Exit(128 + unread.stop_signal)
