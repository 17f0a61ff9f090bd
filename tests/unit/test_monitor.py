"""`Monitor`: its agreement with a replay, the joining of labels, its metrics and its mutable settings."""

import datetime
import pickle

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from support.checkpoints import save_and_load
from support.models import build_test_model
from support.prediction_files import replay_to_file
from support.streams import generate_mixed_stream, iterate_chunks

import driftline as dl
from driftline.errors import InputError, KeywordError, SettingError
from driftline.kernels.numerics import draw_uniforms

NAMES = ["hoeffding-tree", "periodic", "deferred-active", "auto"]


def answer_requests(monitor, labels, max_id=10**9):
    ids = [request.id for request in monitor.requests() if request.id <= max_id]
    monitor.label(ids, labels[ids])


def get_metrics(result):
    return {key: value for key, value in result.to_dict().items() if key not in ("seconds", "estimate")}


@pytest.mark.parametrize("name", NAMES)
def test_labels_at_the_end_of_each_window_match_a_replay(tmp_path, name):
    frame, labels = generate_mixed_stream(2100, flip_row=900)
    given_ids = np.flatnonzero(draw_uniforms(0, 0, np.arange(2100)) < 0.3)
    options = {"labelled": 0.3, "delay": "window", "window": 250}
    result, output = replay_to_file(tmp_path, (frame, labels), build_test_model(name), **options)
    monitor, predictions = dl.Monitor(build_test_model(name), window=250), []
    for start in range(0, 2100, 250):
        predictions += monitor.predict(frame[start : start + 250]).labels.tolist()
        ids = given_ids[(given_ids >= start) & (given_ids < start + 250)][::-1]
        monitor.label(ids, labels[ids])
        answer_requests(monitor, labels)
    assert predictions == output["prediction"].to_list()
    assert monitor.events == result.events
    assert monitor.result().labels_requested == result.labels_requested
    assert ("rebuilds asked for" in monitor.result().estimate) == (name == "deferred-active")


@pytest.mark.parametrize("name", NAMES)
def test_delayed_labels_under_a_budget_match_a_replay(tmp_path, name):
    frame, labels = generate_mixed_stream(1100, flip_row=500)
    result, output = replay_to_file(tmp_path, (frame, labels), build_test_model(name), labelled=0, budget=0.2, delay=30)
    monitor, predictions = dl.Monitor(build_test_model(name), budget=0.2), []
    for row, features in enumerate(frame.to_dicts()):
        predictions.append(monitor.predict([features])[0].prediction)
        answer_requests(monitor, labels, row - 30)
    assert predictions == output["prediction"].to_list()
    assert monitor.result().labels_requested == result.labels_requested
    assert result.labels_requested > 0


def test_each_label_has_an_outcome_and_corrections_update_the_metrics():
    frame, labels = generate_mixed_stream(600)
    monitor, reference = (dl.Monitor(dl.NaiveBayes(), window=100) for _ in range(2))
    for each in (monitor, reference):
        each.model.learn(frame, labels)
        each.predict(frame)
    reference.label(range(600), labels)
    receipt = monitor.label([7, "7", 7.0, 999, 8], ["low", "LOW", "high", "unseen", None])
    assert receipt.outcomes == ["learned", "duplicate", "corrected", "unknown", "empty"]
    assert receipt.learned == 1
    monitor.label(range(600), ["late"] * 600)
    assert monitor.label(range(600), labels).corrected == (labels != "late").sum()
    result, expected = monitor.result(), reference.result()
    assert (result.confusion == expected.confusion).all()
    assert "unseen" not in result.classes
    assert result.curve["window_kappa"].equals(expected.curve["window_kappa"])
    assert result.scored == 600
    assert monitor.counts["learned"] == 600
    assert result.labels_given == 600
    assert result.estimate.startswith("Exact")


def test_integer_labels_keep_their_type_beside_a_null():
    monitor = dl.Monitor(dl.NaiveBayes())
    monitor.label(monitor.predict([[0], [1]]).ids, pl.Series([1, None]))
    assert repr(monitor.model.classes) == "[1]"


def test_retried_id_gets_its_first_prediction_and_is_counted_once():
    frame, labels = generate_mixed_stream(1000, flip_row=300)
    monitor = dl.Monitor(build_test_model("periodic"))
    monitor.label(monitor.predict(frame[:250]).ids, labels[:250])
    original = monitor.predict(frame[250:500])[0]
    monitor.label(range(250, 500), labels[250:500])
    predictions = monitor.predict(frame[500:504], ids=["new", "250", "other", "new"])
    assert predictions[1].prediction == original.prediction
    assert predictions[1].probabilities == original.probabilities
    assert predictions.versions.tolist() == [2, 1, 2, 2]
    assert predictions[0] == predictions[3]
    assert monitor.counts["predicted"] == 502
    assert monitor.counts["retried"] == 2


def test_rejected_call_leaves_the_monitor_unchanged():
    monitor = dl.Monitor(dl.HoeffdingTree(), budget=0.5)
    monitor.predict([{"size": 1}], ids=[1])
    original = pickle.dumps(monitor)
    rows = [{"size": 2, "new": "a"}]
    for invalid_call in (
        lambda: monitor.predict(rows, ids=["a", "b"]),
        lambda: monitor.predict(rows, ids=[None]),
        lambda: monitor.predict(rows),
        lambda: monitor.predict(rows, ids=["a"], times=["soon"]),
        lambda: monitor.predict([{"size": "big", "new": "a"}], ids=["a"]),
        lambda: monitor.label([1], ["a", "b"]),
    ):
        with pytest.raises(InputError):
            invalid_call()
    assert pickle.dumps(monitor) == original
    assert len(monitor.predict([])) == 0
    assert monitor.label([], []).learned == 0


def test_assume_label_requires_after():
    with pytest.raises(SettingError, match="assume_label and after must be set together"):
        dl.Monitor(dl.NaiveBayes(), assume_label="ok")


def test_rows_expire_oldest_first_and_requests_include_their_features():
    frame, _ = generate_mixed_stream(3000)
    monitor = dl.Monitor(dl.NaiveBayes(), budget=0.1, pending_bytes=100_000)
    monitor.predict(frame, ids=[f"row {row}" for row in range(3000)])
    counts, requests = monitor.counts, monitor.requests()
    assert monitor.store.nbytes <= 100_000
    assert counts["expired"] == 3000 - counts["held"]
    assert counts["expired"] > 2000
    assert monitor.requests(2) == requests[:2]
    assert "expiring" in monitor.events[0].message
    for request in requests:
        assert request.features == frame.fill_nan(None).row(int(request.id[4:]), named=True)
        assert request.reason
    monitor = pickle.loads(pickle.dumps(monitor))
    assert monitor.label(["row 0", requests[0].id], ["low", "low"]).outcomes == ["unknown", "learned"]
    assert monitor.requests() == requests[1:]


@pytest.mark.parametrize("name", NAMES[:2])
@pytest.mark.parametrize("delay", [10, 70])
def test_assumed_labels_match_a_replay(tmp_path, name, delay):
    frame, labels = generate_mixed_stream(600)
    fraud_labels = np.where(labels == "high", "fraud", None)
    options, curve_path = {"assume_label": "ok", "after": 40, "window": 250}, tmp_path / "curve.csv"
    result, output = replay_to_file(tmp_path, (frame, fraud_labels), build_test_model(name), delay=delay, **options)
    chunks = iterate_chunks(frame, fraud_labels, 7)
    chunked_result = dl.replay(chunks, build_test_model(name), delay=delay, curve=curve_path, **options)
    assert get_metrics(chunked_result) == get_metrics(result)
    assert pl.read_csv(curve_path)["classified instances"][0] == 250
    assert result.scored == 560 + (labels[560:] == "high").sum()
    monitor, predictions = dl.Monitor(build_test_model(name), **options), []
    for row, features in enumerate(frame.to_dicts()):
        predictions.append(monitor.predict([features]).labels[0])
        monitor.label(row - delay, fraud_labels[row - delay])
    assert monitor.counts["assumed"] == result.labels_assumed
    assert bool(monitor.counts["corrected"]) == (delay > 40)
    # A replay learns labels that are due at the same row in row order; a monitor learns the assumed label first.
    assert np.mean(np.array(predictions) == np.array(output["prediction"].to_list())) >= (1 if delay < 40 else 0.99)


@pytest.mark.parametrize(
    "convert_time",
    [
        lambda time: time,
        lambda time: time.isoformat(),
        lambda time: time.timestamp() * 1000,
        lambda time: np.datetime64(time.replace(tzinfo=None)),
    ],
    ids=["datetime", "iso-8601", "epoch-milliseconds", "datetime64"],
)
def test_window_and_after_follow_event_time(convert_time):
    start = datetime.datetime(2024, 1, 31, tzinfo=datetime.UTC)
    times = [convert_time(start + datetime.timedelta(minutes=row)) for row in range(200)]
    monitor = dl.Monitor(dl.NaiveBayes(), window="1h", assume_label="ok", after="90m")
    monitor.predict(generate_mixed_stream(200)[0], times=np.array(times))
    curve = monitor.result().curve
    assert curve["rows"].to_list() == [60, 120, 180, 200]
    assert curve["scored"].to_list() == [60, 110, 110, 110]
    assert monitor.export_state().clock.latest_time == start.timestamp() + 199 * 60


@pytest.mark.parametrize("unrequested_fraction", [0, 0.03])
def test_estimate_corrects_for_the_selection_bias_of_requests(monkeypatch, unrequested_fraction):
    def estimate_biased_utility(batch, _regions):
        return 0.01 + (batch.numbers[:, 0] > 0.8), np.ones(batch.row_count, np.int32)

    generator = np.random.default_rng(0)
    rows = generator.random((60_000, 1))
    labels = (rows[:, 0] > 0.8) & (generator.random(60_000) < 0.9)
    model = dl.DeferredClassifier(policy="static", window=1000)
    model.learn(rows[:1000], np.zeros(1000, bool))
    monkeypatch.setattr(model, "estimate_label_utility", estimate_biased_utility)
    monitor = dl.Monitor(model, budget=0.1)
    true_accuracy = (monitor.predict(rows).labels == labels).mean()
    assert "unanswered" in monitor.result().estimate
    answer_requests(monitor, labels)
    unrequested_ids = np.flatnonzero(generator.random(60_000) < unrequested_fraction)
    monitor.label(unrequested_ids, labels[unrequested_ids])
    assert monitor.result().accuracy == pytest.approx(true_accuracy, abs=0.012)
    assert monitor.engine.joiner.metrics.labelled.overall.accuracy < true_accuracy - 0.15


def test_roc_auc_and_pr_auc_match_scikit_learn():
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(20_000, 2))
    is_fraud = rows[:, 0] + generator.normal(size=20_000) > 2
    labels = np.where(is_fraud, "fraud", "ok")
    model = dl.NaiveBayes()
    model.learn(rows[:2000], labels[:2000])
    monitor = dl.Monitor(model)
    predictions = monitor.predict(rows)
    monitor.label(predictions.ids, labels)
    result, scores = monitor.result(), predictions.probabilities[:, predictions.classes.index("fraud")]
    assert result.positive_class == "fraud"
    assert result.base_accuracy is None
    assert result.roc_auc == pytest.approx(metrics.roc_auc_score(is_fraud, scores), abs=0.001)
    assert result.pr_auc == pytest.approx(metrics.average_precision_score(is_fraud, scores), abs=0.005)
    last_window_auc = metrics.roc_auc_score(is_fraud[-1000:], scores[-1000:])
    assert result.curve["window_roc_auc"][-1] == pytest.approx(last_window_auc, abs=0.002)


# `update_config`.

PHASE_ROW_COUNT = 4000


def count_new_requests(monitor, frame):
    """Predict `frame` in batches of 100 rows, and return the cumulative number of new requests after each."""
    initial_count, counts = monitor.result().labels_requested, []
    for batch in frame.iter_slices(100):
        monitor.predict(batch)
        counts.append(monitor.result().labels_requested - initial_count)
    return np.array(counts)


@pytest.mark.parametrize("save_point", ["never", "before-update", "after-update"])
@pytest.mark.parametrize(("old_budget", "new_budget"), [(0.01, 0.3), (0, 0.3), (0.3, 0.05), (0.3, 0)])
@pytest.mark.parametrize("name", ["naive-bayes", "auto"])
def test_new_budget_is_not_retroactive(name, old_budget, new_budget, save_point):
    """A higher budget grants no credit for earlier rows, and a lower one does not charge for earlier requests."""
    frame, _ = generate_mixed_stream(PHASE_ROW_COUNT)
    monitor = dl.Monitor(build_test_model(name), budget=old_budget)
    unspent_credit = old_budget * PHASE_ROW_COUNT - count_new_requests(monitor, frame)[-1]
    open_requests = monitor.requests()
    monitor = save_and_load(monitor) if save_point == "before-update" else monitor
    monitor.update_config(budget=new_budget)
    monitor = save_and_load(monitor) if save_point == "after-update" else monitor
    assert monitor.config.budget == new_budget
    assert monitor.requests() == open_requests

    request_counts = count_new_requests(monitor, frame)
    earned_credit = new_budget * np.arange(100, PHASE_ROW_COUNT + 1, 100)
    assert (request_counts <= earned_credit + unspent_credit).all()
    assert (request_counts >= earned_credit - 25).all()  # the sampler keeps a credit of about 10


@pytest.mark.parametrize("name", ["naive-bayes", "auto", "deferred-active"])
def test_requests_after_budget_changes_are_identical_across_save_and_load(name):
    frame, labels = generate_mixed_stream(3000, flip_row=1500)

    def collect_requested_ids(copy_monitor):
        monitor, requested_ids = dl.Monitor(build_test_model(name), budget=0.1), []
        for start, budget in zip(range(0, 3000, 600), [0.1, 0.4, 0.02, None, 0.2], strict=True):
            monitor.update_config(budget=budget)
            for offset in (start, start + 300):
                monitor = copy_monitor(monitor)
                monitor.predict(frame[offset : offset + 300])
                requested_ids += [request.id for request in monitor.requests()]
                answer_requests(monitor, labels)
        return requested_ids

    expected = collect_requested_ids(lambda monitor: monitor)
    assert len(expected) > 100
    assert collect_requested_ids(save_and_load) == expected


def test_higher_budget_is_not_retroactive_for_requests_at_the_end_of_a_window():
    frame, _ = generate_mixed_stream(2750)
    monitor = dl.Monitor(build_test_model("deferred-active"), budget=0)
    monitor.predict(frame[:2500])
    assert monitor.requests() == []
    monitor.update_config(budget=0.125)
    monitor.predict(frame[2500:])
    assert len(monitor.requests()) == 31  # 0.125 of 250 rows


def test_shed_applies_from_the_next_row_and_is_saved():
    frame, _ = generate_mixed_stream(500)
    monitor = dl.Monitor(dl.NaiveBayes())
    monitor.predict(frame)
    monitor.update_config(shed=1)
    monitor = save_and_load(monitor)
    assert monitor.shed == 1
    assert monitor.result().rows_shed == 0
    monitor.predict(frame)
    assert monitor.result().rows_shed == 500


@pytest.mark.parametrize(
    ("name", "value"), [("window", 50), ("seed", 1), ("pending_bytes", 1000), ("assume_label", "ok"), ("after", 10)]
)
def test_immutable_setting_is_rejected_and_no_change_is_applied(name, value):
    monitor = dl.Monitor(dl.NaiveBayes(), budget=0.1)
    original = pickle.dumps(monitor)
    with pytest.raises(SettingError, match=f"{name} is immutable .*; got {value!r}"):
        monitor.update_config(budget=0.5, **{name: value})
    assert pickle.dumps(monitor) == original


def test_invalid_or_unknown_setting_is_rejected():
    monitor = dl.Monitor(dl.NaiveBayes(), budget=0.1)
    with pytest.raises(SettingError, match=r"budget must be .*; got 1\.5"):
        monitor.update_config(budget=1.5)
    with pytest.raises(KeywordError, match=r"Did you mean budget\?"):
        monitor.update_config(budgt=0.5)
    assert monitor.config.budget == 0.1


def test_assigning_the_budget_updates_the_request_rate():
    monitor = dl.Monitor(dl.Majority())
    monitor.predict(np.zeros((10, 1)))
    monitor.budget = 1
    monitor.predict(np.zeros((5, 1)))
    assert [request.id for request in monitor.requests()] == [10, 11, 12, 13, 14]
