"""All that is particular to a user's scikit-learn-style estimator: constructing, fitting and restoring it."""

import importlib
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from sklearn.base import clone
lazy from sklearn.ensemble import HistGradientBoostingClassifier
lazy from sklearn.tree import DecisionTreeClassifier
lazy from sklearn.utils.validation import has_fit_parameter

from driftline.arrays import FloatArray
from driftline.data.row_batch import RowBatch
from driftline.data.schema import Schema
from driftline.errors import SettingError, format_option, logger
from driftline.models.estimator_input import EstimatorInput, FrameInput, MatrixInput, PositionalInput
from driftline.models.fitted_model import Estimator, FittedModel, FittedModelState
from driftline.state import EstimatorPlaceholder, is_in_range, require_valid

_COLUMN_STEPS = ("ColumnTransformer", "FunctionTransformer", "Encoder", "Vectorizer")


def is_builtin_base(base: object) -> bool:
    """Return whether the setting `base` names one of Driftline's own estimators."""
    return base is None or base in ("tree", "boosted")


def build_estimator(base: object) -> Estimator:
    """Return the estimator that `base` gives: "tree", "boosted", "module:name", a class, a factory or an estimator."""
    if base is None or base == "tree":
        return DecisionTreeClassifier(min_samples_leaf=5, ccp_alpha=0.001)
    if base == "boosted":  # without the penalty, a class with a few rows makes the boosting diverge
        return HistGradientBoostingClassifier(
            max_iter=60, min_samples_leaf=5, max_leaf_nodes=15, l2_regularization=1.0, early_stopping=False
        )
    estimator, option = base, format_option("base")
    if isinstance(base, str):
        module_name, _, name = base.partition(":")
        try:
            estimator = getattr(importlib.import_module(module_name), name)
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            raise SettingError(f"{option} must be tree, boosted or module:name; {base!r} raised: {error}.") from None
    if isinstance(estimator, type) or (callable(estimator) and not hasattr(estimator, "fit")):
        try:
            estimator = estimator()
        except TypeError as error:
            raise SettingError(f"{option} must be callable without arguments; {base!r} raised: {error}.") from None
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise SettingError(f"{option} must have the methods fit and predict; got {base!r}.")
    return estimator


def _get_parameters(estimator: Estimator) -> dict[str, Any]:
    return estimator.get_params(deep=True) if hasattr(estimator, "get_params") else {}


def _needs_frame(estimator: Estimator) -> bool:
    """Return whether `estimator` has a step that may select columns by name, or encode text itself."""
    steps = [type(step) for step in _get_parameters(estimator).values() if hasattr(step, "transform")]
    return any(step.__name__.endswith(_COLUMN_STEPS) or not step.__module__.startswith("sklearn.") for step in steps)


def _allows_nan(estimator: Estimator) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and estimator.__sklearn_tags__().input_tags.allow_nan


@dataclass(frozen=True)
class EstimatorAdapter:
    """Makes `FittedModel`s from a user's estimator.

    Attributes:
        template: The estimator, which is cloned for each fit and never changed.
        schema: The schema of the rows.
        seed: The value of any `random_state` that the user left unset.
    """

    template: Estimator
    schema: Schema
    seed: int

    def fit_model(self, batch: RowBatch, costs: FloatArray | None = None) -> FittedModel:
        """Fit a clone on the labelled rows of `batch`, weighted by any class `costs`. Nothing else is changed."""
        estimator = self._clone_template(parameters := _get_parameters(self.template))
        # Classes are passed as 0, 1, ... in the order of their labels, which XGBoost requires, and which makes "1" the
        # positive class. Only an estimator that names classes in its parameters gets the labels themselves.
        codes, indices = np.unique(batch.labels, return_inverse=True)
        labels = np.array([self.schema.classes.values[code] for code in codes])
        order = np.argsort(labels, kind="stable")
        uses_labels = any(key.endswith("class_weight") and isinstance(value, dict) for key, value in parameters.items())
        targets = labels[indices] if uses_labels else np.argsort(order)[indices]

        estimator_input: EstimatorInput = FrameInput(self.schema.feature_names)
        if not _needs_frame(estimator):
            estimator_input = MatrixInput.from_training_rows(batch, _allows_nan(estimator))
        weights = batch.weights if costs is None else batch.weights * costs[batch.labels]
        is_weighted = np.ptp(weights) > 0 and has_fit_parameter(estimator, "sample_weight")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # a small window is not a regression
            features = estimator_input.build_features(batch, self.schema)
            estimator.fit(features, targets, **({"sample_weight": weights} if is_weighted else {}))
        classes = codes[order].astype(np.int32)
        class_costs = costs[classes] if is_weighted and costs is not None else None
        return FittedModel(estimator, self.schema, estimator_input, classes, batch, class_costs)

    def _clone_template(self, parameters: dict[str, Any]) -> Estimator:
        estimator = clone(self.template, safe=False)
        if unseeded := [name for name, value in parameters.items() if name.endswith("random_state") and value is None]:
            estimator.set_params(**dict.fromkeys(unseeded, self.seed % 2**31))
        for step in (estimator, *_get_parameters(estimator).values()):
            is_lightgbm = type(step).__module__ == "lightgbm.sklearn"
            if is_lightgbm and not {"verbose", "verbosity"} & _get_parameters(step).keys():
                step.set_params(verbose=-1)  # it otherwise prints a hundred lines at every rebuild
        return estimator

    def wrap_fitted_template(self) -> FittedModel | None:
        """Return the template as a model, and add its classes to the schema; None if the user has not fitted it."""
        if not hasattr(self.template, "classes_"):
            return None
        if self.schema.is_reduced:
            options = f"{format_option('base')} cannot be combined with {format_option('reduce')}"
            raise SettingError(f"A fitted {options}, because it needs its own columns.")
        names = getattr(self.template, "feature_names_in_", None)
        estimator_input = PositionalInput() if names is None else FrameInput([str(name) for name in names])
        classes = self.schema.classes.encode_column(self.template.classes_)
        return FittedModel(self.template, self.schema, estimator_input, classes, RowBatch.create_empty())

    def load_fitted_model(self, state: FittedModelState, costs: FloatArray | None) -> FittedModel:
        """Return the model in `state`. If its estimator fails to load or has changed, refit it with class `costs`."""
        training = self.schema.load_labelled_batch(state.training)
        require_valid(len(state.classes) and is_in_range(state.classes, 0, len(self.schema.classes)), "base classes")
        if isinstance(state.input, MatrixInput):
            shape = len(state.input.medians), len(state.input.indicator_codes)
            require_valid(shape == (training.numbers.shape[1], training.codes.shape[1]), "base model input")
        model = FittedModel(self.template, self.schema, state.input, state.classes, training, state.class_costs)
        if state.estimator is None:
            return model
        try:
            model.estimator = state.estimator.load()
            if not isinstance(model.estimator, EstimatorPlaceholder):
                _validate_loaded_model(model, state.probe_probabilities)
        except Exception as error:  # another version of its library may raise anything
            message = "The base model was not loaded, and is fitted again on its %s rows: %s."
            logger.warning(message, training.row_count, str(error).rstrip("."))
            return self.fit_model(training, costs)
        model.exported_state = state
        return model


def _validate_loaded_model(model: FittedModel, expected: FloatArray | None) -> None:
    if isinstance(model.input, MatrixInput):
        column_count = model.input.column_count
        require_valid(getattr(model.estimator, "n_features_in_", column_count) == column_count, "n_features_in_")
    if expected is None or not np.allclose(model.compute_probe_probabilities(), expected, atol=1e-6, equal_nan=True):
        raise ValueError("its probabilities differ from those that were saved")
