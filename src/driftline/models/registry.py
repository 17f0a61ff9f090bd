"""The versions of a base model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from driftline.models.fitted_model import FittedModel, FittedModelState
from driftline.state import Count, State, require_valid


@dataclass(frozen=True)
class ModelVersion:
    """An installed base `model`, and its `number`, from 1."""

    number: int
    model: FittedModel


class ModelVersionState(State):
    """The stored form of a `ModelVersion`."""

    number: Count
    model: FittedModelState


class ModelRegistryState(State):
    """The stored form of a `ModelRegistry`."""

    latest_number: Count
    current: ModelVersionState | None
    previous: ModelVersionState | None


class ModelRegistry:
    """Holds the version that predicts, and its predecessor until that is released."""

    def __init__(self) -> None:
        self.latest_number = 0
        self._current: ModelVersion | None = None
        self._previous: ModelVersion | None = None

    @property
    def current_model(self) -> FittedModel | None:
        """The model that predicts; None before the first fit, and after `disable_current`."""
        return self._current.model if self._current else None

    @property
    def previous_model(self) -> FittedModel | None:
        """The model that the current one replaced, until `release_previous`."""
        return self._previous.model if self._previous else None

    def install_model(self, model: FittedModel) -> None:
        """Make `model` the current version."""
        self.latest_number += 1
        self._previous, self._current = self._current, ModelVersion(self.latest_number, model)

    def disable_current(self) -> None:
        """Remove the current version, which has failed to predict."""
        self._current = None

    def release_previous(self) -> None:
        """Remove the previous version."""
        self._previous = None

    def export_state(self) -> ModelRegistryState:
        """Return the versions for a checkpoint."""
        versions = (self._current, self._previous)
        states = (ModelVersionState(each.number, each.model.export_state()) if each else None for each in versions)
        return ModelRegistryState(self.latest_number, *states)

    @classmethod
    def from_state(cls, state: ModelRegistryState, load_model: Callable[[FittedModelState], FittedModel]) -> Self:
        """Return the registry in `state`, with each model from `load_model`."""
        registry, states = cls(), (state.current, state.previous)
        require_valid(all(each.number <= state.latest_number for each in states if each), "version number")
        registry.latest_number = state.latest_number
        registry._current, registry._previous = (
            ModelVersion(each.number, load_model(each.model)) if each else None for each in states
        )
        return registry
