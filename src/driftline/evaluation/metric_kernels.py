"""The kernels that add labelled predictions to running counts."""

import math

from driftline.arrays import CodeArray, FloatArray
from driftline.data.row_batch import MISSING
from driftline.kernels import kernel

# Columns of a prediction record: all that scoring needs of a prediction, however late its label arrives.
PREDICTION, BASE_PREDICTION, SCORE_BIN, PREVIOUS_LABEL, MAJORITY_LABEL, RECORD_WIDTH = range(6)
# Rows of `class_counts`, and entries of `totals`.
ACTUAL, PREDICTED, CORRECT = range(3)
SCORED, NO_CHANGE_CORRECT, MAJORITY_CORRECT, BASE_SCORED, BASE_CORRECT, TOTAL_COUNT = range(6)

SCORE_BIN_COUNT = 512
_MEDIAN_LOGIT = 4.0  # half of the bins lie within this distance of even odds


@kernel
def assign_score_bins(probabilities: FloatArray, classes: CodeArray, records: CodeArray) -> None:
    """Bin each row of `records` by its odds of class 1 against 0. `classes` names the columns of `probabilities`."""
    for row in range(len(records)):
        negative, positive = 1e-150, 1e-150
        for column in range(probabilities.shape[1]):
            if classes[column] == 0:
                negative += probabilities[row, column]
            else:
                positive += probabilities[row, column]
        logit = math.log(positive / negative)
        score = logit / (_MEDIAN_LOGIT + abs(logit)) if math.isfinite(logit) else 0.0
        records[row, SCORE_BIN] = int((score + 1) * SCORE_BIN_COUNT / 2)


@kernel
def update_baselines(
    labels: CodeArray, weights: FloatArray, baselines: CodeArray, class_weights: FloatArray, records: CodeArray
) -> None:
    """Write the `baselines` to `records`, and update them and `class_weights` with `labels` and `weights`."""
    previous, majority = baselines[0], baselines[1]
    for row in range(len(labels)):
        label = labels[row]
        if label != MISSING:
            records[row, PREVIOUS_LABEL], records[row, MAJORITY_LABEL] = previous, majority
            class_weights[label] += weights[row]
            if majority == MISSING or (class_weights[label], majority) > (class_weights[majority], label):
                majority = label
            previous = label
    baselines[0], baselines[1] = previous, majority


@kernel
def accumulate_counts(
    labels: CodeArray,
    records: CodeArray,
    weights: FloatArray,
    confusion: FloatArray,
    class_counts: FloatArray,
    totals: FloatArray,
    score_histogram: FloatArray,
) -> None:
    """Add `records` against `labels` to `confusion`, `class_counts`, `totals` and `score_histogram`.

    A negative entry of `weights` removes a row again. An empty `confusion` or `score_histogram` is skipped.
    """
    for row in range(len(labels)):
        label, prediction, weight = labels[row], records[row, PREDICTION], weights[row]
        if label == MISSING:
            continue
        totals[SCORED] += -1 if weight < 0 else 1
        totals[NO_CHANGE_CORRECT] += weight * (label == records[row, PREVIOUS_LABEL])
        totals[MAJORITY_CORRECT] += weight * (label == records[row, MAJORITY_LABEL])
        totals[BASE_SCORED] += weight * (records[row, BASE_PREDICTION] != MISSING)
        totals[BASE_CORRECT] += weight * (records[row, BASE_PREDICTION] == label)
        class_counts[ACTUAL, label] += weight
        if score_histogram.shape[1]:
            score_histogram[label, records[row, SCORE_BIN]] += weight
        if prediction != MISSING:
            class_counts[PREDICTED, prediction] += weight
            class_counts[CORRECT, prediction] += weight * (label == prediction)
            if len(confusion):
                confusion[label, prediction] += weight
