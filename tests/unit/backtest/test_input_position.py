"""Recognition of the rows that an earlier run has read."""

from types import SimpleNamespace

import polars as pl

from driftline.backtest.input_position import InputPosition, InputPrefix
from driftline.data.chunk import Chunk


def test_a_stored_prefix_is_skipped_in_an_input_with_an_empty_chunk():
    chunk, prefix = Chunk(pl.DataFrame({"a": ["x", "y", "z"]}), pl.Series(["p", "q", "p"])), InputPrefix()
    prefix.add_chunk(chunk.take(0, 2))
    chunks = [chunk.take(0, 1), chunk.take(0, 0), chunk.take(1, 3)]
    stream = SimpleNamespace(paths=["rows.csv"], can_reread=lambda _: True, iterate_chunks=lambda _: iter(chunks))
    _, remainder = InputPosition([prefix]).open_input(stream, 0)
    assert [value for part in remainder for value in part.features["a"]] == ["z"]
