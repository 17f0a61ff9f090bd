"""What a test needs from its environment. Locally a missing requirement skips the test; in CI it fails it."""

import os
from pathlib import Path

import pytest

REFERENCE_DATA = Path(__file__).parents[3] / "shared" / "data"
IS_SOAK_RUN = os.environ.get("SOAK") == "1"

requires_reference_data = pytest.mark.usefixtures("reference_data")


def require_component(is_present, reason):
    """Unless `is_present`, skip the test with `reason`, or fail it if DRIFTLINE_REQUIRE_COMPONENTS=1."""
    if not is_present:
        (pytest.fail if os.environ.get("DRIFTLINE_REQUIRE_COMPONENTS") == "1" else pytest.skip)(reason)
