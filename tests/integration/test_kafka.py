"""`driftline consume` against a real broker."""

import contextlib
import json
import subprocess

import pytest
from support import slow_base
from support.commands import COMMAND, run_command, wait_until
from support.models import build_test_model
from support.reference_replay import replay_rows
from support.streams import generate_mixed_stream
lazy from confluent_kafka import Consumer, TopicPartition

import driftline as dl
from driftline.runtime.durable_runtime import DurableRuntime
lazy from driftline.connectors.kafka import KafkaConsumer, Topics

FRAME, LABELS = generate_mixed_stream(1500, flip_row=700)
ROWS = FRAME.fill_nan(None).to_dicts()
TREE_OPTIONS = "--model", "hoeffding-tree"


def build_row(index):
    return {"id": index, "features": ROWS[index]}


def build_label(index):
    return {"id": index, "label": LABELS[index]}


def build_labelled_rows(start, stop):
    return [build_row(index) | build_label(index) for index in range(start, stop)]


class ConsumerJob:
    """An input topic and a state directory of one test, and the command that connects them."""

    def __init__(self, broker, directory, partition_count):
        self.broker, self.topic, self.state_directory = broker, directory.name, directory / "state"
        self.arguments = ["consume", "--state", self.state_directory, "--rows", self.topic]
        broker.create_topic(self.topic, partition_count)

    def run_to_end(self, *options, pass_brokers=True, exit_code=0):
        """Consume to the end of the topics, and return standard error."""
        brokers = ["--brokers", self.broker.address] if pass_brokers else []
        return run_command(*self.arguments, *brokers, "--until-end", *options, exit_code=exit_code).stderr

    @contextlib.contextmanager
    def start_process(self, *options):
        process = subprocess.Popen(map(str, [*COMMAND, *self.arguments, "--brokers", self.broker.address, *options]))
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def send_messages(self, messages):
        self.broker.produce_messages(self.topic, messages)

    def read_output(self, name):
        return [value for _, value in self.broker.read_messages(f"{self.topic}.{name}")]

    def wait_for_output(self, name, count):
        wait_until(lambda: len(self.read_output(name)) >= count, interval=0.2)

    def load_monitor(self):
        return dl.load(self.state_directory / "monitor.dl")


@pytest.fixture
def job(kafka, tmp_path, request):
    return ConsumerJob(kafka, tmp_path, 3 if "partitions" in request.node.name else 1)


@pytest.fixture
def fits(tmp_path, monkeypatch):
    return slow_base.FitController(tmp_path / "fits", monkeypatch)


def test_shared_topic_matches_a_replay_across_a_restart(kafka, job):
    log = [each for index in range(1500) for each in [build_row(index), build_label(index - 70)] if each["id"] >= 0]
    for part in (log[:1111], log[1111:]):
        job.send_messages(part)
        job.run_to_end(*TREE_OPTIONS)
    predictions, _ = replay_rows(build_test_model("hoeffding-tree"), FRAME, LABELS, delay=70)
    expected = [(str(index), prediction) for index, prediction in enumerate(predictions)]
    assert [(key, value["prediction"]) for key, value in kafka.read_messages(f"{job.topic}.predictions")] == expected


def test_early_labels_survive_a_restart_with_two_topics_and_several_partitions(kafka, job):
    kafka.create_topic("answers", 2)
    kafka.produce_messages("answers", [(str(index), {"label": LABELS[index]}) for index in range(1500)])
    for start, stop in ((0, 600), (600, 1500)):
        job.send_messages([(str(index), {"features": ROWS[index]}) for index in range(start, stop)])
        job.run_to_end(*TREE_OPTIONS, "--labels", "answers")
        counts = job.load_monitor().counts
        assert counts["predicted"] == counts["learned"] == stop
        assert counts["duplicate"] == counts["unknown"] == 0
    assert sorted(int(each["id"]) for each in job.read_output("predictions")) == list(range(1500))


def test_label_topic_is_paused_while_rows_lag_and_no_label_is_lost(kafka, tmp_path):
    for topic, build_value in (("slow", lambda i: {"features": ROWS[i % 1500]}), ("fast", lambda _: {"label": "low"})):
        kafka.create_topic(topic)
        kafka.produce_messages(topic, [(str(index), build_value(index)) for index in range(60_000)])
    monitor, topics = dl.Monitor(build_test_model("naive-bayes")), Topics("slow", "fast", *["held.out"] * 4)
    with DurableRuntime(tmp_path, lambda: (monitor, {}), is_journaled=False, checkpoint_every=1999) as runtime:
        runtime.applier.max_early_labels, pause_states = 4000, []
        consumer = KafkaConsumer(runtime, topics, {"bootstrap.servers": kafka.address})
        consumer.run(lambda: pause_states.append(consumer.are_labels_paused), until_end=True)
    assert any(pause_states)
    assert monitor.counts["learned"] == 60_000
    assert monitor.counts["duplicate"] == 0


def test_requests_and_events_are_published(job):
    job.send_messages([*build_labelled_rows(0, 1000), *map(build_row, range(1000, 1500))])
    job.run_to_end("--model", "periodic", "--window", 250, "--budget", 0.1)
    requests = [request for request in job.read_output("requests") if request["id"] >= 1000]
    assert 0 < len(requests) <= 150
    assert len({request["id"] for request in requests}) == len(requests)
    assert all(request["features"]["proto"] == ROWS[request["id"]]["proto"] for request in requests)
    assert all(request["reason"] for request in requests)
    events = job.load_monitor().events
    assert events
    assert [event["kind"] for event in job.read_output("events")] == [event.kind for event in events]


def test_rebuilds_are_synchronous_by_default(job, fits):
    job.send_messages(build_labelled_rows(0, 400))
    with job.start_process(*slow_base.OPTIONS, "--until-end") as process:
        assert wait_until(fits.list_process_ids) == [process.pid]
        fits.release_fits()
        assert process.wait(60) == 0
    assert [answer["version"] for answer in job.read_output("predictions")] == [0] * 250 + [1] * 150


def test_until_end_predicts_during_a_background_fit_and_saves_its_model(job, fits):
    job.send_messages(build_labelled_rows(0, 400))
    with job.start_process(*slow_base.OPTIONS, "--background-rebuilds", "--until-end") as process:
        job.wait_for_output("predictions", 400)
        assert process.poll() is None
        fits.release_fits()
        assert process.wait(60) == 0
    assert [event["kind"] for event in job.read_output("events")] == ["first fit"]
    job.send_messages(build_labelled_rows(400, 450))
    job.run_to_end(*slow_base.OPTIONS, "--background-rebuilds")
    assert [answer["version"] for answer in job.read_output("predictions")] == [0] * 400 + [1] * 50
    assert len(fits.list_process_ids()) == 1


@pytest.mark.parametrize("restart_option", ["--background-rebuilds", "--sync-rebuilds"])
def test_stop_during_a_background_fit_saves_and_a_restart_finishes_the_rebuild(job, fits, restart_option):
    job.send_messages(build_labelled_rows(0, 300))
    with job.start_process(*slow_base.OPTIONS, "--background-rebuilds") as process:
        (worker_id,) = wait_until(fits.list_process_ids)
        job.send_messages(build_labelled_rows(300, 400))
        job.wait_for_output("predictions", 400)
        process.terminate()
        assert process.wait(30) == 0
    assert not slow_base.is_running(worker_id)
    fits.release_fits()
    job.send_messages(build_labelled_rows(400, 450))
    job.run_to_end(*slow_base.OPTIONS, restart_option)
    assert [answer["id"] for answer in job.read_output("predictions")] == list(range(450))
    saved_events = json.loads(run_command("inspect", job.state_directory / "monitor.dl", "--json").stdout)["events"]
    assert len(saved_events) == 1
    assert [event["kind"] for event in job.read_output("events")] == ["first fit"]


def test_invalid_messages_become_dead_letters_with_the_reason(job):
    cases = [
        (b"not json", "malformed"),
        (None, "truncated"),
        (b'{"id": "\xff", "label": 1}', "utf-8"),
        ([1], "Expected `object`"),
        ({"id": "a"}, 'neither "features" nor "label"'),
        ({"features": ROWS[0]}, 'neither an "id" nor a key'),
        (("k" * 900_000, {"features": ROWS[0]}), "too long"),
        ({"id": "b", "features": {**ROWS[0], "size": "big"}}, "'size' is numeric"),
        ({"id": "c", "features": {"size": [1]}}, "got `array`"),
        ({"id": "d", "features": {"size": "big"}, "label": " "}, "empty"),
        ({"id": 0, "label": " "}, "empty"),
    ]
    job.send_messages([*map(build_row, range(50)), *(message for message, _ in cases), build_row(50), build_label(50)])
    job.run_to_end(*TREE_OPTIONS)
    letters = sorted(job.read_output("dead-letters"), key=lambda letter: letter["offset"])
    assert [letter["offset"] for letter in letters] == list(range(50, 50 + len(cases)))
    for letter, (_, reason) in zip(letters, cases, strict=True):
        assert reason.lower() in letter["reason"].lower()
        assert letter["topic"] == job.topic
    assert letters[0]["value"] == "not json"
    assert [answer["id"] for answer in job.read_output("predictions")] == list(range(51))
    assert job.load_monitor().counts["learned"] == 1


def test_config_file_is_passed_to_the_clients(kafka, job, tmp_path):
    config_path = tmp_path / "client.properties"
    job.send_messages([build_row(0), {"id": 1, "features": {**ROWS[1], "proto": "x" * 3000}}])
    config_path.write_text(f"# ours\nbootstrap.servers = {kafka.address}\ngroup.id=mine\nmessage.max.bytes=2000\n")
    job.run_to_end(*TREE_OPTIONS, "--budget", 1, "--config", config_path, pass_brokers=False)
    with contextlib.closing(Consumer({"bootstrap.servers": kafka.address, "group.id": "mine"})) as observer:
        assert observer.committed([TopicPartition(job.topic, 0)], 30)[0].offset == 2
    assert job.read_output("dead-letters") == [{"reason": f"Too large for {job.topic}.requests.", "id": "1"}]
    for line, message in (("no.such=1", '"no.such"'), ("hunter2", "line 1")):
        config_path.write_text(line)
        stderr = job.run_to_end("--config", config_path, exit_code=2)
        assert message in stderr
        assert "hunter2" not in stderr


def test_second_consumer_is_rejected_and_the_first_saves_on_sigterm(job):
    job.send_messages([build_row(0)])
    with job.start_process(*TREE_OPTIONS) as process:
        job.wait_for_output("predictions", 1)
        assert "Another consumer" in job.run_to_end(exit_code=2)
        process.terminate()
        assert process.wait(60) == 0
    assert job.load_monitor().counts["predicted"] == 1


@pytest.mark.parametrize("consumed_count", [0, 5])
def test_deleted_messages_are_an_error_without_skip_deleted(kafka, job, consumed_count):
    job.send_messages(map(build_row, range(consumed_count)))
    job.run_to_end(*TREE_OPTIONS)
    job.send_messages(map(build_row, range(consumed_count, 20)))
    admin = kafka.create_admin_client()
    for future in admin.delete_records([TopicPartition(job.topic, 0, 12)]).values():
        future.result(30)
    assert f"no longer has offset {consumed_count} of {job.topic}" in job.run_to_end(exit_code=2)
    job.run_to_end("--skip-deleted")
    assert [answer["id"] for answer in job.read_output("predictions")] == [*range(consumed_count), *range(12, 20)]


def test_missing_topic_is_an_error_with_until_end(job):
    assert "Cannot read the topic mistyped" in job.run_to_end(*TREE_OPTIONS, "--labels", "mistyped", exit_code=2)
