"""A fitted base model, which predicts encoded rows."""

import pickle
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftline.arrays import BoolArray, CodeArray, FloatArray, Matrix, Vector
from driftline.data.row_batch import RowBatch, RowBatchState
from driftline.data.schema import Schema
from driftline.models.estimator_input import EstimatorInput, MatrixInput
from driftline.state import State, StoredEstimator

type Estimator = Any  # an object with `fit` and `predict`, and perhaps any other part of scikit-learn's interface

_DECISION_TREE_TYPE = ("sklearn.tree._classes", "DecisionTreeClassifier")
_PROBE_ROW_COUNT = 50


class BasePredictionError(Exception):
    """The user's estimator raised while predicting."""


class FittedModelState(State):
    """The stored form of a `FittedModel`, which `EstimatorAdapter.load_fitted_model` validates."""

    estimator: StoredEstimator | None  # None for the base that came fitted, which is stored as a setting
    probe_probabilities: Matrix[np.float64] | None  # of the first training rows, to detect a changed library
    input: EstimatorInput
    classes: Vector[np.int32]
    training: RowBatchState
    class_costs: Vector[np.float64] | None


@dataclass(eq=False)
class FittedModel:
    """A fitted estimator, with the conversion of its input and output.

    Attributes:
        estimator: The estimator.
        schema: The schema of the rows that it is given.
        input: How rows become its input.
        classes: The class code of each of its outputs.
        training: The rows that it was fitted on, for fitting it again; empty if it came fitted.
        class_costs: The weight that the fit gave each of `classes`, if any.
        exported_state: The cached result of `export_state`, as the model never changes.
    """

    estimator: Estimator
    schema: Schema
    input: EstimatorInput
    classes: CodeArray
    training: RowBatch
    class_costs: FloatArray | None = None
    exported_state: FittedModelState | None = field(default=None, repr=False)

    def predict_proba(self, batch: RowBatch) -> FloatArray:
        """Return the probability of each of the schema's classes for each row of `batch`.

        Raises:
            BasePredictionError: If the estimator raises.
        """
        probabilities = np.zeros((batch.row_count, len(self.schema.classes)))
        if len(self.classes) == 1:
            probabilities[:, self.classes[0]] = 1.0
        elif batch.row_count:
            try:
                outputs = self._call_estimator(batch.pad_columns(*self.schema.shape))
                if self.class_costs is not None:  # undo the weighting of the training rows
                    outputs = outputs / self.class_costs
                    outputs /= outputs.sum(axis=1, keepdims=True)
                probabilities[:, self.classes] = outputs
            except Exception as error:
                raise BasePredictionError(f"{type(error).__name__}: {error}") from error
        return probabilities

    def _call_estimator(self, batch: RowBatch) -> FloatArray:
        estimator, estimator_type = self.estimator, type(self.estimator)
        is_tree = (estimator_type.__module__, estimator_type.__name__) == _DECISION_TREE_TYPE
        if is_tree and isinstance(self.input, MatrixInput):
            # For a few rows, scikit-learn's input validation takes fifty times as long as its tree.
            return estimator.tree_.predict(self.input.build_features(batch, self.schema, np.float32))
        features = self.input.build_features(batch, self.schema)
        if hasattr(estimator, "predict_proba"):
            return estimator.predict_proba(features)
        output_labels = np.asarray(getattr(estimator, "classes_", np.arange(len(self.classes))))
        return np.ravel(estimator.predict(features))[:, None] == output_labels

    def find_errors(self, batch: RowBatch, costs: FloatArray | float = 1.0) -> BoolArray:
        """Return which labelled rows of `batch` it misclassifies, when probabilities are scaled by class `costs`."""
        return (self.predict_proba(batch) * costs).argmax(axis=1) != batch.labels

    def compute_probe_probabilities(self) -> FloatArray:
        """Return the probabilities of `classes` for the first training rows."""
        return self.predict_proba(self.training.take(slice(_PROBE_ROW_COUNT)))[:, self.classes]

    @property
    def nbytes(self) -> int:
        """The size of the training rows and of the pickled estimator."""
        try:
            return self.training.nbytes + len(pickle.dumps(self.estimator))
        except pickle.PicklingError, AttributeError, TypeError:  # such as an estimator that holds a lambda
            return self.training.nbytes

    def export_state(self) -> FittedModelState:
        """Return the model for a checkpoint or a journal."""
        if self.exported_state is None:
            estimator = StoredEstimator.from_estimator(self.estimator) if self.training.row_count else None
            try:
                probe = self.compute_probe_probabilities()
            except BasePredictionError:
                probe = None
            training = self.training.export_state()
            self.exported_state = FittedModelState(
                estimator, probe, self.input, self.classes, training, self.class_costs
            )
        return self.exported_state
