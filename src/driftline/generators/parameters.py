"""The parameters that generators share, and their validation from a function's annotations."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from driftline.config import Config, build_config, describe_setting, document_settings
from driftline.errors import SettingError, format_option, validate_keywords

type NonNegativeInt = Annotated[int, Meta(ge=0)]
type GeneratorSeed = Annotated[NonNegativeInt, describe_setting("The seed of every random choice.")]


def validate_arguments[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Validate and document the optional parameters of `function`, which are annotated as `Config` fields."""
    name, signature = function.__name__, inspect.signature(function)
    parameters = [parameter for parameter in signature.parameters.values() if parameter.default is not parameter.empty]
    fields = [(parameter.name, parameter.annotation, parameter.default) for parameter in parameters]
    config_type: Any = msgspec.defstruct(name, fields, bases=(Config,), frozen=True)

    @functools.wraps(function)
    def call_validated(*args: P.args, **kwargs: P.kwargs) -> R:
        validate_keywords(name, kwargs, signature.parameters)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        settings = {parameter.name: bound.arguments[parameter.name] for parameter in parameters}
        bound.arguments.update(msgspec.structs.asdict(build_config(config_type, name, **settings)))
        return function(*bound.args, **bound.kwargs)

    call_validated.__doc__ = document_settings(function.__doc__, config_type)
    return call_validated


def validate_dependent_range(name: str, value: int | None, low: int, high: int, **dependencies: int) -> None:
    """Raise `SettingError` unless the parameter `name` has a `value` of None or in [`low`, `high`].

    `dependencies` are the other parameters that determine the range.
    """
    if value is not None and not low <= value <= high:
        condition = " and ".join(format_option(*dependency) for dependency in dependencies.items())
        raise SettingError(f"{format_option(name)} must be in [{low:,}, {high:,}] with {condition}; got {value}.")
