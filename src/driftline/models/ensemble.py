"""The combination of a base model's probabilities with those of an incremental companion."""

from typing import Any, NamedTuple, Self

import numpy as np

from driftline.arrays import CodeArray, FloatArray, IntArray, Matrix
from driftline.data.row_batch import LEARN, MISSING, NO_ROWS, PREDICT, RowBatch
from driftline.kernels import inlined, kernel
from driftline.kernels.numerics import compute_argmax
from driftline.models.classifier import Classifier
from driftline.state import Count, State, require_valid

# Rows of the statistics. COVARIANCE over DISAGREEMENT is the least-squares weight of the base model.
_COVARIANCE, _DISAGREEMENT, _CORRECT_COUNT, _PREDICTED_COUNT = range(4)
_INITIAL_WEIGHT, _MAX_WEIGHT = 0.3, 0.95
_MEMORY, _PRIOR_STRENGTH = 200, 10  # in squared disagreement, of which one row has at most 2
_PRECISION_DECAY, _PRECISION_EXPONENT = 0.995, 20  # a precision of 99% earns most of the weight, and 90% almost none
_WEIGHT_EXPONENT = 1.5  # least squares favours the base model more than error does, as the forest is overconfident


@kernel
def _record_top_predictions(probabilities: FloatArray, top_predictions: FloatArray) -> None:
    """Keep each row's two most probable classes, which is enough to score it when its label arrives."""
    for row in range(len(probabilities)):
        first, second, highest, second_highest = 0, 0, 0.0, 0.0
        for label in range(probabilities.shape[1]):
            probability = probabilities[row, label]
            if probability > highest:
                first, second, highest, second_highest = label, first, probability, highest
            elif probability > second_highest:
                second, second_highest = label, probability
        top = top_predictions[row]
        top[0], top[1], top[2], top[3] = first, second, highest, second_highest


def expand_top_predictions(top_predictions: FloatArray, class_count: int) -> FloatArray:
    """Return `top_predictions` as probabilities of `class_count` classes, with zero for those not recorded."""
    probabilities, rows = np.zeros((len(top_predictions), class_count)), np.arange(len(top_predictions))
    for rank in (1, 0):
        probabilities[rows, top_predictions[:, rank].astype(np.int64)] = top_predictions[:, rank + 2]
    return probabilities


@inlined
def _compute_base_weight(statistics: FloatArray, prediction: int) -> float:
    """Return the weight with the least recent squared error, raised where `prediction` has been precise."""
    overall = (statistics[_COVARIANCE, -1] + _INITIAL_WEIGHT) / (statistics[_DISAGREEMENT, -1] + 1)
    precision = statistics[_CORRECT_COUNT, prediction] / (statistics[_PREDICTED_COUNT, prediction] + 1)
    prior = min(max(overall, 0.0), 1.0)
    prior += (1 - prior) * precision**_PRECISION_EXPONENT
    covariance, disagreement = statistics[_COVARIANCE, prediction], statistics[_DISAGREEMENT, prediction]
    weight = (covariance + _PRIOR_STRENGTH * prior) / (disagreement + _PRIOR_STRENGTH)
    return min(max(weight, 0.0), _MAX_WEIGHT) ** _WEIGHT_EXPONENT


@inlined
def _update_statistics(
    statistics: FloatArray, base: FloatArray, top: FloatArray, prediction: int, label: int, weight: float
) -> None:
    covariance = disagreement = 0.0
    for other in range(len(base)):
        companion = top[2] if other == top[0] else top[3] if other == top[1] else 0.0
        covariance += ((other == label) - companion) * (base[other] - companion)
        disagreement += (base[other] - companion) ** 2
    decay = 1 / (1 + weight * disagreement / _MEMORY)  # only disagreement decays them, so a rare class keeps its own
    for column in (prediction, statistics.shape[1] - 1):
        statistics[_COVARIANCE, column] = (statistics[_COVARIANCE, column] + weight * covariance) * decay
        statistics[_DISAGREEMENT, column] = (statistics[_DISAGREEMENT, column] + weight * disagreement) * decay
    correct_count = statistics[_CORRECT_COUNT, prediction]
    statistics[_CORRECT_COUNT, prediction] = correct_count * _PRECISION_DECAY + (prediction == label)
    statistics[_PREDICTED_COUNT, prediction] = statistics[_PREDICTED_COUNT, prediction] * _PRECISION_DECAY + 1


@kernel
def _blend_rows(
    statistics: FloatArray,
    base: FloatArray,
    base_predictions: CodeArray,
    is_base_class: FloatArray,
    top_predictions: FloatArray,
    labels: CodeArray,
    weights: FloatArray,
    steps: IntArray,
    probabilities: FloatArray,
) -> None:
    for step in steps:
        row, top = step >> 2, top_predictions[step >> 2]
        if step & PREDICT:
            base_weight, base_class_mass = _compute_base_weight(statistics, base_predictions[row]), 0.0
            for label in range(len(is_base_class)):
                base_class_mass += is_base_class[label] * probabilities[row, label]
            base_mass = base_weight * base_class_mass if top[2] > 0 else 1.0
            for label in range(len(is_base_class)):
                removed = base_weight * is_base_class[label] * probabilities[row, label]
                probabilities[row, label] += base_mass * base[row, label] - removed
        if step & LEARN and labels[row] != MISSING and is_base_class[labels[row]] and top[2] > 0:
            _update_statistics(statistics, base[row], top, base_predictions[row], labels[row], weights[row])


class BaseOutput(NamedTuple):
    """The base model's `probabilities` and `predictions` for a batch, and the `classes` that it knows."""

    probabilities: FloatArray
    predictions: CodeArray
    classes: CodeArray

    @classmethod
    def from_probabilities(cls, probabilities: FloatArray, classes: CodeArray, costs: FloatArray | None) -> Self:
        """Return the output of a model of `classes`, which predicts by `probabilities` times any class `costs`."""
        predictions = np.empty(len(probabilities), np.int32)
        compute_argmax(probabilities if costs is None else probabilities * costs, predictions)
        return cls(probabilities, predictions, classes)


class EnsembleState(State):
    """The stored form of an `Ensemble`, without its companion."""

    statistics: Matrix[np.float64]
    companion_classes: list[Count]


class Ensemble:
    """Weights a base model against a companion for the classes that the base model knows.

    Args:
        companion: An incremental learner, which predicts alone while there is no base model.
        always_learns: Whether it also runs while there is one.
        has_vote: Whether its probabilities are then blended in.
    """

    def __init__(self, companion: Classifier[Any], always_learns: bool, has_vote: bool) -> None:
        self._companion, self._always_learns = companion, always_learns
        self.is_blending = always_learns and has_vote
        self.companion_classes: list[int] = []  # the first two classes that the companion has learned
        self._statistics: FloatArray = np.zeros((4, 1))  # a column for each base prediction, then one for all

    def run_schedule(
        self,
        batch: RowBatch,
        steps: IntArray,
        predictions: CodeArray,
        top_predictions: FloatArray,
        base: BaseOutput | None,
        costs: FloatArray | None,
    ) -> FloatArray:
        """Run `steps` over `batch`, write `predictions` by any class `costs`, and return the probabilities.

        The companion's `top_predictions` are written for the predicted rows, and read for the learned ones. `base` is
        the base model's output, for the learned rows too if `is_blending`.
        """
        if base and not self._always_learns:
            predictions[:] = base.predictions
            return base.probabilities
        probabilities = np.zeros((len(predictions), len(self._companion.schema.classes)))
        self._companion.run_schedule(batch, steps, predictions, probabilities)
        _record_top_predictions(probabilities, top_predictions)
        one_class_rows = NO_ROWS if len(self.companion_classes) > 1 else self._track_classes(batch.labels, steps)
        if base and self.is_blending:
            weights = np.ones(batch.row_count) if costs is None else np.append(costs, 1)[batch.labels]
            members = base.probabilities, base.predictions, self._mark_base_classes(base), top_predictions
            _blend_rows(self._statistics, *members, batch.labels, weights, steps, probabilities)
            if len(one_class_rows) and len(base.classes) > 1:  # a companion that knows one class has no vote
                probabilities[one_class_rows] = base.probabilities[one_class_rows]
        elif base and len(base.classes) > 1:
            probabilities = base.probabilities
        elif base:  # nor has a base model of one class, once the companion knows more
            probabilities[one_class_rows] = base.probabilities[one_class_rows]
        compute_argmax(probabilities if costs is None else probabilities * costs, predictions)
        return probabilities

    def _track_classes(self, labels: CodeArray, steps: IntArray) -> IntArray:
        """Update `companion_classes`, and return the rows that `steps` predict before it has two entries."""
        learned = np.where(steps & LEARN, labels[steps >> 2], MISSING)
        self.companion_classes = self.companion_classes or learned[learned != MISSING][:1].tolist()
        for index in np.flatnonzero(~np.isin(learned, [MISSING, *self.companion_classes]))[:1]:
            self.companion_classes.append(int(learned[index]))
            steps = steps[: index + 1]
        return steps[steps & PREDICT > 0] >> 2

    def _mark_base_classes(self, base: BaseOutput) -> FloatArray:
        """Return 1 for each class that `base` knows and 0 for any other, and add statistics for new classes."""
        is_base_class, statistics = np.zeros(base.probabilities.shape[1]), self._statistics
        is_base_class[base.classes] = 1
        if (added_count := len(is_base_class) + 1 - statistics.shape[1]) > 0:
            self._statistics = np.hstack([statistics[:, :-1], np.zeros((4, added_count)), statistics[:, -1:]])
        return is_base_class

    def discount_base_statistics(self) -> None:
        """Discount the record of the previous base model when a new one is installed."""
        self._statistics[[_COVARIANCE, _DISAGREEMENT]] *= 0.1

    def export_state(self) -> EnsembleState:
        """Return the statistics for a checkpoint."""
        return EnsembleState(self._statistics, self.companion_classes)

    @classmethod
    def from_state(cls, state: EnsembleState, companion: Classifier[Any], always_learns: bool, has_vote: bool) -> Self:
        """Return the ensemble in `state`. `companion`, `always_learns` and `has_vote` are the constructor's."""
        ensemble, (row_count, column_count) = cls(companion, always_learns, has_vote), state.statistics.shape
        require_valid(row_count == 4 and 1 <= column_count <= len(companion.schema.classes) + 1, "ensemble statistics")
        ensemble._statistics, ensemble.companion_classes = state.statistics, state.companion_classes
        return ensemble
