"""Ordering, widening and stored state of a `RowStore`."""

import numpy as np
import pytest
from msgspec.structs import replace

from driftline.data.row_batch import RowBatch
from driftline.data.row_store import VARIABLE_WIDTH, RowStore

COLUMN_TYPES = {"row_number": "i8", "probabilities": VARIABLE_WIDTH}


def append_rows(store, row_numbers, column_count=1):
    batch = RowBatch.create_empty(len(row_numbers), column_count)
    batch.numbers[:] = np.c_[row_numbers]
    store.append(batch, row_number=row_numbers, probabilities=np.ones((len(row_numbers), column_count)))


@pytest.fixture
def store():
    """The rows 1 and 2, after row 0 was dropped."""
    store = RowStore(**COLUMN_TYPES)
    append_rows(store, [0, 1, 2])
    store.drop_oldest(1)
    return store


def test_rows_keep_their_order_when_the_store_reallocates(store):
    append_rows(store, list(range(3, 500)))
    assert store["row_number"].tolist() == list(range(1, 500))
    assert store.batch.numbers[:, 0].tolist() == list(range(1, 500))


def test_a_wider_batch_pads_the_earlier_rows(store):
    append_rows(store, [3], column_count=2)
    np.testing.assert_array_equal(store.batch.numbers, [[1, np.nan], [2, np.nan], [3, 3]])
    assert store["probabilities"].tolist() == [[1, 0], [1, 0], [1, 1]]


def test_state_round_trip_preserves_the_rows_and_allows_appending(store, round_trip_state):
    loaded = RowStore.from_state(round_trip_state(store.export_state()), **COLUMN_TYPES)
    append_rows(loaded, [3])
    assert loaded["row_number"].tolist() == [1, 2, 3]
    assert loaded.batch.numbers.tolist() == [[1], [2], [3]]
    assert loaded["probabilities"].tolist() == [[1]] * 3


def test_state_round_trip_preserves_an_empty_store(round_trip_state):
    state = round_trip_state(RowStore(**COLUMN_TYPES).export_state())
    assert len(RowStore.from_state(state, **COLUMN_TYPES)) == 0


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"extra": np.zeros(2)}, "column names"),
        ({"row_number": np.zeros(2)}, "column 'row_number'"),
        ({"row_number": np.arange(3)}, "column 'row_number'"),
        ({"probabilities": np.zeros(2)}, "column 'probabilities'"),
    ],
    ids=["name", "dtype", "length", "dimension count"],
)
def test_state_with_an_invalid_column_is_rejected(store, columns, message):
    state = store.export_state()
    with pytest.raises(ValueError, match=message):
        RowStore.from_state(replace(state, columns=state.columns | columns), **COLUMN_TYPES)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": np.array([1, np.nan])}, "weights"),
        ({"weights": np.ones(3)}, "row count"),
        ({"labels": np.zeros(2, np.int64)}, "dtype"),
    ],
)
def test_state_with_an_invalid_batch_is_rejected(store, round_trip_state, changes, message):
    state = store.export_state()
    with pytest.raises(ValueError, match=message):
        RowStore.from_state(round_trip_state(replace(state, batch=replace(state.batch, **changes))), **COLUMN_TYPES)
