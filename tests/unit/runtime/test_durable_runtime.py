"""The runtime's journal, rollback and state directory, without a transport."""

import sqlite3

import msgspec
import pytest

import driftline as dl
from driftline.errors import CheckpointError, SettingError
from driftline.messages import Label, Labels, Row, Rows
from driftline.runtime.commands import SWAP, AddLabels, PredictRows
from driftline.runtime.durable_runtime import DurableRuntime, JournalWriteError
from driftline.runtime.journal import JournalEntry


def open_runtime(path, is_journaled=True):
    return DurableRuntime(path, lambda: (dl.Monitor(dl.Majority()), {}), is_journaled=is_journaled)


def predict_row(runtime, id):
    rows = [Row(id, {"x": 1.0})]
    runtime.apply_command(PredictRows(rows, 0.0, [msgspec.json.encode(Rows(rows))]))


def test_command_is_rolled_back_if_the_journal_write_fails(tmp_path):
    with open_runtime(tmp_path) as runtime:
        predict_row(runtime, "a")
        runtime.journal.database.execute("PRAGMA max_page_count = 4")
        labels = [Label("a", "yes" * 80)] * 1000
        with pytest.raises(JournalWriteError) as failure:
            runtime.apply_command(AddLabels(labels, msgspec.json.encode(Labels(labels))))
        assert isinstance(failure.value.__cause__, sqlite3.OperationalError)
        assert runtime.monitor.counts["predicted"] == 1
        assert runtime.monitor.model.classes == []


def test_recovery_skips_a_swap_that_has_no_pending_rebuild(tmp_path):
    with open_runtime(tmp_path) as runtime:
        predict_row(runtime, "a")
        runtime.journal.append_entry(2, JournalEntry(SWAP))
    with open_runtime(tmp_path) as runtime:
        assert runtime.monitor.counts["predicted"] == 1


def test_journal_without_its_checkpoint_is_rejected(tmp_path):
    with open_runtime(tmp_path) as runtime:
        predict_row(runtime, "a")
    (tmp_path / "monitor.dl").unlink()
    with pytest.raises(CheckpointError, match="has a journal but no"):
        open_runtime(tmp_path)


@pytest.mark.parametrize(
    ("is_journaled", "owner", "other"), [(True, "server", "consumer"), (False, "consumer", "server")]
)
def test_server_and_consumer_cannot_share_a_state_directory(tmp_path, is_journaled, owner, other):
    with open_runtime(tmp_path, is_journaled) as runtime:
        predict_row(runtime, "a")
        runtime.save_checkpoint()
        with pytest.raises(SettingError, match=f"Another {owner} is using"):
            open_runtime(tmp_path, not is_journaled)
    with pytest.raises(CheckpointError, match=f"not written by a {other}"):
        open_runtime(tmp_path, not is_journaled)
    with open_runtime(tmp_path, is_journaled) as runtime:
        assert runtime.monitor.counts["predicted"] == 1
