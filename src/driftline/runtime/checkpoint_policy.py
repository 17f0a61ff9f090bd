"""When a durable monitor is due for a checkpoint."""

import math
import time

_MAX_JOURNAL_ENTRIES, _MIN_JOURNAL_BYTES = 20_000, 32_000_000
_MIN_INTERVAL_SECONDS = 30


class CheckpointPolicy:
    """Bounds the input that recovery has to apply again, while checkpoints take a small fraction of the time.

    Args:
        is_journaled: Whether the bound is on the journal's size. Otherwise it is on the time between checkpoints.
        row_interval: A checkpoint is also due after this many rows.
    """

    def __init__(self, is_journaled: bool, row_interval: int | None) -> None:
        self._is_journaled, self.row_interval = is_journaled, row_interval or math.inf
        self.record_checkpoint(0, 0)

    def record_checkpoint(self, row_count: int, file_bytes: int, seconds: float = 0.0) -> None:
        """Start a new interval after a checkpoint of `row_count` rows and `file_bytes`, which took `seconds`."""
        self._entry_count = self._journal_bytes = 0
        self._row_limit, self._byte_limit = row_count + self.row_interval, max(_MIN_JOURNAL_BYTES, 2 * file_bytes)
        self._deadline = time.monotonic() + max(_MIN_INTERVAL_SECONDS, 10 * seconds)

    def record_entry(self, byte_count: int) -> None:
        """Count a journal entry of `byte_count` bytes."""
        self._entry_count += 1
        self._journal_bytes += byte_count

    def is_due(self, row_count: int) -> bool:
        """Return whether a monitor that has predicted `row_count` rows is due for a checkpoint."""
        if row_count >= self._row_limit:
            return True
        if self._is_journaled:
            return self._entry_count >= _MAX_JOURNAL_ENTRIES or self._journal_bytes >= self._byte_limit
        return time.monotonic() > self._deadline
