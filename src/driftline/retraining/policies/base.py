"""What a policy is given at the end of a window, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from driftline.arrays import CodeArray, FloatArray, IntArray
from driftline.data.row_batch import RowBatch
from driftline.data.row_metadata import RANDOM_SAMPLE
from driftline.data.row_store import RowStore
from driftline.data.schema import Schema
from driftline.models.fitted_model import FittedModel
from driftline.retraining.config import DeferredConfig
from driftline.retraining.prototypes.regions import Regions
from driftline.retraining.training_job import TrainingJob
from driftline.state import State


@dataclass(frozen=True)
class WindowSnapshot:
    """A read-only view of a window that has just ended, valid during one call.

    Attributes:
        row_count, window_row_count: The number of rows in the stream so far, and in this window.
        schema: The columns and classes.
        costs: The cost of missing each class.
        labelled: The rows whose labels arrived in the window, with the columns of `RowMetadata`.
        unlabelled: The window's row numbers and regions, if the policy requests labels at the window's end.
        regions: The regions, if the policy uses them and they have been fitted.
        current_model, previous_model: The base model, and its predecessor while the policy needs that.
        row_capacity: The number of rows that a buffer may hold under the memory cap.
        emit_event: Reports an event, from its kind, message and region id.
    """

    row_count: int
    window_row_count: int
    row_capacity: int
    schema: Schema
    costs: FloatArray
    labelled: RowStore
    unlabelled: RowStore
    regions: Regions | None
    current_model: FittedModel | None
    previous_model: FittedModel | None
    emit_event: Callable[[str, str, int | None], None]

    @cached_property
    def labelled_batch(self) -> RowBatch:
        """A copy of the rows of `labelled`, with every column of the schema, which a policy may keep."""
        return self.labelled.batch.take(np.arange(len(self.labelled))).pad_columns(*self.schema.shape)


class EmptyPolicyState(State, tag="empty"):
    """The state of a policy that keeps nothing between windows."""


class RetrainingPolicy:
    """Base of all policies, which are constructed from the classifier's `config`."""

    uses_regions: ClassVar[bool] = False
    requests_at_window_end: ClassVar[bool] = False
    uses_forest: ClassVar[bool] = False

    def __init__(self, config: DeferredConfig) -> None:
        self._config = config
        self.needs_previous_model = False

    def observe_window(self, window: WindowSnapshot) -> None:
        """Keep what later rebuilds need of `window`. This is called for every window."""

    def evaluate_window(self, window: WindowSnapshot) -> TrainingJob | None:
        """Return the rebuild that `window` calls for, if any. This is not called while one is pending."""
        raise NotImplementedError

    def estimate_label_utility(
        self, base_probabilities: FloatArray | None, regions: IntArray, costs: FloatArray
    ) -> tuple[FloatArray, CodeArray]:
        """Return each label's utility and request reason, from `base_probabilities`, `regions` and `costs`."""
        return np.ones(len(regions)), np.full(len(regions), RANDOM_SAMPLE, np.int32)

    def record_installation(self, model: FittedModel, regions: Regions | None) -> None:
        """React to the new base `model`, given the current `regions`."""

    def record_refusal(self) -> None:
        """React to a rebuild that was refused."""

    @property
    def nbytes(self) -> int:
        """The size of the policy's buffers."""
        return 0

    def export_state(self) -> Any:
        """Return the policy's member of `PolicyState`."""
        return EmptyPolicyState()

    @classmethod
    def from_state(cls, state: Any, config: DeferredConfig, schema: Schema) -> Self:
        """Return the policy in `state`, of the type that it exports, with `config` and validated against `schema`."""
        return cls(config)
