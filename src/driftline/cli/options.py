"""Options that several commands share, each declared once. A dataclass is a group of options."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass, make_dataclass
from typing import Annotated, Any
lazy import ast

from msgspec import inspect as type_info
from typer import Argument, Option

from driftline.config import Setting, get_declarations
from driftline.engine.config import EngineConfig, ReplayConfig
from driftline.errors import SettingError, command_options, logger
lazy from driftline.catalog import build_model
lazy from driftline.io import Stream, read
lazy from driftline.models.classifier import Classifier


def declare_option(metavar: str, help: str, **constraints: Any) -> Any:
    """Return an option with a `metavar` and Typer's `constraints`, whose `help` text states any default itself."""
    return Option(metavar=metavar, help=help, show_default=False, **constraints)


MODEL_HELP = (
    "A policy that rebuilds --base: auto, on-error, periodic, sliding, static, "
    "deferred, deferred-bootstrap, deferred-active. "
    "A learner: naive-bayes, hoeffding-tree, vfdt, cvfdt, adaptive-tree, efdt, forest. A baseline: majority, no-change."
)
DEFAULT_MODEL = "auto"

# Typer does not resolve `type` statements.
Files = Annotated[list[str], Argument(metavar="FILE...", help="Read in order, as one stream; - is standard input.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Seed = Annotated[int, Option(min=0, max=2**32, metavar="N", help="The same seed gives the same result.")]
ModelName = Annotated[str, Option(metavar="NAME", help=MODEL_HELP)]
Nominal = Annotated[list[str] | None, declare_option("COLUMNS", "Columns whose numbers are categories.")]
ReportPath = Annotated[str | None, declare_option("FILE", "Write an HTML report.")]
StatePath = Annotated[str, declare_option("DIR", "The directory that stores the monitor between starts.")]
CheckpointEvery = Annotated[int | None, declare_option("N", "Also save after every N rows.", min=1)]
_REBUILD_HELP = "Fit a base model before the next prediction, as a replay does, or in a second process."
SyncRebuilds = Annotated[bool, Option("--sync-rebuilds/--background-rebuilds", help=_REBUILD_HELP)]


def split_names(values: Iterable[str] | None) -> list[str]:
    """Return the names in `values`, each of which is a comma-separated list."""
    return [name.strip() for value in values or () for name in value.split(",")]


def parse_parameters(assignments: Iterable[str] | None) -> dict[str, Any]:
    """Return the KEY=VALUE `assignments` as a dict. A value that is not a Python literal stays text."""
    parameters = {}
    for assignment in assignments or ():
        key, separator, text = assignment.partition("=")
        if not separator:
            raise SettingError(f"--set must be KEY=VALUE, such as grace=100; got {assignment!r}.")
        try:
            value = ast.literal_eval(text.title() if text.lower() in ("true", "false", "none") else text)
        except ValueError, SyntaxError:
            value = text
        parameters[key.strip().replace("-", "_")] = value
    return parameters


@dataclass
class InputOptions:
    """The arguments of `driftline.read`."""

    target: Annotated[str | None, declare_option("COLUMN", "The labels. [default: the last column]")] = None
    id: Annotated[str | None, declare_option("COLUMN", "The row ids.")] = None
    time: Annotated[str | None, declare_option("COLUMN", "Each row's time, for windows and delays such as 1h.")] = None
    label_time: Annotated[str | None, declare_option("COLUMN", "When each label arrives, instead of --delay.")] = None
    ignore: Annotated[list[str] | None, declare_option("COLUMNS", "Comma-separated columns to exclude.")] = None
    nominal: Nominal = None
    header: Annotated[bool | None, Option("--header/--no-header", help="Whether the first row holds names.")] = None
    names: Annotated[str | None, declare_option("NAMES", "Comma-separated names for all columns.")] = None
    separator: Annotated[str | None, declare_option("CHAR", "The field separator, or tab.")] = None
    decimal: Annotated[str | None, declare_option("CHAR", "The decimal mark.")] = None
    date_order: Annotated[str | None, declare_option("ORDER", "dmy or mdy, for dates such as 01/02/2024.")] = None
    encoding: Annotated[str | None, declare_option("NAME", "The text encoding. [default: utf-8]")] = None
    format: Annotated[str | None, declare_option("NAME", "csv, arff, jsonl, libsvm, parquet or xlsx.")] = None
    sheet: Annotated[str | None, declare_option("NAME", "The workbook's sheet.")] = None
    features: Annotated[int | None, declare_option("N", "The highest index in LIBSVM rows; a pipe needs it.")] = None

    def open_stream(self, files: list[str], *, include_all_columns: bool = False, **arguments: Any) -> Stream:
        """Read `files` with further `arguments`, and log the notices. `include_all_columns` makes each a feature."""
        arguments |= {"ignore": split_names(self.ignore), "nominal": split_names(self.nominal)}
        arguments["names"] = split_names([self.names]) if self.names else None
        stream = read(files, **vars(self) | arguments)
        stream = stream.include_all_columns() if include_all_columns else stream
        for notice in stream.notices:
            logger.info(notice)
        return stream


@dataclass
class ModelOptions:
    """The options of a model, apart from its name."""

    base: Annotated[str | None, declare_option("BASE", "To rebuild: tree (default), boosted or module:name.")] = None
    set: Annotated[list[str] | None, declare_option("KEY=VALUE", "A model parameter, or base.KEY of the base.")] = None
    reduce: Annotated[str | None, declare_option("HOW:K", "Use K columns: projection:K, pca:K or subset:K.")] = None
    threads: Annotated[int | None, declare_option("N", "[default: all cores]", min=1)] = None

    def __post_init__(self) -> None:
        if self.threads:  # each library reads its variable on import, which is later
            for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
                os.environ[name] = str(self.threads)

    def build_model(self, name: str, settings: dict[str, Any], **parameters: object) -> Classifier[Any]:
        """Return the model `name`, with the seed and window of the engine's `settings`, and default `parameters`."""
        if self.base and ":" in self.base:
            sys.path.append(os.getcwd())  # for the user's own module
        parameters |= {"seed": settings["seed"], "reduce": self.reduce, **parse_parameters(self.set)}
        return build_model(name, parameters, base=self.base, window=settings["window"], threads=self.threads)


def _build_field(name: str, setting: Setting, has_default: bool) -> tuple[str, object, object]:
    """Return the dataclass field for the option of `setting`. Unless it `has_default`, omitting it gives None."""
    constraint = setting.constraint
    constraint = constraint.types[0] if isinstance(constraint, type_info.UnionType) else constraint
    constraint = constraint.type if isinstance(constraint, type_info.Metadata) else constraint
    value_type: Any = {type_info.IntType: int, type_info.FloatType: float}.get(type(constraint), str)
    suffix = "" if setting.default is None else f" [default: {setting.default}]"
    option = declare_option(setting.metavar or "VALUE", setting.description + suffix)
    return name, Annotated[value_type | None, option], value_type(setting.default) if has_default else None


_ENGINE_SETTINGS = get_declarations(EngineConfig)
_ENGINE_FIELDS = [_build_field(name, setting, name == "seed") for name, setting in _ENGINE_SETTINGS.items()]
_REPLAY_SETTINGS = {name: each for name, each in get_declarations(ReplayConfig).items() if name not in _ENGINE_SETTINGS}
_REPLAY_FIELDS = [_build_field(name, setting, True) for name, setting in _REPLAY_SETTINGS.items()]
EngineOptions: Any = make_dataclass("EngineOptions", _ENGINE_FIELDS)
ReplayOptions: Any = make_dataclass("ReplayOptions", _ENGINE_FIELDS + _REPLAY_FIELDS)


def drop_unset(options: dict[str, Any]) -> dict[str, Any]:
    """Return the `options` that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def wrap_command(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with each dataclass parameter expanded into options. While it runs, errors spell options."""
    declared = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: each.annotation for name, each in declared.items() if is_dataclass(each.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    parameters = [member for name, each in declared.items() for member in members.get(name, {name: each}).values()]
    parameters.sort(key=lambda parameter: parameter.name not in ("files", "model"))

    @functools.wraps(command)
    def run_command(**values: Any) -> None:
        with command_options.set(frozenset(values)):
            grouped = {name: groups[name](**{key: values.pop(key) for key in keys}) for name, keys in members.items()}
            command(**values, **grouped)

    run_command.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in parameters])  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
