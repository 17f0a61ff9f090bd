"""The values that pass between the engine's components: arriving rows, the labels among them, and model output."""

import math
from typing import NamedTuple

from driftline.arrays import BoolArray, CodeArray, FloatArray, IntArray, ObjectArray
from driftline.data.row_batch import RowBatch
from driftline.data.row_metadata import RowMetadata

AT_WINDOW_END, NEVER = 1e300, math.inf  # two special due times


class RowArrival(NamedTuple):
    """Consecutive rows of the stream."""

    batch: RowBatch  # its labels are a replay's ground truth, in the engine's class codes
    ticks: FloatArray  # each row's number or time, whichever unit label delays have; never decreasing
    times: FloatArray | None  # never decreasing
    is_given: BoolArray  # whether the label arrives without a request
    available_times: FloatArray  # the tick at which the label arrives, if it is given or requested
    ids: ObjectArray | None = None

    def take(self, rows: slice) -> RowArrival:
        """Return the slice `rows`."""
        arrays = (None if array is None else array[rows] for array in self[1:])
        return RowArrival._make([self.batch.take(rows), *arrays])


class Segment(NamedTuple):
    """Rows that one base model predicts in one schedule, after the model has observed them."""

    rows: RowArrival
    metadata: RowMetadata
    is_shed: BoolArray | None


class LabelPlan(NamedTuple):
    """The labels to learn between the predictions of a segment, in order."""

    stored_indices: IntArray  # the rows of the prediction store that are appended to the segment
    indices: IntArray  # each label's row in that extended segment
    labels: CodeArray
    preceding_indices: IntArray  # the row after whose prediction each is learned; `indices` itself if it is its own


class ModelOutput(NamedTuple):
    """The model's output for consecutive rows."""

    first_row: int
    predictions: CodeArray  # in the engine's class codes
    probabilities: FloatArray  # in the model's order of classes
    confidence: FloatArray  # the predicted class's probability, which under a class cost need not be the highest
    version: int
    records: CodeArray  # what scoring needs; see `metric_kernels`
