"""What the engine needs of a model. Incremental learners and `DeferredClassifier` implement the same protocol."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from driftline.arrays import BoolArray, CodeArray, FloatArray, IntArray
from driftline.data.columns import Label
from driftline.data.encoder import Encoder
from driftline.data.events import Event
from driftline.data.row_batch import NO_ROWS, RowBatch
from driftline.data.row_metadata import NO_REGION, RANDOM_SAMPLE, RowMetadata
from driftline.data.schema import Schema
from driftline.errors import SettingError
from driftline.state import StoredEstimator
lazy from driftline.models.fitted_model import FittedModel, FittedModelState

DEFAULT_WINDOW = 1000


@dataclass(frozen=True)
class TrainingFailure:
    """A rebuild produced no model, for the given `reason`."""

    reason: str


type TrainingOutcome = FittedModel | TrainingFailure
type TrainingTask = Callable[[], TrainingOutcome]


@runtime_checkable
class Model(Protocol):
    """A model as the engine drives it.

    For each run of rows within a window, the engine calls `observe_rows`, then `estimate_label_utility` if it has a
    budget, then `process_rows`. At the end of a window it calls `close_window`. Once the labels that this requested
    have arrived, it runs the task from `prepare_rebuild`, and passes the outcome to `finish_rebuild`.

    The default implementations are those of an incremental learner, which is never rebuilt.
    """

    schema: Schema
    encoder: Encoder

    @property
    def name(self) -> str:
        """The name under which `--model` selects it."""

    @property
    def settings(self) -> dict[str, Any]:
        """The value of each setting, by name."""

    @property
    def classes(self) -> list[Label]:
        """The classes learned so far, in the order of the probability columns."""

    @property
    def nbytes(self) -> int:
        """The size of the learned state."""

    @property
    def default_window(self) -> object:
        """The engine's `window` setting, unless the user gives one."""
        return DEFAULT_WINDOW

    @property
    def requests_at_window_end(self) -> bool:
        """Whether labels are requested by `close_window`, instead of as rows arrive."""
        return False

    @property
    def observed_row_count(self) -> int:
        """The row number that the model expects in the metadata of the next row."""
        return 0

    @property
    def version(self) -> int:
        """The number of base models installed so far."""
        return 0

    @property
    def rebuilds(self) -> int:
        """The number of fits of the base model after its first."""
        return 0

    @property
    def events(self) -> Sequence[Event]:
        """The model's newest events, oldest first."""
        return ()

    @property
    def has_pending_rebuild(self) -> bool:
        """Whether `close_window` has ordered a rebuild that `finish_rebuild` has not ended."""
        return False

    @property
    def stored_base(self) -> StoredEstimator | None:
        """The user's own base estimator as a checkpoint would hold it, or None if there is none."""
        return None

    def observe_rows(self, batch: RowBatch, is_shed: BoolArray | None) -> IntArray:
        """Return the region of each of the stream's next rows, `batch`, ignoring labels and rows that `is_shed`."""
        return np.full(batch.row_count, NO_REGION)

    def estimate_label_utility(self, batch: RowBatch, regions: IntArray) -> tuple[FloatArray, CodeArray]:
        """Return the relative utility of each label of `batch`, just observed in `regions`, and its request reason."""
        return np.ones(batch.row_count), np.full(batch.row_count, RANDOM_SAMPLE, np.int32)

    def process_rows(
        self, batch: RowBatch, steps: IntArray, predictions: CodeArray, probabilities: FloatArray, metadata: RowMetadata
    ) -> CodeArray | None:
        """Run `steps` as `Classifier.run_schedule` does, and return the base model's own predictions, if any.

        The rows to predict lead `batch`. The model writes their `predictions`, `probabilities` and
        `metadata.top_predictions`.
        """

    def close_window(self) -> IntArray:
        """End the window, and return the numbers of the rows whose labels a new rebuild needs, by priority."""
        return NO_ROWS

    def prepare_rebuild(self) -> TrainingTask | None:
        """Return the fit of the pending rebuild, which can be pickled to another process; None if there is no fit."""
        return None

    def finish_rebuild(self, outcome: TrainingOutcome) -> None:
        """End the pending rebuild with the `outcome` of its task."""
        raise SettingError(f"{self.name} has no base model to rebuild.")

    def load_fitted_model(self, state: FittedModelState) -> FittedModel:
        """Return the outcome of a task from its exported `state`."""
        raise SettingError(f"{self.name} has no base model to load.")

    def clear_events(self) -> None:
        """Remove all events."""
        return
