"""The command line. Its imports of the library are lazy, so that `--help` is instant."""

import gc
import logging
import os
import sys
from collections.abc import Callable

import typer

from driftline.cli import compare, consume, demo, generate, inspect, profile, reproduce, run, serve
from driftline.cli.options import wrap_command
from driftline.errors import DriftlineError, logger

app = typer.Typer(
    help="Keep a classifier right on a drifting stream, with few labels and few rebuilds.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_demo,
    "run": run.replay_files,
    "compare": compare.compare_models,
    "reproduce": reproduce.reproduce_papers,
    "generate": generate.generate_stream,
    "profile": profile.profile_files,
    "inspect": inspect.inspect_checkpoint,
    "serve": serve.serve_http,
    "consume": consume.consume_topics,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(wrap_command(_command))


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, because a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print the message of `record`."""
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    """Run the command in `sys.argv`. An error that the user can correct is printed, and exits with 2."""
    logger.handlers, logger.propagate = [_StderrHandler()], False
    logger.setLevel(logging.INFO)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # idle BLAS threads otherwise spin at start-up
    gc.set_threshold(100_000)  # imports create many objects and no garbage
    try:
        app(prog_name="driftline")
    except (DriftlineError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # skips the collection at exit
