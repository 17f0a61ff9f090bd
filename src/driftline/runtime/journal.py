"""The commands that were applied since the last checkpoint, in order, in SQLite."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from driftline.errors import SettingError


class JournalEntry(NamedTuple):
    """One encoded command. `time` is its arrival in epoch seconds, where the result depends on that."""

    kind: str
    body: bytes = b""
    time: float = 0.0


class Journal:
    """The database at `path`, which is created if it is missing."""

    def __init__(self, path: Path) -> None:
        self.database = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
        try:  # exclusive mode saves the system calls that would lock the file for each entry
            self.database.executescript("""
                PRAGMA locking_mode = EXCLUSIVE; PRAGMA page_size = 8192; PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 16000000;
                CREATE TABLE IF NOT EXISTS entries (position INTEGER PRIMARY KEY, kind TEXT, time REAL, body BLOB);
            """)
        except sqlite3.DatabaseError as error:
            self.database.close()
            raise SettingError(f"Cannot open the journal {path}: {error}.") from None

    def append_entry(self, position: int, entry: JournalEntry, *, sync: bool = False) -> None:
        """Write `entry` at `position`, so that it survives a kill. With `sync`, all entries survive a power failure."""
        if sync:
            self.database.execute("PRAGMA synchronous = FULL")
        try:
            self.database.execute(
                "INSERT INTO entries (position, kind, body, time) VALUES (?,?,?,?)", (position, *entry)
            )
        finally:
            if sync:
                self.database.execute("PRAGMA synchronous = NORMAL")

    def read_entries(self, after: int) -> Iterator[tuple[int, JournalEntry]]:
        """Yield each entry whose position is greater than `after`, with its position."""
        query = "SELECT position, kind, body, time FROM entries WHERE position > ? ORDER BY position"
        return ((position, JournalEntry(*fields)) for position, *fields in self.database.execute(query, (after,)))

    def clear(self) -> None:
        """Delete all entries. Later entries reuse their pages."""
        self.database.execute("DELETE FROM entries")

    def close(self) -> None:
        """Close the database."""
        self.database.close()
