"""The baseline classifiers, which ignore the features."""

from typing import Self

import numpy as np

from driftline.arrays import CodeArray, FloatArray, IntArray, Vector
from driftline.data.row_batch import LEARN, MISSING, PREDICT, RowBatch
from driftline.kernels import kernel
from driftline.models.classifier import Classifier, ClassifierState, ModelConfig
from driftline.state import State, require_valid


@kernel
def _run_schedule(
    class_weights: FloatArray,
    keeps_last_only: bool,
    labels: CodeArray,
    weights: FloatArray,
    steps: IntArray,
    predictions: CodeArray,
    probabilities: FloatArray,
) -> None:
    majority, total_weight = MISSING, 0.0
    for label in range(len(class_weights)):
        total_weight += class_weights[label]
        if class_weights[label] > 0 and (majority == MISSING or class_weights[label] > class_weights[majority]):
            majority = label
    for step in steps:
        row, label = step >> 2, labels[step >> 2]
        if step & PREDICT:
            predictions[row] = majority
            if len(probabilities) and majority != MISSING:
                for code in range(len(class_weights)):
                    probabilities[row, code] = class_weights[code] / total_weight
        if step & LEARN and label != MISSING:
            if keeps_last_only and majority != MISSING:
                class_weights[majority], total_weight, majority = 0.0, 0.0, MISSING
            class_weights[label] += weights[row]
            total_weight += weights[row]
            if majority == MISSING or (class_weights[label], majority) > (class_weights[majority], label):
                majority = label


class ClassCountsState(State, tag="class-counts"):
    """The learned weight of each class code."""

    class_weights: Vector[np.float64]


class BaselineState(State):
    """The stored form of a `Majority` or a `NoChange`."""

    classifier: ClassifierState
    parameters: ClassCountsState


class Majority(Classifier[ModelConfig]):
    """Predicts the class with the most weight so far.

    >>> Majority().test_then_train([[0]] * 4, ["a", "b", "b", "a"]).tolist()
    [None, 'a', 'a', 'b']
    """

    model_name, config_type = "majority", ModelConfig
    _keeps_last_only = False

    def _initialize_state(self) -> None:
        super()._initialize_state()
        self.class_weights: FloatArray = np.zeros(0)

    def run_schedule(self, batch: RowBatch, steps: IntArray, predictions: CodeArray, probabilities: FloatArray) -> None:
        """Run `steps` over the labels of `batch`, writing `predictions` and `probabilities`."""
        if len(self.class_weights) < len(self.schema.classes):
            self.class_weights = np.pad(self.class_weights, (0, len(self.schema.classes) - len(self.class_weights)))
        labels, weights = batch.labels, batch.weights
        _run_schedule(self.class_weights, self._keeps_last_only, labels, weights, steps, predictions, probabilities)

    @property
    def state_bytes(self) -> int:
        """The size of the class weights."""
        return self.class_weights.nbytes

    def export_parameters(self) -> ClassCountsState:
        """Return the class weights, without settings or schema."""
        return ClassCountsState(self.class_weights)

    def load_parameters(self, state: ClassCountsState) -> None:
        """Validate `state` against the schema, and replace the class weights with it."""
        require_valid(len(state.class_weights) <= len(self.schema.classes), "length of class_weights")
        self.class_weights = state.class_weights.copy()

    def export_state(self) -> BaselineState:
        """Return the model for a checkpoint."""
        return BaselineState(self._export_classifier(), self.export_parameters())

    @classmethod
    def from_state(cls, state: BaselineState) -> Self:
        """Return the model in `state`."""
        model = cls._from_classifier_state(state.classifier)
        model.load_parameters(state.parameters)
        return model


class NoChange(Majority):
    """Predicts the last label learned: the baseline to beat where labels are autocorrelated.

    >>> NoChange().test_then_train([[0]] * 4, ["a", "b", "b", "a"]).tolist()
    [None, 'a', 'b', 'b']
    """

    model_name = "no-change"
    _keeps_last_only = True
