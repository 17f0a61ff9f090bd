"""The operations that change a durable monitor, and their journal entries.

A command's `apply(applier)` either succeeds, or raises `InputError` before it has changed anything.
"""

import bisect
import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

import msgspec

from driftline.checkpoint.archive import parse_state
from driftline.data.encoder import Encoder
from driftline.engine.inputs import parse_ids, parse_times
from driftline.engine.records import Predictions, Receipt
from driftline.errors import CheckpointError, InputError
from driftline.event_applier import BatchResult, EventApplier, EventBatch
from driftline.messages import Label, Labels, Row, Rows
from driftline.models.protocol import TrainingFailure, TrainingOutcome
from driftline.monitor import Monitor
from driftline.runtime.journal import JournalEntry
lazy from driftline.models.fitted_model import FittedModelState

# The kinds of entry, which are part of the file format. MODEL holds a fitted model, and SWAP the reason why a rebuild
# failed. In format 1, an empty SWAP stands for a model that recovery fits again.
ROWS, LABELS, CHECK, SWAP, MODEL = "rows", "labels", "check", "swap", "model"
REBUILD_KINDS = (SWAP, MODEL)


class Command[R](Protocol):
    """An operation on a monitor, whose result is an `R`."""

    def apply(self, applier: EventApplier) -> R:
        """Change the monitor of `applier`."""

    def to_entry(self) -> JournalEntry:
        """Return the entry from which `decode_command` restores this command."""


@dataclass(slots=True)
class PredictRows:
    """Predict `rows`, which arrived at `arrival_time` in the JSON request `bodies`."""

    rows: Sequence[Row]
    arrival_time: float
    bodies: Sequence[bytes] = ()

    def apply(self, applier: EventApplier) -> Predictions:
        """Return the predictions of the monitor of `applier`."""
        monitor, rows = applier.monitor, self.rows
        return monitor.predict([row.features for row in rows], [row.id for row in rows], self._get_times(monitor))

    def to_entry(self) -> JournalEntry:
        """Return the request bodies as one JSON array."""
        return JournalEntry(ROWS, b"[%b]" % b",".join(self.bodies), self.arrival_time)

    def find_invalid_row(self, monitor: Monitor) -> tuple[int, str]:
        """Return the index of the first row that `monitor` rejects, and the error message."""
        times = self._get_times(monitor)

        def validate_prefix(row_count: int) -> str:
            rows, encoder = self.rows[:row_count], Encoder(copy.deepcopy(monitor.model.schema))
            try:
                parse_ids([row.id for row in rows])
                encoder.encode_rows([row.features for row in rows], grow=True)
                if times and rows:
                    parse_times(times[:row_count], row_count)
            except InputError as error:
                return str(error)
            return ""

        row_count = bisect.bisect(range(len(self.rows)), False, key=lambda count: bool(validate_prefix(count)))
        return row_count - 1, validate_prefix(row_count)

    def _get_times(self, monitor: Monitor) -> list[float | str] | None:
        if not monitor.engine.requires_times:
            return None
        return [self.arrival_time if row.time is None else row.time for row in self.rows]


@dataclass(slots=True)
class AddLabels:
    """Join `labels`, which arrived in the JSON request `body`, to their rows."""

    labels: Sequence[Label]
    body: bytes

    def apply(self, applier: EventApplier) -> Receipt:
        """Return the outcome of each label in the monitor of `applier`."""
        return applier.monitor.label([each.id for each in self.labels], [each.label for each in self.labels])

    def to_entry(self) -> JournalEntry:
        """Return the request body."""
        return JournalEntry(LABELS, self.body)


class CloseWindow:
    """Close a full window, so that the model makes the label requests that are due at its end."""

    def apply(self, applier: EventApplier) -> None:
        """Close the window of the monitor of `applier`."""
        applier.monitor.engine.close_window()

    def to_entry(self) -> JournalEntry:
        """Return an entry with no body."""
        return JournalEntry(CHECK)


@dataclass(slots=True)
class FinishRebuild:
    """End the pending rebuild with `outcome`. If that is a model, `archive` is its serialized state."""

    outcome: TrainingOutcome
    archive: bytes = b""

    def apply(self, applier: EventApplier) -> None:
        """Pass the outcome to the model of `applier`."""
        applier.monitor.model.finish_rebuild(self.outcome)

    def to_entry(self) -> JournalEntry:
        """Return the fitted model, or the reason why there is none."""
        if isinstance(self.outcome, TrainingFailure):
            return JournalEntry(SWAP, self.outcome.reason.encode(errors="replace"))
        return JournalEntry(MODEL, self.archive)


@dataclass(slots=True)
class ApplyEvents:
    """Apply `batch`, which was read from a log that can be read again."""

    batch: EventBatch

    def apply(self, applier: EventApplier) -> BatchResult:
        """Pass the batch to `applier`."""
        return applier.apply_batch(self.batch)

    def to_entry(self) -> JournalEntry:
        """Raise `NotImplementedError`, as the input log takes the journal's role."""
        raise NotImplementedError("ApplyEvents requires a runtime with is_journaled=False.")


def decode_command(entry: JournalEntry, monitor: Monitor, trust: Collection[str]) -> Command[object]:
    """Return the command that `entry` encodes for `monitor`. A fitted model in it may hold the types `trust`."""
    if entry.kind == ROWS:
        requests = msgspec.json.decode(entry.body, type=list[Rows])
        return PredictRows([row for request in requests for row in request.rows], entry.time)
    if entry.kind == LABELS:
        return AddLabels(msgspec.json.decode(entry.body, type=Labels).labels, entry.body)
    if entry.kind == CHECK:
        return CloseWindow()
    if entry.kind == SWAP:
        return FinishRebuild(TrainingFailure(entry.body.decode()))
    if entry.kind == MODEL:
        return FinishRebuild(monitor.model.load_fitted_model(parse_state(entry.body, FittedModelState, trust)))
    raise CheckpointError(f"The journal has an entry of the unknown kind {entry.kind!r}. Upgrade Driftline.")
