"""`driftline generate`."""

import contextlib
import inspect
from collections.abc import Iterable
from typing import Annotated, Any
lazy import gzip

from typer import Argument, Option

from driftline.cli.options import Seed, declare_option, parse_parameters
from driftline.errors import SettingError, build_unknown_name_error, logger
lazy from driftline.data.chunk import Chunk
lazy from driftline.data.files import open_atomic
lazy from driftline.generators import GENERATORS, join

_STREAM_HELP = "random-tree, sea, agrawal, hyperplane, rbf, led, stagger or prototype-paper."


def generate_stream(
    name: Annotated[str, Argument(metavar="STREAM", help=_STREAM_HELP)],
    rows: Annotated[int | None, declare_option("N", "[default: 100000; 750000 for prototype-paper]")] = None,
    seed: Seed = 0,
    set: Annotated[list[str] | None, declare_option("KEY=VALUE", "A parameter, such as noise=0.")] = None,
    output: Annotated[str, Option(metavar="FILE", help="The CSV; gzipped if named .gz; - is standard output.")] = "-",
    then: Annotated[str | None, declare_option("STREAM", "A stream to drift to. [default: STREAM]")] = None,
    then_set: Annotated[list[str] | None, declare_option("KEY=VALUE", "A parameter of the second stream.")] = None,
    at: Annotated[int | None, declare_option("ROW", "The change point. [default: the middle]")] = None,
    width: Annotated[int, Option(metavar="N", help="The length of a change in rows; 0 is abrupt.")] = 0,
    every: Annotated[int | None, declare_option("N", "Alternate between the streams every N rows.")] = None,
) -> None:
    """Write a synthetic stream as CSV, and its change points on standard error.

    A second stream of the same kind inherits --set. Its seed is one higher, unless --then-set gives one.
    """
    parameters = {"seed": seed, **({} if rows is None else {"rows": rows}), **parse_parameters(set)}
    stream = _build_stream(name, parameters)
    if then or then_set:
        inherited = parameters if then in (None, name) else {}
        second = _build_stream(then or name, inherited | {"seed": parameters["seed"] + 1} | parse_parameters(then_set))
        stream = join(stream, second, at, width, every, stream.rows, seed)
        logger.info("Change points: %s", ", ".join(map(str, stream.change_points)))
    elif width or at is not None or every is not None:
        raise SettingError("--at, --width and --every require a second stream. Pass --then or --then-set.")
    _write_csv(stream, output)


def _build_stream(name: str, parameters: dict[str, Any]) -> Any:
    generators: dict[str, Any] = {generator.__name__.replace("_", "-"): generator for generator in GENERATORS}
    if name not in generators:
        raise build_unknown_name_error("stream", name, generators)
    known_names = inspect.signature(generators[name]).parameters
    for key in parameters:
        if key not in known_names:
            raise build_unknown_name_error(f"parameter of {name}", key, known_names)
    return generators[name](**parameters)


def _write_csv(chunks: Iterable[Chunk], path: str) -> None:
    with contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(open_atomic(path))
        if path.lower().endswith(".gz"):  # with no name or time in the header, one seed gives the same bytes
            file = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0))
        for index, chunk in enumerate(chunks):
            file.write(chunk.features.with_columns(chunk.labels).write_csv(include_header=not index).encode())
