"""Equal rows have equal encodings, whatever their container."""

import numpy as np
import pyarrow as pa

from driftline.data.encoder import Encoder
from driftline.data.schema import Schema

MAX_BYTES = 10**6


def test_a_float32_category_has_one_code_in_a_dict_in_an_array_and_after_a_checkpoint(round_trip_state):
    encoder, rows = Encoder(Schema(["a"], MAX_BYTES)), [{"a": np.float32(0.1)}, {"a": np.float32(0.2)}]
    encoder.encode_rows(rows, grow=True)
    loaded = Schema(["a"], MAX_BYTES)
    loaded.load_state(round_trip_state(encoder.schema.export_state()))
    assert Encoder(loaded).encode_rows(rows, grow=False).codes.tolist() == [[0], [1]]
    assert encoder.encode_rows(np.float32([[0.1], [0.2]]), grow=False).codes.tolist() == [[0], [1]]


def test_an_arrow_table_may_mix_float16_and_float64_columns():
    encoder, table = Encoder(Schema([], MAX_BYTES)), pa.table({"a": np.float16([1.5]), "b": [2.0]})
    encoder.encode_rows([{"a": 0.0, "b": 0.0}], grow=True)
    assert encoder.encode_rows(table, grow=False).to_batch().numbers.tolist() == [[1.5, 2.0]]


def test_masked_values_and_labels_are_missing():
    rows, labels = np.ma.array([[1.0, 5.0], [2.0, 6.0]], mask=[[0, 1], [0, 0]]), np.ma.array([3, 4], mask=[1, 0])
    batch = Encoder(Schema([], MAX_BYTES)).encode_rows(rows, labels, grow=True).to_batch()
    assert np.isnan(batch.numbers).tolist() == [[False, True], [False, False]]
    assert batch.labels.tolist() == [-1, 0]
