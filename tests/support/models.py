"""The names of all models, for parametrized tests."""

from driftline.catalog import LEARNERS, build_model

BASELINE_NAMES = ["majority", "no-change"]
INCREMENTAL_NAMES = [name for name in LEARNERS if name not in BASELINE_NAMES]
POLICY_NAMES = [
    "auto",
    "on-error",
    "static",
    "periodic",
    "sliding",
    "deferred",
    "deferred-bootstrap",
    "deferred-active",
]
MODEL_NAMES = [*LEARNERS, *POLICY_NAMES]


def build_test_model(name, **settings):
    """Return the model `name` with `settings`; a policy gets a window of 250 rows."""
    return build_model(name, settings, window=250)
