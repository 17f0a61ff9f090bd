"""Savepoints and stored state of a `Schema`."""

import pytest
from msgspec.structs import replace

from driftline.data.encoder import Encoder
from driftline.data.row_batch import RowBatch
from driftline.data.schema import Schema
from driftline.data.vocabulary import VocabularyState
from driftline.errors import InputError
from driftline.state import UserValue

MAX_BYTES = 10**6
ROWS = [{"size": 1.5, "proto": "tcp", "port": 80}, {"size": 2.5, "proto": "udp", "port": 443}]
ROWS_WITH_NEW_VALUES = [{"size": 1.0, "proto": "icmp", "rate": 0.5, "flag": "syn"}]


@pytest.fixture
def schema():
    schema = Schema(["port"], MAX_BYTES)
    Encoder(schema).encode_rows(ROWS, ["ok", 7], grow=True)
    return schema


def assert_initial_columns(schema):
    assert schema.column_order == ["size", "proto", "port"]
    assert schema.numeric_names == ["size"]
    assert {name: each.values for name, each in schema.categories.items()} == {
        "proto": ["tcp", "udp"],
        "port": [80, 443],
    }
    assert [vocabulary.max_bytes for vocabulary in schema.categories.values()] == [MAX_BYTES // 2] * 2


def test_roll_back_removes_the_columns_and_categories_added_since_the_savepoint(schema):
    savepoint, byte_count = schema.create_savepoint(), schema.nbytes
    Encoder(schema).encode_rows(ROWS_WITH_NEW_VALUES, grow=True)
    assert schema.shape == (2, 3)
    schema.roll_back(savepoint)
    assert_initial_columns(schema)
    assert schema.nbytes == byte_count
    assert schema.categories["proto"].encode_value("sctp") == 2


def test_a_rejected_batch_leaves_the_schema_unchanged(schema):
    with pytest.raises(InputError, match=r"weights\[0\] must be in \[0, 1e15\); got -2.0"):
        Encoder(schema).encode_rows(ROWS_WITH_NEW_VALUES, ["new"], [-2], grow=True)
    assert_initial_columns(schema)
    assert schema.classes.values == ["ok", 7]
    assert schema.row_count == 2


def test_state_round_trip_preserves_columns_codes_and_classes(schema, round_trip_state):
    loaded = Schema(["port"], MAX_BYTES)
    loaded.load_state(round_trip_state(schema.export_state()))
    assert_initial_columns(loaded)
    assert loaded.classes.values == ["ok", 7]
    assert loaded.row_count == 2
    assert loaded.nbytes == schema.nbytes
    assert Encoder(loaded).encode_rows(ROWS[::-1], grow=False).codes.tolist() == [[1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"column_order": ["size"]}, "column_order"),
        ({"categories": {}}, "categories"),
        ({"column_kinds": {"size": "date"}}, "column_kinds"),
        ({"row_count": -1}, "row_count"),
        ({"classes": VocabularyState(UserValue(["ok", "OK"]))}, "vocabulary values"),
        ({"classes": VocabularyState(UserValue([None]))}, "vocabulary values"),
    ],
)
def test_invalid_state_is_rejected(schema, round_trip_state, changes, message):
    with pytest.raises(ValueError, match=message):
        Schema(["port"], MAX_BYTES).load_state(round_trip_state(replace(schema.export_state(), **changes)))


@pytest.mark.parametrize(("field", "message"), [("codes", "category codes"), ("labels", "label codes")])
def test_validate_batch_rejects_a_code_that_the_schema_lacks(schema, field, message):
    batch = RowBatch.create_empty(1, *schema.shape)
    getattr(batch, field)[:] = 1
    schema.validate_batch(batch)
    getattr(batch, field)[:] = 2
    with pytest.raises(ValueError, match=message):
        schema.validate_batch(batch)
