"""The git-ignored directory of the installed peers and their input files."""

import sys
from collections.abc import Callable
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).resolve().parents[1]
WORKSPACE_DIRECTORY = PROJECT_DIRECTORY / ".bench"


def ensure_cached(name: str, create: Callable[[Path], object]) -> Path:
    """Return the path of `name` in the workspace, calling `create(path)` unless an earlier call completed."""
    path, marker_path = WORKSPACE_DIRECTORY / name, WORKSPACE_DIRECTORY / f"{name}.done"
    if not (path.exists() and marker_path.exists()):
        print(f"Preparing {WORKSPACE_DIRECTORY.name}/{name}", file=sys.stderr)
        WORKSPACE_DIRECTORY.mkdir(exist_ok=True)
        marker_path.unlink(missing_ok=True)
        create(path)
        marker_path.touch()
    return path
