"""One monitor for each key of a Spark stream, and scoring on all executors. See docs/spark.md."""

from driftline.errors import require_extra

with require_extra("spark"):
    # Spark imports these only once a job runs, where the error would be far harder to diagnose.
    import google.protobuf  # noqa: F401
    import pyarrow  # noqa: F401

    from driftline.connectors.spark.keyed import monitor_by_key
    from driftline.connectors.spark.scoring import score

__all__ = ["monitor_by_key", "score"]
