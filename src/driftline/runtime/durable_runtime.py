"""A monitor that survives its process: a checkpoint, and a log of the input that followed it."""

import contextlib
import pickle
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self

import msgspec

from driftline.checkpoint.archive import open_checkpoint, save
from driftline.errors import CheckpointError, InputError, logger
from driftline.event_applier import EarlyLabelMetadata, EventApplier
from driftline.models.protocol import TrainingTask
from driftline.monitor import Monitor
from driftline.runtime.checkpoint_policy import CheckpointPolicy
from driftline.runtime.commands import LABELS, REBUILD_KINDS, Command, FinishRebuild, decode_command
from driftline.runtime.journal import Journal, JournalEntry
from driftline.runtime.state_directory import StateDirectory, parse_metadata
from driftline.runtime.training_executor import TrainingExecutor, TrainingResult, get_result, run_task
from driftline.state import Count

type Options = dict[str, Any]
type Partition = tuple[str, int]


class RuntimeMetadata(EarlyLabelMetadata, kw_only=True):
    """The metadata of a runtime's checkpoint. The field names are part of the file format.

    Attributes:
        options: The command-line options with which the monitor was created.
        background: Whether rebuilds after the checkpoint run in the background, which recovery must reproduce.
        position: That of the last journal entry that the checkpoint includes; None without a journal.
        offsets: That of the next message in each partition of the input log; None with a journal.
    """

    options: Options = msgspec.field(default_factory=dict)
    background: bool = False
    position: Count | None = None
    offsets: dict[Partition, int] | None = None


class JournalWriteError(Exception):
    """A command could not be applied and journaled, and was rolled back."""


class DurableRuntime:
    """Opens or creates the monitor in a state directory, and applies commands to it. One thread at a time calls it.

    After its commands, a transport calls `poll_training`, and `save_checkpoint` if `is_checkpoint_due`.

    Args:
        path: The state directory.
        create_monitor: Returns a new monitor and its options, if the directory has none.
        is_journaled: Whether each command is journaled before it returns. Otherwise the transport reads a log of its
            own, calls `record_offset`, and reads from `offsets` again after a restart.
        configure_monitor: Is called with each loaded monitor and its stored options, and may reject them by raising.
        trust: The names of further types that a stored base model may hold.
        background_rebuilds: Whether base models are fitted in a worker process.
        checkpoint_every: A checkpoint is also due after this many rows.
    """

    _pickled_task: bytes | None  # of the background rebuild
    _future: Future[TrainingResult] | None  # of that task, once it is submitted

    def __init__(
        self,
        path: Path,
        create_monitor: Callable[[], tuple[Monitor, Options]],
        *,
        is_journaled: bool,
        configure_monitor: Callable[[Monitor, Options], None] = lambda *_: None,
        trust: Collection[str] = (),
        background_rebuilds: bool = False,
        checkpoint_every: int | None = None,
    ) -> None:
        self._configure_monitor, self._trust = configure_monitor, trust
        self.policy = CheckpointPolicy(is_journaled, checkpoint_every)
        self.on_training_done: Callable[[], object] = lambda: None  # is called on another thread
        with contextlib.ExitStack() as resources:
            self._directory = resources.enter_context(contextlib.closing(StateDirectory(path)))
            self.journal = Journal(self._directory.journal_path) if is_journaled else None
            if self.journal:
                resources.callback(self.journal.close)
            self._open_monitor(create_monitor, background_rebuilds)
            if self._pickled_task:  # the journal ends during a fit
                self.apply_command(FinishRebuild(*run_task(self._pickled_task)))
            self._set_rebuild_mode(background_rebuilds)
            if self.journal:
                self.save_checkpoint()
            if background_rebuilds and "base" in self.monitor.model.settings:
                self._executor = resources.enter_context(contextlib.closing(TrainingExecutor()))
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop any fit and release the state directory, without a checkpoint."""
        self._resources.close()

    @property
    def offsets(self) -> dict[Partition, int]:
        """The offset of the next message in each partition of the input log."""
        assert self._metadata.offsets is not None
        return self._metadata.offsets

    def record_offset(self, partition: Partition, offset: int) -> None:
        """Set the `offset` of `partition` for the next checkpoint."""
        if self.offsets.get(partition) != offset:
            self.offsets[partition], self.has_unsaved_changes = offset, True

    # Commands.

    def apply_command[R](self, command: Command[R]) -> R:
        """Apply and journal `command`, and return its result. `InputError` and `JournalWriteError` leave no change."""
        try:
            result = command.apply(self.applier)
            if self.journal:
                entry = command.to_entry()
                self.journal.append_entry(self._position + 1, entry, sync=entry.kind == LABELS)
                self._count_entry(entry)
        except Exception as error:
            if isinstance(error, InputError) or not self.journal:
                raise
            logger.exception("A command failed, so the monitor is restored from its checkpoint and journal.")
            try:
                self._recover_monitor()
            except Exception as recovery_error:
                raise SystemExit(f"Error: cannot recover {self._directory.path}: {recovery_error}") from recovery_error
            raise JournalWriteError(f"The request could not be stored, and was rolled back: {error}.") from error
        self.has_unsaved_changes = True
        if isinstance(command, FinishRebuild):
            self._pickled_task = self._future = None
        return result

    def _count_entry(self, entry: JournalEntry) -> None:
        self._position += 1
        self.policy.record_entry(len(entry.body))

    # Background training.

    @property
    def is_training(self) -> bool:
        """Whether a background rebuild is queued or running."""
        return self._pickled_task is not None

    def poll_training(self) -> bool:
        """Start the queued fit, or apply the result of the finished one. Return whether a rebuild has ended."""
        if self._future and self._future.done():
            with contextlib.suppress(JournalWriteError):  # recovery has queued the task again
                self.apply_command(FinishRebuild(*get_result(self._future)))
                return True
        if self._pickled_task and not self._future:
            self._future = self._executor.submit_task(self._pickled_task)
            self._future.add_done_callback(lambda _: self.on_training_done())
        return False

    def _queue_task(self, task: TrainingTask) -> None:
        self._pickled_task = pickle.dumps(task)  # a snapshot; it is never written to disk

    def _set_rebuild_mode(self, is_background: bool) -> None:
        is_changed, self._metadata.background = self._metadata.background != is_background, is_background
        self.monitor.engine.scheduler.submit_task = self._queue_task if is_background else None
        if self.journal and is_changed:  # entries are replayed in the checkpoint's mode, so an error here is fatal
            self._write_checkpoint()

    # Checkpoints and recovery.

    @property
    def is_checkpoint_due(self) -> bool:
        """Whether there are unsaved changes, and the policy requires a checkpoint."""
        return self.has_unsaved_changes and self.policy.is_due(self.monitor.engine.row_count)

    def save_checkpoint(self) -> None:
        """Save any changes, and empty the journal. With a journal, an error is only logged, as no input is lost."""
        if not self.has_unsaved_changes or (self.journal and self.is_training):
            return  # only the journal reproduces the snapshot of a running fit
        try:
            self._write_checkpoint()
        except Exception as error:
            if not self.journal:
                raise
            logger.error("Cannot write %s, so the journal keeps growing: %s", self._directory.checkpoint_path, error)
            self._start_interval()

    def _write_checkpoint(self) -> None:
        start_time = time.monotonic()
        metadata = msgspec.structs.asdict(self._metadata) | self.applier.export_metadata()
        metadata["position"] = self._position if self.journal else None
        save(self.monitor, self._directory.checkpoint_path, metadata=metadata)
        if self.journal:
            self.journal.clear()
        self.has_unsaved_changes = False
        self._start_interval(time.monotonic() - start_time)

    def _start_interval(self, save_seconds: float = 0.0) -> None:
        path = self._directory.checkpoint_path
        file_bytes = path.stat().st_size if path.exists() else 0
        self.policy.record_checkpoint(self.monitor.engine.row_count, file_bytes, save_seconds)

    def _open_monitor(self, create_monitor: Callable[[], tuple[Monitor, Options]], is_background: bool) -> None:
        path = self._directory.checkpoint_path
        if not path.exists():
            if self.journal and any(self.journal.read_entries(0)):
                raise CheckpointError(f"{path.parent} has a journal but no {path.name}. Restore that file.")
            monitor, options = create_monitor()
            offsets: dict[Partition, int] | None = None if self.journal else {}
            self._set_monitor(monitor, RuntimeMetadata(options=options, background=is_background, offsets=offsets))
            if not self.journal:
                return
            self._write_checkpoint()  # and load it, so that a missing `trust` fails now instead of in a rollback
        self._recover_monitor()

    def _set_monitor(self, monitor: Monitor, metadata: RuntimeMetadata) -> None:
        self.monitor, self.applier = monitor, EventApplier(monitor, metadata)
        self._metadata = msgspec.structs.replace(metadata, early_ids=[], early_labels=[])
        self._position, self.has_unsaved_changes = metadata.position or 0, False
        self._pickled_task = self._future = None
        monitor.engine.scheduler.submit_task = self._queue_task if metadata.background else None
        self._start_interval()

    def _recover_monitor(self) -> None:
        path = self._directory.checkpoint_path
        checkpoint = open_checkpoint(path, self._trust)
        metadata = parse_metadata(checkpoint.metadata, RuntimeMetadata)
        input_position = metadata.position if self.journal else metadata.offsets
        if not isinstance(checkpoint.content, Monitor) or input_position is None:
            writer = "server" if self.journal else "consumer"
            raise CheckpointError(f"{path} was not written by a {writer}. Pass it to --resume, with a new --state.")
        self._configure_monitor(checkpoint.content, metadata.options)
        self._set_monitor(checkpoint.content, metadata)
        for position, entry in self.journal.read_entries(self._position) if self.journal else ():
            if position != self._position + 1:
                raise CheckpointError(f"{path} is older than its journal. Pass it to --resume, with a new --state.")
            self._replay_entry(entry)
            self._count_entry(entry)
            self.has_unsaved_changes = True

    def _replay_entry(self, entry: JournalEntry) -> None:
        if entry.kind not in REBUILD_KINDS:
            decode_command(entry, self.monitor, self._trust).apply(self.applier)
        elif task := self._pickled_task:  # an older version may have fitted a rebuild that this one rejects
            self._pickled_task = None
            refit = None if entry.body else FinishRebuild(pickle.loads(task)())
            (refit or decode_command(entry, self.monitor, self._trust)).apply(self.applier)
