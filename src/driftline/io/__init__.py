"""Files and pipes, read as one stream of typed chunks."""

from driftline.io.stream import Stream, read
from driftline.io.table import Notice

__all__ = ["Notice", "Stream", "read"]
