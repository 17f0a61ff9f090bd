"""Training in a worker process, where a slow base model cannot hold the interpreter lock against predictions.

The worker imports this module before `_initialize_worker` runs, so the slow imports are lazy.
"""

import contextlib
import importlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

lazy from driftline.checkpoint.archive import dump_state
lazy from driftline.models.protocol import TrainingFailure, TrainingOutcome

type TrainingResult = tuple[TrainingOutcome, bytes]


def run_task(pickled_task: bytes) -> TrainingResult:
    """Run `pickled_task`, a `TrainingTask`. Return its outcome, and the serialized state if that is a model."""
    outcome = pickle.loads(pickled_task)()
    return outcome, b"" if isinstance(outcome, TrainingFailure) else dump_state(outcome.export_state())


def get_result(future: Future[TrainingResult]) -> TrainingResult:
    """Return the result of the finished `future`, with a `TrainingFailure` if its worker raised or crashed."""
    if (error := future.exception()) is None:
        return future.result()
    cause = "terminated unexpectedly" if isinstance(error, BrokenProcessPool) else f"raised {error!r}"
    return TrainingFailure(f"the training process {cause}"), b""


def _initialize_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        os.setsid()  # a signal to the parent's process group must not fail the rebuild
    os.dup2(2, 1)  # a base model may print
    sys.stdout = sys.stderr
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # At low priority on a busy machine, these imports would delay the first fit by minutes.
    for name in ("driftline.checkpoint.archive", "driftline.retraining.classifier", "sklearn.tree", "skops.io"):
        importlib.import_module(name)
    if os.name == "posix":
        os.nice(19)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(0)


@contextlib.contextmanager
def _enable_safe_path() -> Iterator[None]:
    """Keep the current directory from shadowing the standard library in a process that the block starts."""
    previous, os.environ["PYTHONSAFEPATH"] = os.environ.get("PYTHONSAFEPATH", ""), "1"
    try:
        yield
    finally:
        os.environ["PYTHONSAFEPATH"] = previous  # an empty value disables it


class TrainingExecutor:
    """One low-priority worker, which starts at once and is replaced after a crash.

    It is spawned, not forked, so it inherits `sys.path` but not the lock of the state directory.
    """

    def __init__(self) -> None:
        self._start_pool()

    def _start_pool(self) -> None:
        other_children = set(multiprocessing.active_children())
        with _enable_safe_path():
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _initialize_worker)
            self._pool.submit(int)  # the first task starts the worker
        self._workers = set(multiprocessing.active_children()) - other_children
        # With this end of the pipe open, the pool would wait forever for a result that a killed worker half wrote.
        self._pool._result_queue._writer.close()  # type: ignore[attr-defined]

    def submit_task(self, pickled_task: bytes) -> Future[TrainingResult]:
        """Start `run_task` on `pickled_task`, and return its future."""
        try:
            return self._pool.submit(run_task, pickled_task)
        except BrokenProcessPool:
            self.close()
            self._start_pool()
            return self._pool.submit(run_task, pickled_task)

    def close(self) -> None:
        """Kill the worker, without waiting for its fit."""
        for worker in self._workers:
            worker.kill()
        self._pool.shutdown()  # unlike `kill_workers`, this returns only once the pool's semaphores are released
