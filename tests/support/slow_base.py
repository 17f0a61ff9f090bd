"""A base model whose fit blocks until a file exists, so that a test controls the duration of a rebuild."""

import os
import time
from pathlib import Path

from sklearn.tree import DecisionTreeClassifier

OPTIONS = (
    "--model",
    "periodic",
    "--window",
    250,
    "--base",
    "slow_base:BlockingTree",
    "--trust",
    "slow_base.BlockingTree",
)


class BlockingTree(DecisionTreeClassifier):
    """Logs each fit's process id to `fits` in the directory FIT_DIRECTORY, then waits for the file `release` there."""

    def fit(self, X, y):
        directory, deadline = Path(os.environ["FIT_DIRECTORY"]), time.monotonic() + 120
        with (directory / "fits").open("a") as log:
            print(os.getpid(), file=log)
        while not (directory / "release").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return super().fit(X, y)


class FitController:
    """Controls the fits of `BlockingTree` through `directory`, in commands that start after `monkeypatch`."""

    def __init__(self, directory, monkeypatch):
        self.directory = directory
        directory.mkdir()
        (directory / "fits").touch()
        monkeypatch.setenv("FIT_DIRECTORY", str(directory))
        monkeypatch.setenv("PYTHONSAFEPATH", "1")  # as for the console script, Python does not add the directory
        monkeypatch.chdir(Path(__file__).parent)

    def list_process_ids(self):
        """Return the id of the process of each fit so far."""
        return list(map(int, (self.directory / "fits").read_text().split()))

    def release_fits(self):
        """Let the running fit and all later ones finish."""
        (self.directory / "release").touch()


def is_running(process_id):
    """Return whether the process `process_id` exists and is not a zombie."""
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError, ProcessLookupError:
        return False
