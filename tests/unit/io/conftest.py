import pytest

from driftline.io import source


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text or bytes to a temporary file, and returns its path."""

    def write_file(content, name="rows.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def collect_rows():
    """A function that returns a stream's rows as tuples: the features, then the label."""
    return lambda stream: [
        (*features, label)
        for chunk in stream
        for features, label in zip(chunk.features.rows(), chunk.labels, strict=True)
    ]


@pytest.fixture
def small_blocks(monkeypatch):
    """Read blocks of 211 bytes, so that small inputs span many."""
    monkeypatch.setattr(source, "BLOCK_BYTES", 211)
