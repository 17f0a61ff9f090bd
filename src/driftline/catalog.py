"""Construction of models from their command-line names."""

from collections.abc import Callable
from typing import Any

from driftline.config import get_declarations
from driftline.errors import SettingError, build_unknown_name_error, format_option
from driftline.learners.adaptive import AdaptiveTree
from driftline.learners.baselines import Majority, NoChange
from driftline.learners.bayes import NaiveBayes
from driftline.learners.cvfdt import CVFDT
from driftline.learners.efdt import EFDT
from driftline.learners.forest import AdaptiveForest
from driftline.learners.hoeffding import HoeffdingTree
from driftline.models.classifier import Classifier
lazy from driftline.models.estimator_adapter import build_estimator
lazy from driftline.retraining.classifier import DeferredClassifier
lazy from driftline.retraining.config import POLICY_NAMES

LEARNERS: dict[str, Callable[..., Classifier[Any]]] = {
    "naive-bayes": NaiveBayes,
    "hoeffding-tree": HoeffdingTree,
    "vfdt": HoeffdingTree.vfdt,
    "cvfdt": CVFDT,
    "adaptive-tree": AdaptiveTree,
    "efdt": EFDT,
    "forest": AdaptiveForest,
    "majority": Majority,
    "no-change": NoChange,
}


def list_parameters(name: str) -> list[str]:
    """Return the names of the settings of the model `name`."""
    if name not in LEARNERS and name not in POLICY_NAMES:
        raise build_unknown_name_error("model", name, [*POLICY_NAMES, *LEARNERS])
    factory: Any = LEARNERS.get(name) or DeferredClassifier
    return list(get_declarations(getattr(factory, "__self__", factory).config_type))


def build_model(
    name: str, parameters: dict[str, Any], *, base: object = None, window: object = None, threads: int | None = None
) -> Classifier[Any]:
    """Return a new model.

    Args:
        name: A learner or a policy, as `--model` names it.
        parameters: Its settings as named in Python, and `base.KEY` for those of a policy's base model.
        base: A policy's base model.
        window: A policy's window.
        threads: The thread count, for a model that has that setting.
    """
    known_names = list_parameters(name)
    settings = {key: value for key, value in parameters.items() if not key.startswith("base.")}
    base_parameters = {key.removeprefix("base."): value for key, value in parameters.items() if key not in settings}
    for key in settings.keys() - known_names:
        raise build_unknown_name_error(f"parameter of {name}", key, known_names)
    if "threads" in known_names:
        settings.setdefault("threads", threads)
    if name in LEARNERS:
        if base or base_parameters:
            hint = f"Remove {format_option('base')}, or choose a policy."
            raise SettingError(f"{name} is an incremental learner and has no base model. {hint}")
        return LEARNERS[name](**settings)
    if isinstance(window, str) and window.isdecimal():
        window = int(window)
    if base_parameters:
        base = _set_parameters(build_estimator(base), base_parameters)
    return DeferredClassifier(**{"policy": name, "base": base, **({"window": window} if window else {}), **settings})


def _set_parameters(estimator: Any, parameters: dict[str, Any]) -> object:
    known_parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    for key in parameters.keys() - known_parameters.keys():
        raise build_unknown_name_error("parameter of the base model", key, known_parameters)
    return estimator.set_params(**parameters)
