"""The checkpoint file: its format number, atomic replacement, and the errors for invalid files."""

import errno
import json

import pytest
from support.checkpoints import read_document, replace_entries, train_periodic_model

import driftline as dl
from driftline.checkpoint import dump_checkpoint, open_checkpoint, parse_checkpoint
from driftline.errors import CheckpointError


def flip_middle_bit(data):
    corrupt = bytearray(data)
    corrupt[len(data) // 2] ^= 1
    return bytes(corrupt)


def test_saved_file_declares_format_2_and_the_version(tmp_path):
    dl.save(dl.Majority(), path := tmp_path / "model.dl")
    assert read_document(path.read_bytes())["driftline_format"] == 2
    assert open_checkpoint(path).format == 2
    assert open_checkpoint(path).written_by == dl.__version__


def test_newer_format_is_rejected_with_both_format_numbers():
    data = dump_checkpoint(dl.Majority())
    document = read_document(data) | {"driftline_format": 3, "written_by": "9.0.0"}
    with pytest.raises(CheckpointError, match=r"format 3, from Driftline 9\.0\.0.*up to format 2\. Upgrade Driftline"):
        parse_checkpoint(replace_entries(data, {"state.json": json.dumps(document)}))


def test_newer_format_is_reported_before_any_other_field_is_read():
    data = replace_entries(dump_checkpoint(train_periodic_model()), {"state.json": '{"driftline_format": 3}'})
    with pytest.raises(CheckpointError, match=r"format 3.*Upgrade Driftline"):
        parse_checkpoint(data)


@pytest.mark.parametrize(
    "corrupt_file",
    [lambda _: b"", lambda _: b"a,b\n1,2\n", lambda data: data[:-30], flip_middle_bit],
    ids=["empty", "csv", "truncated", "flipped-bit"],
)
def test_corrupt_file_is_rejected(corrupt_file):
    data = corrupt_file(dump_checkpoint(train_periodic_model()))
    with pytest.raises(CheckpointError, match="damaged, truncated, or not a Driftline checkpoint"):
        parse_checkpoint(data)


def test_full_disk_preserves_the_previous_checkpoint(tmp_path, monkeypatch):
    def raise_disk_full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    dl.save(train_periodic_model(row_count=300), path := tmp_path / "model.dl")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        dl.save(train_periodic_model(), path)
    assert dl.load(path).observed_row_count == 300
    assert list(tmp_path.iterdir()) == [path]
