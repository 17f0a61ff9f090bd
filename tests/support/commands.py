"""Runs the command line in a process of its own, and waits for the effects of one."""

import subprocess
import sys
import time

COMMAND = [sys.executable, "-m", "driftline"]


def run_command(*arguments, exit_code=0, **options):
    """Run `driftline` with `arguments` and the `options` of `subprocess.run`. Assert its `exit_code`, and return it."""
    process = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
    assert process.returncode == exit_code, process.stderr
    assert "Traceback" not in process.stderr, process.stderr
    return process


def wait_until(condition, timeout=120, interval=0.02):
    """Call `condition` every `interval` seconds until it returns a true value, and fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was still false after {timeout} seconds."
        time.sleep(interval)
    return result
