"""The header and metadata of a format-1 file. tests/recovery/test_format_1.py covers how its content continues."""

import numpy as np
import pytest
from fixtures.continuation import FIXTURE_DIRECTORY
from support.checkpoints import FRAME
from support.models import MODEL_NAMES

from driftline.checkpoint import dump_checkpoint, open_checkpoint, parse_checkpoint


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_format_1_monitor_reproduces_the_probabilities_in_its_metadata(name):
    checkpoint = open_checkpoint(FIXTURE_DIRECTORY / "monitors" / f"{name}.dl")
    monitor, metadata = checkpoint.content, checkpoint.metadata
    np.testing.assert_allclose(monitor.model.predict_proba(metadata["rows"]), metadata["shares"], atol=1e-9)
    assert monitor.label(["last"], ["low"]).learned == 1
    assert len(monitor.predict(FRAME[:300])) == 300


def test_format_1_file_is_saved_again_as_format_2():
    checkpoint = open_checkpoint(FIXTURE_DIRECTORY / "monitors" / "auto.dl")
    assert checkpoint.format == 1
    assert parse_checkpoint(dump_checkpoint(checkpoint.content)).format == 2
