"""`driftline reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from driftline.errors import SettingError, build_unknown_name_error
lazy from driftline.data.files import validate_output_path
lazy from driftline.experiments import prototype, survey
lazy from driftline.experiments.streams import find_reference_files

_PAPERS = ("survey", "prototype")
_MIN_SCALE = 0.06  # leaves the synthetic stream a warm-up and five windows


def reproduce_papers(
    papers: Annotated[list[str] | None, Argument(metavar="[PAPER]...", help="survey, prototype or both.")] = None,
    data: Annotated[Path | None, Option(metavar="DIR", help="Reference files; else rows are generated.")] = None,
    output: Annotated[Path, Option(metavar="DIR", help="For the reports and tables.")] = Path("driftline-papers"),
    scale: Annotated[float, Option(metavar="SHARE", help="Use this fraction of the rows, for a quick run.")] = 1.0,
) -> None:
    """Run the experiments of the two papers, and compare their claims with our results."""
    for name in papers or ():
        if name not in _PAPERS:
            raise build_unknown_name_error("paper", name, _PAPERS)
    if not _MIN_SCALE <= scale <= 1:
        raise SettingError(f"--scale must be a number in [{_MIN_SCALE}, 1]; got {scale}.")
    if output.exists() and not output.is_dir():
        raise SettingError(f"--output must be a directory; {output} is a file.")

    experiments = dict(zip(_PAPERS, (survey, prototype), strict=True))
    inputs = {name: find_reference_files(data, experiments[name].REFERENCE_FILES) for name in papers or _PAPERS}
    output.mkdir(parents=True, exist_ok=True)
    for name in inputs:
        validate_output_path(output / f"{name}.html")
    for name, paths in inputs.items():
        summary = experiments[name].run_experiments(paths, output, scale)
        print(f"{name}: {summary}\nOpen {output / f'{name}.html'}. The tables are beside it, as CSV.", flush=True)
