"""Validation and cloning of the model that an adapter wraps."""

import copy
from typing import Any

from driftline.errors import SettingError
from driftline.models.classifier import Classifier


def validate_model(model: object) -> Classifier[Any]:
    """Return `model`. Raise `SettingError` unless it is an instance of a Driftline model."""
    if not isinstance(model, Classifier):
        raise SettingError(f"model must be a Driftline model, such as dl.HoeffdingTree(); got {model!r}.")
    return model


def clone_model(model: object, **changes: object) -> Classifier[Any]:
    """Return a clone of `model` with `changes`. The settings are copied, so that a fitted `base` is not shared."""
    model = validate_model(model)
    return model.clone(**copy.deepcopy(model.settings | changes))
