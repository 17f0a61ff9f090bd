"""The types that a checkpoint can hold. A tag is part of the file format, whatever the class is called."""

import functools
import importlib
import re
import typing
from typing import Any

from driftline import summaries
from driftline.checkpoint.codecs import Json, StateDecoder, StateEncoder
from driftline.errors import CheckpointError

_SUMMARY_NAMES = [name for name, value in vars(summaries).items() if isinstance(value, type)]
# Each class is imported on first use, so that loading a tree does not import the engine.
_CLASS_PATHS = {
    "majority": "learners.baselines:Majority",
    "no-change": "learners.baselines:NoChange",
    "naive-bayes": "learners.bayes:NaiveBayes",
    "hoeffding-tree": "learners.hoeffding:HoeffdingTree",
    "cvfdt": "learners.cvfdt:CVFDT",
    "adaptive-tree": "learners.adaptive:AdaptiveTree",
    "efdt": "learners.efdt:EFDT",
    "forest": "learners.forest:AdaptiveForest",
    "deferred-classifier": "retraining.classifier:DeferredClassifier",
    "monitor": "monitor:Monitor",
    "replay": "backtest.replay:Replay",
    "adwin": "detectors:ADWIN",
    "ddm": "detectors:DDM",
    "page-hinkley": "detectors:PageHinkley",
    # A summary's tag is its public name, in lower case with hyphens.
    **{re.sub("(?<=[a-z])(?=[A-Z])", "-", name).lower(): f"summaries:{name}" for name in _SUMMARY_NAMES},
}
_TAGS_BY_CLASS_NAME = {path.partition(":")[2]: tag for tag, path in _CLASS_PATHS.items()}
_TAGS_WITH_MODEL = ("monitor", "replay")  # the model is stored beside their state, and passed to `from_state`


@functools.cache
def _import_class(tag: str) -> Any:
    module_name, _, class_name = _CLASS_PATHS[tag].partition(":")
    return getattr(importlib.import_module(f"driftline.{module_name}"), class_name)


@functools.cache
def _get_state_type(tag: str) -> type:
    return typing.get_type_hints(_import_class(tag).export_state)["return"]


def encode_content(content: Any, encoder: StateEncoder) -> Json:
    """Return the tag and state of `content` as JSON, adding its arrays and estimators to `encoder`."""
    tag = _TAGS_BY_CLASS_NAME.get(type(content).__name__)
    if tag is None or type(content) is not _import_class(tag):
        expected = "a Driftline model, monitor, detector or summary"
        raise CheckpointError(f"Only {expected} can be saved; got a {type(content).__name__}.")
    model = {"model": encode_content(content.model, encoder)} if tag in _TAGS_WITH_MODEL else {}
    return {"type": tag, **model, "state": encoder.encode_state(content.export_state())}


def decode_content(data: Json, decoder: StateDecoder) -> Any:
    """Return the validated component that `encode_content` encoded as `data`, with its arrays from `decoder`."""
    tag = data["type"]
    model = [decode_content(data["model"], decoder)] if tag in _TAGS_WITH_MODEL else []
    return _import_class(tag).from_state(decoder.decode_state(data["state"], _get_state_type(tag)), *model)
