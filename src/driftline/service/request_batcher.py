"""Combines concurrent prediction requests into one command, and drives the runtime from the event loop."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from starlette.exceptions import HTTPException

from driftline.errors import InputError
from driftline.messages import Answer, Row, build_answers
from driftline.runtime.commands import Command, PredictRows
from driftline.runtime.durable_runtime import DurableRuntime, JournalWriteError


class _QueuedRequest(NamedTuple):
    rows: list[Row]
    body: bytes
    with_probabilities: bool
    answers: asyncio.Future[list[Answer]]


class RequestBatcher:
    """Applies requests to `runtime`. It rejects rows while more than `max_queued_rows` would be queued."""

    def __init__(self, runtime: DurableRuntime, max_queued_rows: int) -> None:
        self.runtime, self._max_queued_rows = runtime, max_queued_rows
        self._queue: list[_QueuedRequest] = []
        self._queued_row_count, self._is_running = 0, False

    @contextlib.asynccontextmanager
    async def manage_lifespan(self, _: object) -> AsyncIterator[None]:
        """Install background rebuilds while the application runs; then save and close the runtime."""
        loop, self._is_running = asyncio.get_running_loop(), True
        self.runtime.on_training_done = lambda: loop.call_soon_threadsafe(self._maintain_runtime)
        with self.runtime:
            try:
                yield
            finally:
                self._is_running = False  # closing fails any running fit, which must not be journaled
                self.runtime.save_checkpoint()

    def apply_command[R](self, command: Command[R]) -> R:
        """Apply `command` at once, and return its result."""
        try:
            return self.runtime.apply_command(command)
        finally:
            self._maintain_runtime()

    def enqueue_rows(self, rows: list[Row], body: bytes, with_probabilities: bool) -> asyncio.Future[list[Answer]]:
        """Return the future answers for `rows`, decoded from `body`, with probabilities if `with_probabilities`."""
        if self._queue and self._queued_row_count + len(rows) > self._max_queued_rows:
            detail = f"The queue is limited to {self._max_queued_rows:,} rows (--max-waiting). Retry the request."
            raise HTTPException(429, detail, {"Retry-After": "1"})
        loop = asyncio.get_running_loop()
        if not self._queue:
            loop.call_soon(self._flush_queue)
        self._queue.append(_QueuedRequest(rows, body, with_probabilities, loop.create_future()))
        self._queued_row_count += len(rows)
        return self._queue[-1].answers

    def _flush_queue(self) -> None:
        requests, self._queue, self._queued_row_count = self._queue, [], 0
        self._answer_requests(requests)
        self._maintain_runtime()

    def _answer_requests(self, requests: list[_QueuedRequest]) -> None:
        rows = [row for request in requests for row in request.rows]
        command = PredictRows(rows, time.time(), [request.body for request in requests])
        try:
            predictions = self.runtime.apply_command(command)
        except (InputError, JournalWriteError) as error:
            if len(requests) > 1:  # one client's invalid row must not fail the other requests
                for request in requests:
                    self._answer_requests([request])
            elif not requests[0].answers.done():
                cause = self._build_row_error(command) if isinstance(error, InputError) else error
                requests[0].answers.set_exception(cause)
            return
        answers, start = build_answers(predictions), 0
        for request in requests:
            span = slice(start, start := start + len(request.rows))
            if not request.answers.done():
                result = build_answers(predictions[span], True) if request.with_probabilities else answers[span]
                request.answers.set_result(result)

    def _build_row_error(self, command: PredictRows) -> InputError:
        index, message = command.find_invalid_row(self.runtime.monitor)
        return InputError(f"rows[{index}], with the id {command.rows[index].id!r}: {message}")

    def _maintain_runtime(self) -> None:
        if self._is_running:
            self.runtime.poll_training()
            if self.runtime.is_checkpoint_due:
                self.runtime.save_checkpoint()
