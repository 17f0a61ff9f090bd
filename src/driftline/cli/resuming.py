"""How `run`, `serve` and `consume` start: from their options, or from a checkpoint whose options cannot change."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Context

from driftline.cli.options import ModelOptions, declare_option, drop_unset, split_names
from driftline.errors import SettingError, format_option
lazy from driftline.backtest.replay import Replay
lazy from driftline.checkpoint.archive import open_checkpoint, validate_savable
lazy from driftline.models.classifier import Classifier
lazy from driftline.monitor import Monitor
lazy from driftline.runtime.durable_runtime import DurableRuntime

_MODEL_OPTIONS = ("model", "base", "set", "reduce", "nominal")  # immutable once there is a model


@dataclass
class ResumeOptions:
    """The options for loading a checkpoint."""

    resume: Annotated[str | None, declare_option("FILE", "Continue from a checkpoint, with its settings.")] = None
    trust: Annotated[list[str] | None, declare_option("TYPE", "Your own types that the checkpoint may load.")] = None

    def __post_init__(self) -> None:
        if self.trust:
            sys.path.append(os.getcwd())  # for the user's own module


def select_explicit(context: Context, options: dict[str, Any]) -> dict[str, Any]:
    """Return the `options` that the user passed to the command of `context`."""
    sources = {name: context.get_parameter_source(name) for name in options}
    return {name: options[name] for name, source in sources.items() if source and source.name != "DEFAULT"}


class Launcher:
    """Creates or resumes the monitor or replay of a command.

    Args:
        context: The running command.
        model_options: The options of a new model.
        settings: An `EngineOptions` or a `ReplayOptions`.
        source: The checkpoint to start from, if any.
        options: `model`, and any further options to store in a checkpoint.
    """

    def __init__(
        self, context: Context, model_options: ModelOptions, settings: object, source: ResumeOptions, **options: Any
    ) -> None:
        self._model_options, self._settings = model_options, vars(settings)
        self._resume_path, self._trust = source.resume, split_names(source.trust)
        self._options = options | vars(model_options) | self._settings
        self._explicit_options = select_explicit(context, self._options)

    def create_facade[F: (Monitor, Replay)](self, facade_type: type[F], **defaults: Any) -> tuple[F, dict[str, Any]]:
        """Return a `facade_type` and its checkpoint metadata, which has at least `options`.

        One that --resume names continues as it was. Otherwise it is new, with the command's settings over `defaults`,
        and has the model that --resume names or a new one.
        """
        options = self._options
        if self._resume_path:
            checkpoint = open_checkpoint(self._resume_path, self._trust)
            model = getattr(checkpoint.content, "model", checkpoint.content)
            if not isinstance(model, Classifier):
                raise SettingError(f"--resume requires a model; {self._resume_path} holds a {type(model).__name__}.")
            stored = self._complete_options(model, checkpoint.metadata.get("options", {}))
            stored |= {"resume": self._resume_path} if "resume" in options else {}
            if isinstance(checkpoint.content, facade_type):
                self._configure_model(model, stored, options)
                return checkpoint.content, checkpoint.metadata | {"options": options | stored}
            self._configure_model(model, stored, _MODEL_OPTIONS)
            options = options | {"model": stored["model"], "reduce": model.config.reduce}
        else:
            nominal = {"nominal": split_names(options["nominal"])} if options.get("nominal") else {}
            model = self._model_options.build_model(options["model"], self._settings, **nominal)
        return facade_type(model, **defaults | drop_unset(self._settings)), {"options": options}

    def open_runtime(self, state: str, default_budget: float | None = None, **arguments: Any) -> DurableRuntime:
        """Return the runtime of the directory `state`, with further `arguments`. A new monitor has `default_budget`."""

        def create_monitor() -> tuple[Monitor, dict[str, Any]]:
            monitor, metadata = self.create_facade(Monitor, budget=default_budget)
            validate_savable(monitor.model.stored_base)
            return monitor, metadata["options"] | {"budget": monitor.engine.sampler.rate}

        def configure_monitor(monitor: Monitor, stored: dict[str, Any]) -> None:
            model = cast(Classifier[Any], monitor.model)
            self._configure_model(model, self._complete_options(model, stored), self._options)

        arguments |= {"configure_monitor": configure_monitor, "trust": self._trust}
        return DurableRuntime(Path(state), create_monitor, **arguments)

    @staticmethod
    def _complete_options(model: Classifier[Any], stored: dict[str, Any]) -> dict[str, Any]:
        """Return the `stored` options, with those that `model` itself records where they are missing."""
        return {"model": model.name, "reduce": model.config.reduce} | drop_unset(stored)

    def _configure_model(self, model: Classifier[Any], stored: dict[str, Any], fixed_names: Iterable[str]) -> None:
        """Reject an explicit option in `fixed_names` that differs from `stored`, and set the threads of `model`."""
        for name in fixed_names:
            if name != "threads" and self._explicit_options.get(name, value := stored.get(name)) != value:
                detail = "" if value is None else f": it has {format_option(name, value)}"
                option = format_option(name)
                raise SettingError(f"{option} cannot change in a saved state{detail}. Leave {option} out.")
        if "threads" in model.settings:  # a property of this machine, not of the saved state
            model.update_config(threads=self._model_options.threads)
