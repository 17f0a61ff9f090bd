"""Driftline's exceptions and logger, and helpers for their messages. On an exception, a command exits with 2."""

import contextlib
import logging
from collections.abc import Collection, Iterable, Iterator
from contextvars import ContextVar
lazy import difflib
lazy import shlex

logger = logging.getLogger("driftline")
# The parameters of the running command, by their Python names. Empty outside the command line.
command_options: ContextVar[Collection[str]] = ContextVar("command_options", default=())


class DriftlineError(ValueError):
    """An error that the caller can correct, as its message describes."""


class InputError(DriftlineError):
    """Rows or labels are invalid."""


class SettingError(DriftlineError):
    """An option or parameter is unknown or out of range."""


class KeywordError(SettingError, TypeError):
    """A call has an unknown keyword argument, or lacks a required one."""


class CheckpointError(DriftlineError):
    """A checkpoint cannot be written or loaded."""


class MissingExtraError(DriftlineError, ImportError):
    """The libraries of an optional extra are not installed."""


def format_option(name: str, value: object = None) -> str:
    """Spell the parameter `name`, with `value` unless it is None, as the caller would type it.

    >>> format_option("label_time"), format_option("nominal", ["zip"])
    ('label_time', "nominal=['zip']")
    >>> with command_options.set({"label_time", "nominal"}):
    ...     format_option("label_time"), format_option("nominal", ["zip code"])
    ('--label-time', "--nominal 'zip code'")
    """
    if name not in command_options.get():
        return name if value is None else f"{name}={value!r}"
    flag = name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{flag}" if value is False else f"--{flag}"
    return f"--{flag} {shlex.quote(','.join(map(str, value)) if isinstance(value, list) else str(value))}"


def describe_unknown_name(kind: str, name: str, known_names: Iterable[str]) -> str:
    """Return a message that no `kind` is called `name`, with the closest of `known_names`."""
    known_names = list(known_names)
    closest = difflib.get_close_matches(name, known_names, 1)
    hint = f"Did you mean {closest[0]}?" if closest else f"Choose from: {', '.join(known_names)}."
    return f"There is no {kind} named {name!r}. {hint}"


def build_unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> SettingError:
    """Return a `SettingError` that no `kind` is called `name`, with the closest of `known_names`."""
    return SettingError(describe_unknown_name(kind, name, known_names))


def validate_keywords(owner: str, keywords: Iterable[str], known_names: Collection[str]) -> None:
    """Raise `KeywordError` if one of the `keywords` passed to the callable `owner` is not in `known_names`."""
    for name in keywords:
        if name not in known_names:
            raise KeywordError(describe_unknown_name(f"parameter of {owner}", name, known_names))


@contextlib.contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import in the block to a `MissingExtraError` that says how to install `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"The module {error.name} is not installed; it comes with the extra '{extra}'. In a clone of Driftline, "
            f'run pip install ".[{extra}]"; or pip install "driftline[{extra}] @ git+URL", with its URL.'
        ) from None
