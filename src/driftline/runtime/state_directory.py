"""The directory that holds a durable monitor's files, for one process at a time."""

from pathlib import Path
from typing import Any

import msgspec
lazy import filelock

from driftline.data.files import remove_temporary_files
from driftline.errors import CheckpointError, SettingError


class StateDirectory:
    """Creates the directory `path`, locks it until `close` or the process's end, and removes unfinished checkpoints."""

    def __init__(self, path: Path) -> None:
        self.path, self.checkpoint_path, self.journal_path = path, path / "monitor.dl", path / "journal.sqlite"
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = filelock.FileLock(path / "lock", thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            owner = "server" if self.journal_path.exists() else "consumer"
            raise SettingError(f"Another {owner} is using {path}. Stop it, or pass a different --state.") from None
        remove_temporary_files(self.checkpoint_path)

    def close(self) -> None:
        """Release the lock."""
        self._lock.release()


def parse_metadata[M: msgspec.Struct](metadata: dict[str, Any], metadata_type: type[M]) -> M:
    """Return a checkpoint's `metadata` as a `metadata_type`, or raise `CheckpointError`."""
    try:
        return msgspec.convert(metadata, metadata_type)
    except msgspec.ValidationError as error:
        raise CheckpointError(f"The checkpoint's metadata is damaged: {error}.") from None
