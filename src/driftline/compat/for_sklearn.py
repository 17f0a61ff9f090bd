"""A Driftline model as a scikit-learn classifier."""

import copy
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from driftline.arrays import AnyArray, FloatArray
from driftline.compat.wrapped_model import clone_model
from driftline.data.columns import ColumnLike, Table, get_named_columns
from driftline.data.row_batch import MISSING
from driftline.data.vocabulary import ClassVocabulary
from driftline.errors import InputError, SettingError
from driftline.models.classifier import Classifier
from driftline.retraining.classifier import DeferredClassifier


class SklearnClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that learns rows in order with `model_`, a new model with the settings of `model`.

    >>> from driftline import NaiveBayes
    >>> SklearnClassifier(NaiveBayes()).fit([[0], [1], [8], [9]], ["low", "low", "high", "high"]).predict([[7]])
    array(['high'], dtype='<U4')
    """

    def __init__(self, model: Classifier[Any]) -> None:
        self.model = model

    def fit(self, X: Table, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Self:
        """Discard `model_`, then learn the rows `X` with the labels `y` and optional `sample_weight`."""
        self.__dict__.pop("model_", None)
        model = self.partial_fit(X, y, sample_weight=sample_weight).model_
        if not isinstance(model, DeferredClassifier):
            return self
        if model.registry.current_model is None and model.tracker.window_row_count:
            model.close_window()  # otherwise, fewer rows than one window yield no base model
            if task := model.prepare_rebuild():
                model.finish_rebuild(task())
        return self

    def partial_fit(
        self, X: Table, y: ColumnLike, classes: ColumnLike | None = None, sample_weight: ColumnLike | None = None
    ) -> Self:
        """Learn further rows `X`, with the labels `y` and optional `sample_weight`.

        The first call may declare `classes`. An undeclared class is added to `classes_` when it first appears.
        """
        if not hasattr(self, "model_"):
            return self._fit_new_model(X, y, classes, sample_weight)
        self.model_.learn(self._validate_rows(X), _require_labels(y), sample_weight)
        if len(self.model_.schema.classes) != len(self._class_indices):
            self._sort_classes(self.model_, self.classes_)
        return self

    def predict_proba(self, X: Table) -> FloatArray:
        """Return for each row of `X` the probability of each of `classes_`."""
        if not hasattr(self, "model_"):
            check_is_fitted(self)
        model_probabilities = self.model_.predict_proba(self._validate_rows(X))
        if self._is_model_order_sorted:
            return model_probabilities
        probabilities = np.zeros((len(model_probabilities), len(self.classes_)))
        probabilities[:, self._class_indices] = model_probabilities
        return probabilities

    def predict(self, X: Table) -> AnyArray:
        """Return the most probable class of each row of `X`, weighted by any `class_cost`; in a tie, the first."""
        probabilities = self.predict_proba(X)
        if isinstance(self.model_, DeferredClassifier) and self.model_.config.class_cost:
            probabilities[:, self._class_indices] *= self.model_.costs
        return self.classes_.take(probabilities.argmax(axis=1))

    def _fit_new_model(self, X: Table, y: ColumnLike, classes: ColumnLike | None, weights: ColumnLike | None) -> Self:
        model, rows = clone_model(self.model), self._validate_rows(X, reset=True)
        y = column_or_1d(_require_labels(y), warn=True)
        check_classification_targets(y)
        declared = np.unique(y if classes is None else classes)
        if len(set(map(ClassVocabulary().encode_value, declared))) < len(declared):
            raise InputError("y has labels that differ only in letter case or spaces. Encode them as integers.")
        model.learn(rows, y, weights)
        if not model.classes:
            raise InputError("No row can be learned: every sample_weight is zero, or y has no label.")
        self._sort_classes(model, declared)
        self.model_ = model
        return self

    def _sort_classes(self, model: Classifier[Any], declared: AnyArray) -> None:
        """Set `classes_` to the sorted union of `declared` and the classes of `model`, and record their indices."""
        encode_label = model.schema.classes.encode_value
        declared_codes = {encode_label(label, None) for label in declared}
        if undeclared := [label for code, label in enumerate(model.classes) if code not in declared_codes]:
            declared = np.append(declared, np.array(undeclared))
        self.classes_ = np.sort(declared)
        codes = np.array([encode_label(label, None) for label in self.classes_])
        self._class_indices = np.argsort(codes)[np.count_nonzero(codes == MISSING) :]
        self._is_model_order_sorted = np.array_equal(codes, np.arange(len(codes)))

    def _validate_rows(self, X: Any, reset: bool = False) -> Table:
        """Return `X` as input for the model; `reset` records its columns. Frames keep their column dtypes."""
        has_names = hasattr(self, "feature_names_in_")
        is_numeric_array = type(X) is np.ndarray and X.dtype.kind in "fiu" and X.size
        if is_numeric_array and not (reset or has_names) and X.shape[1:] == (self.n_features_in_,):
            return X  # `validate_data` is slower than predicting a small batch
        if not issparse(X) and (columns := get_named_columns(X)) is not None:
            if reset or not has_names or list(columns) != self.feature_names_in_.tolist():
                validate_data(self, X, reset=reset, skip_check_array=True)
            names = columns if reset or has_names else self.model_.schema.column_order
            return dict(zip(names, columns.values(), strict=True))
        if isinstance(X, list) and any(isinstance(cell, str) for cell in np.ravel(X[:1])):
            X = np.array(X, object)  # without `object`, NumPy would convert the numbers to strings
        return validate_data(self, X, reset=reset, dtype=None, accept_sparse="csr", ensure_all_finite=False)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return `model`, and if `deep` also the nested parameters that `set_params` accepts."""
        nested = dict(self.model.settings) if deep and isinstance(self.model, Classifier) else {}
        if isinstance(base := nested.get("base"), BaseEstimator):
            nested |= {f"base__{name}": value for name, value in base.get_params().items()}
        return {"model": self.model} | {f"model__{name}": value for name, value in nested.items()}

    def set_params(self, **params: Any) -> Self:
        """Set `params`. `model__NAME` is a model setting, and `model__base__NAME` a parameter of its base model."""
        changes, own_params = _split_params(params, "model__")
        super().set_params(**own_params)
        base_params, changes = _split_params(changes, "base__")
        if base_params:
            base = changes.get("base", getattr(self.model, "base", None))
            if not isinstance(base, BaseEstimator):
                raise SettingError(f"model__base__NAME requires base to be a scikit-learn estimator; got {base!r}.")
            changes["base"] = copy.deepcopy(base).set_params(**base_params)
        if changes:
            self.model = clone_model(self.model, **changes)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(copy.deepcopy(state))  # joblib may map arrays read-only, and kernels write to theirs

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.classifier_tags.poor_score = getattr(self.model, "name", None) in ("majority", "no-change", "vfdt")
        return tags


def _require_labels(y: ColumnLike | None) -> ColumnLike:
    if y is None:
        raise InputError("SklearnClassifier requires y to be passed, but the target y is None.")
    return y


def _split_params(params: dict[str, Any], prefix: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the `params` that start with `prefix`, with it removed, and the other `params`."""
    prefixed = {name.removeprefix(prefix): value for name, value in params.items() if name.startswith(prefix)}
    return prefixed, {name: value for name, value in params.items() if not name.startswith(prefix)}
