"""One-pass statistics of each column of a stream, and the rows at which its distribution changed."""

from driftline.profiling.result import Profile
from driftline.profiling.scan import profile

__all__ = ["Profile", "profile"]
