"""The worker process: its priority, output, signals and failures."""

import contextlib
import functools
import os
import pickle
import signal

import pytest
from support.commands import wait_until
from support.slow_base import is_running

from driftline.models.protocol import TrainingFailure
from driftline.runtime.training_executor import TrainingExecutor, get_result

IMPORTS = "import os; from driftline.models.protocol import TrainingFailure"


@pytest.fixture
def start_executor():
    """Return a function that starts an executor. A worker inherits the output capture of the phase that starts it."""
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(contextlib.closing(TrainingExecutor()))


def evaluate_in_worker(executor, expression):
    """Run a task whose failure has the value of `expression` as its reason, and return that reason."""
    task = functools.partial(eval, f"exec({IMPORTS!r}, globals()) or TrainingFailure({expression})", {})
    outcome, _ = get_result(executor.submit_task(pickle.dumps(task)))
    assert isinstance(outcome, TrainingFailure)
    return outcome.reason


def test_worker_has_low_priority_prints_to_stderr_and_ignores_sigint(start_executor, capfd):
    executor = start_executor()
    assert evaluate_in_worker(executor, "os.nice(0)") == 19
    worker_id = evaluate_in_worker(executor, "print('from Python') or os.write(1, b'from C') and os.getpid()")
    output = capfd.readouterr()
    assert output.out == ""
    assert output.err == "from Python\nfrom C"
    os.kill(worker_id, signal.SIGINT)
    assert evaluate_in_worker(executor, "os.getpid()") == worker_id


def test_exception_or_crash_gives_a_failure_and_later_tasks_run(start_executor):
    executor = start_executor()
    assert "ZeroDivisionError" in evaluate_in_worker(executor, "1 / 0")
    assert evaluate_in_worker(executor, "os._exit(1)") == "the training process terminated unexpectedly"
    worker_id = evaluate_in_worker(executor, "os.getpid()")
    executor.close()
    wait_until(lambda: not is_running(worker_id), timeout=10)
