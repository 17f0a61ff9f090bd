"""The input of a run that has `--save`, `--resume` or `--checkpoint-every`."""

import contextlib
import signal
from collections.abc import Iterator
from typing import Any

import msgspec

from driftline.backtest.input_position import InputPosition, InputPrefix
from driftline.backtest.replay import Replay
from driftline.checkpoint import save
from driftline.data.chunk import Chunk
from driftline.io import Stream

_MAX_CHUNK_ROWS = 50_000  # bounds the delay between a signal and the stop


class RunMetadata(msgspec.Struct):
    """The metadata of a run's checkpoint. The field names are part of the file format.

    Attributes:
        options: The model and replay options.
        input: The input options.
        roles: The role of each column.
        read: The rows that have been read of each input.
    """

    options: dict[str, Any] = {}
    input: dict[str, Any] = {}
    roles: dict[str, Any] = {}
    read: list[InputPrefix] = []

    def build_input_options(self) -> dict[str, Any]:
        """Return the stored input options, with every column in the role that it had."""
        named_roles = ("target", "id", "time", "label time")
        named = {role.replace(" ", "_"): name for name, role in self.roles.items() if role in named_roles}
        ignored = {"ignore": [name for name, role in self.roles.items() if role == "ignored"]} if self.roles else {}
        return self.input | named | ignored


class CheckpointedStream:
    """Yields the rows that a replay has not seen, and saves the replay between chunks.

    Args:
        stream: All inputs.
        replay: The replay that consumes this stream.
        metadata: That of the checkpoint which the run continues, or of a new run.
        path: The checkpoint to write, if any.
        row_interval: Also save at each multiple of this row count.
    """

    def __init__(
        self, stream: Stream, replay: Replay, metadata: RunMetadata, path: str | None, row_interval: int | None
    ) -> None:
        self._stream, self._replay, self._metadata = stream, replay, metadata
        self.paths, self._path, self._row_interval = stream.paths, path, row_interval
        self._position = InputPosition(metadata.read)
        self.stop_signal, self._is_reading = 0, False

    def save_checkpoint(self) -> None:
        """Save the replay and the input position, if there is a path."""
        if self._path:
            self._metadata.roles, self._metadata.read = self._stream.roles, self._position.prefixes
            save(self._replay, self._path, metadata=msgspec.to_builtins(self._metadata))

    def __iter__(self) -> Iterator[Chunk]:
        engine, interval = self._replay.engine, self._row_interval
        for prefix, chunk in self._read_until_stopped():
            start = 0
            while start < len(chunk) and not self.stop_signal:
                rows_until_save = interval - engine.row_count % interval if interval else _MAX_CHUNK_ROWS
                part = chunk.take(start, start + min(rows_until_save, _MAX_CHUNK_ROWS))
                yield part
                prefix.add_chunk(part)
                start += len(part)
                if interval and engine.row_count % interval == 0:
                    self.save_checkpoint()

    def _read_until_stopped(self) -> Iterator[tuple[InputPrefix, Chunk]]:
        inputs = (self._position.open_input(self._stream, index) for index in range(len(self.paths)))
        unread = ((prefix, chunk) for prefix, chunks in inputs for chunk in chunks)
        while True:
            try:
                self._is_reading = True
                item = None if self.stop_signal else next(unread, None)
                self._is_reading = False
            except KeyboardInterrupt:
                if not self.stop_signal:
                    raise
                return
            if item is None:
                return
            yield item

    @contextlib.contextmanager
    def handle_signals(self) -> Iterator[None]:
        """In the block, SIGINT or SIGTERM ends the stream between two rows. A second signal interrupts at once."""

        def request_stop(number: int, _: object) -> None:
            previous_signal, self.stop_signal = self.stop_signal, number
            if previous_signal or self._is_reading:  # a read from a pipe may block indefinitely
                self._is_reading = False
                raise KeyboardInterrupt

        numbers = (signal.SIGINT, signal.SIGTERM) if self._path else ()
        previous_handlers = {number: signal.signal(number, request_stop) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)
