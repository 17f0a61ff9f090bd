"""State that was stored in format 1 opens whole, and continues as it did under the code that wrote it."""

import logging
import math

import pytest
from fixtures import continuation
from fixtures.continuation import STORED_ROW_COUNT, TOPIC, TOTAL_ROW_COUNT, copy_fixture, list_fixtures, read_expected
from support.requirements import require_component
from support.spark_cluster import find_missing_requirement, start_cluster

import driftline as dl

with_and_without_saving = pytest.mark.parametrize("save_again", [False, True], ids=["as-stored", "saved-again"])


def assert_matches(actual, expected, path="output"):
    """Assert equality, with a tolerance for floats. A dict in `actual` may have keys that were added since format 1."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path} has no key {key!r}"
            assert_matches(actual[key], value, f"{path}[{key!r}]")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_matches(actual[index], value, f"{path}[{index}]")
    elif isinstance(expected, float) and isinstance(actual, int | float):
        assert math.isclose(actual, expected, rel_tol=1e-9, abs_tol=1e-9), path
    else:
        assert actual == expected, path


@pytest.fixture
def load_fixture(tmp_path, caplog, save_again):
    """Return a function that loads a checkpoint, and fails on a warning such as that of a refitted base model."""

    def load_checkpoint(group, name):
        path = copy_fixture(group, name, tmp_path)
        with caplog.at_level(logging.WARNING, "driftline"):
            if save_again:
                dl.save(dl.load(path), path)
            content = dl.load(path)
        # The uncompressed fixtures hold trees of an earlier scikit-learn, which are refitted with a warning.
        if not (continuation.FIXTURE_DIRECTORY / group / f"{name}.dl").exists():
            assert caplog.messages == []
        return content

    return load_checkpoint


@pytest.mark.parametrize(
    ("group", "fixture_count"), [("models", 22), ("monitors", 33), ("summaries", 28), ("runs", 2), ("servers", 5)]
)
def test_no_fixture_is_missing(group, fixture_count):
    assert len(list_fixtures(group)) == fixture_count


@with_and_without_saving
@pytest.mark.parametrize("name", list_fixtures("models"))
def test_model_continues(load_fixture, name):
    output = continuation.continue_model(load_fixture("models", name), name)
    assert_matches(output, read_expected("models", name))


@with_and_without_saving
@pytest.mark.parametrize("name", list_fixtures("monitors"))
def test_monitor_continues(load_fixture, name):
    output = continuation.continue_monitor(load_fixture("monitors", name), name)
    assert_matches(output, read_expected("monitors", name))


@with_and_without_saving
@pytest.mark.parametrize("name", list_fixtures("summaries"))
def test_summary_or_detector_continues(load_fixture, name):
    output = continuation.continue_summary(load_fixture("summaries", name), name)
    assert_matches(output, read_expected("summaries", name))


@with_and_without_saving
@pytest.mark.parametrize("name", list_fixtures("runs"))
def test_run_resumes_after_the_rows_already_read(tmp_path, name, save_again):
    output = continuation.continue_run(copy_fixture("runs", name, tmp_path), save_again)
    assert_matches(output, read_expected("runs", name))


@with_and_without_saving
@pytest.mark.parametrize("name", list_fixtures("servers"))
def test_killed_server_recovers_from_its_journal(tmp_path, name, save_again):
    output = continuation.continue_server(copy_fixture("servers", name, tmp_path), name, restart=save_again)
    assert_matches(output, read_expected("servers", name))


def test_consumer_continues_from_its_offsets_with_its_early_labels(kafka, tmp_path):
    """Both copies share one test, as the stored offsets name the input topic."""
    as_stored = copy_fixture("consumers", "early-labels", tmp_path / "as-stored")
    saved_again = copy_fixture("consumers", "early-labels", tmp_path / "saved-again")
    kafka.create_topic(TOPIC)
    kafka.produce_messages(TOPIC, continuation.generate_messages(0, STORED_ROW_COUNT + 1))
    continuation.run_consumer(kafka, saved_again)
    kafka.produce_messages(TOPIC, continuation.generate_messages(STORED_ROW_COUNT + 1, TOTAL_ROW_COUNT))
    for state_directory in (as_stored, saved_again):
        continuation.run_consumer(kafka, state_directory)
        output = continuation.read_consumer_output(kafka, state_directory)
        assert_matches(output, read_expected("consumers", "early-labels"), state_directory.parent.name)


@with_and_without_saving
def test_spark_key_state_continues_as_a_monitor(load_fixture):
    output = continuation.continue_spark_key(load_fixture("spark-keys", "north"))
    assert_matches(output, read_expected("spark-keys", "north"))


def test_spark_job_continues_from_its_checkpoint_directory(tmp_path, tmp_path_factory):
    require_component(not (reason := find_missing_requirement()), reason)
    with start_cluster(tmp_path_factory.mktemp("spark")) as spark:
        output = continuation.continue_spark_job(spark, copy_fixture("spark", "two-keys", tmp_path))
    assert_matches(output, read_expected("spark", "two-keys"))
