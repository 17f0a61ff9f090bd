"""`driftline profile`."""

import json
from typing import Annotated

from driftline.cli import display
from driftline.cli.options import AsJson, Files, InputOptions, ReportPath, Seed, declare_option
from driftline.errors import SettingError
lazy from driftline.data.files import validate_output_paths
lazy from driftline.profiling import Profile, profile


def profile_files(
    files: Files,
    input_options: InputOptions,
    as_json: AsJson = False,
    report: ReportPath = None,
    sample: Annotated[int | None, declare_option("N", "Draw N rows uniformly, for --output.", min=1)] = None,
    output: Annotated[str | None, declare_option("FILE", "Write the sample as CSV.")] = None,
    seed: Seed = 0,
) -> None:
    """Summarise every column in one pass, and show when its distribution shifted. Needs no labels."""
    if (sample is None) != (output is None):
        raise SettingError("--sample and --output require each other, as in --sample 1000 --output sample.csv.")
    validate_output_paths([output, report], files)
    stream = input_options.open_stream(files, include_all_columns=True, labelled=input_options.target is not None)
    with display.show_progress(stream) as progress:
        result = profile(stream, sample=sample or 0, seed=seed, progress=progress)
    if output:
        result.write_sample(output)
    if report:
        result.report(report, display.format_command_line())
    display.print_result(json.dumps(result.to_dict()) if as_json else _format_profile(result), output, report)


def _escape_controls(text: str) -> str:
    """Escape the control characters in `text`, which could move the terminal's cursor or change its colour."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def _format_profile(result: Profile) -> str:
    table = result.table
    sections = [
        display.format_table([table.columns, *(list(map(_escape_controls, row)) for row in table.rows())]),
        f"Rows: {result.rows:,}. Moved runs from 0 (the same distribution throughout) to 1 (no value in common).",
    ]
    if shifts := result.shifts.rows():
        text = display.format_table([("Near row", "Columns"), *((f"{row:,}", count) for row, count, _ in shifts)])
        examples = ["Such as", *(_escape_controls(example) for *_, example in shifts)]
        lines = map("  ".join, zip(text.split("\n"), examples, strict=True))
        sections.append("\n".join(["The largest shifts:", *lines]))
    return "\n\n".join(sections)
