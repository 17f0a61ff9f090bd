"""Reads rows and labels from Kafka topics, and writes predictions, label requests, events and dead letters."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from driftline.errors import DriftlineError, logger, require_extra
from driftline.event_applier import EventBatch
from driftline.messages import MAX_ID_LENGTH, ClassValue, Features, Id, build_answers
from driftline.runtime.commands import ApplyEvents
from driftline.runtime.durable_runtime import DurableRuntime, Partition

with require_extra("kafka"):
    import confluent_kafka as kafka
    import filelock  # noqa: F401


BATCH_SIZE, _POLL_SECONDS = 2000, 0.05  # a larger batch exceeds the processor's cache
_METADATA_SECONDS, _RETRY_SECONDS = 30, 2
_MAX_QUOTED_BYTES = 100_000  # in a dead letter
_CAUGHT_UP_SECONDS = 1  # a partition whose end was reached this recently does not lag
# By default the client idles for a second whenever its queue is full, and partitions keys unlike Java's.
_CONSUMER_DEFAULTS = {"group.id": "driftline", "fetch.queue.backoff.ms": 10}
_PRODUCER_DEFAULTS = {"partitioner": "murmur2_random"}
# The delivery guarantees depend on these, so they override the user's settings.
_CONSUMER_OVERRIDES = {"enable.auto.commit": False, "enable.partition.eof": True}
_PRODUCER_OVERRIDES = {"enable.idempotence": True, "acks": "all", "message.timeout.ms": 0}
_PRODUCER_OVERRIDES |= {"delivery.report.only.error": True}

type Record = Any  # a `kafka.Message`, whose accessors are all declared as optional


class Message(msgspec.Struct, gc=False):
    """The value of a Kafka record: a row, a label, or a row and then its label."""

    id: Id | None = None  # by default, the record's key
    features: Features | None = None
    label: ClassValue = None
    time: float | str | None = None  # by default, the record's timestamp


@dataclass
class Topics:
    """The names of the input and output topics. `labels` may equal `rows`."""

    rows: str
    labels: str
    predictions: str
    requests: str
    events: str
    dead_letters: str


def _decode_key(key: bytes | None) -> str:
    if not key:
        raise ValueError('The message has neither an "id" nor a key.')
    if len(text := key.decode()) > MAX_ID_LENGTH:
        raise ValueError(f"The key is too long for an id: the limit is {MAX_ID_LENGTH} characters; got {len(text):,}.")
    return text


def _check_delivery(error: kafka.KafkaError | None, record: Record) -> None:
    if error:  # no checkpoint follows, so the next start sends the record again
        raise DriftlineError(f"Cannot write to the topic {record.topic()}: {error.str()}.")


class KafkaConsumer:
    """Reads every partition of the input topics. Offsets are checkpointed once all output has been acknowledged.

    Args:
        runtime: A runtime without a journal.
        topics: The topics to read and write.
        settings: librdkafka's settings, for both clients.
        skip_deleted: Whether to continue from the oldest record if the next one has been deleted.
    """

    def __init__(
        self, runtime: DurableRuntime, topics: Topics, settings: Mapping[str, str], skip_deleted: bool = False
    ) -> None:
        self._runtime, self._topics = runtime, topics
        consumer_settings = {**_CONSUMER_DEFAULTS, **settings, **_CONSUMER_OVERRIDES}
        consumer_settings["auto.offset.reset"] = "earliest" if skip_deleted else "error"
        producer_settings = {**_PRODUCER_DEFAULTS, **settings, **_PRODUCER_OVERRIDES, "on_delivery": _check_delivery}
        producer_settings.pop("group.id", None)
        try:
            self._consumer = kafka.Consumer(consumer_settings, logger=logger)
            self._producer = kafka.Producer(producer_settings, logger=logger)
        except (kafka.KafkaException, TypeError, ValueError) as error:  # the last two for a Python-valued setting
            cause = error.args[0].str() if isinstance(error, kafka.KafkaException) else error
            raise DriftlineError(f"Invalid Kafka client setting: {cause}.") from None
        self._is_at_end: dict[Partition, bool] = {}  # for each known partition
        self._end_times: dict[Partition, float] = {}
        self.are_labels_paused = False
        self._decode, self._encode = msgspec.json.Decoder(Message).decode, msgspec.json.Encoder(enc_hook=str).encode

    def run(self, should_stop: Callable[[], bool], until_end: bool = False) -> None:
        """Consume until `should_stop` returns true, or with `until_end` until no input or fit remains; then save."""
        runtime, refresh_time = self._runtime, 0.0
        batch_size = int(min(BATCH_SIZE, runtime.policy.row_interval))
        try:
            while not should_stop() and not (until_end and self._is_idle()):
                if time.monotonic() > refresh_time:
                    has_topics = self._assign_new_partitions(retry=not until_end or bool(self._is_at_end))
                    refresh_time = time.monotonic() + (_METADATA_SECONDS if has_topics else _RETRY_SECONDS)
                self._process_records(self._consumer.consume(batch_size, _POLL_SECONDS))
                if runtime.is_checkpoint_due:
                    self._save_checkpoint()
            if runtime.has_unsaved_changes:
                self._save_checkpoint()
        finally:
            self._consumer.close()

    def _is_idle(self) -> bool:
        return bool(self._is_at_end) and all(self._is_at_end.values()) and not self._runtime.is_training

    def _save_checkpoint(self) -> None:
        while self._producer.flush(10):
            logger.warning("Waiting for Kafka to acknowledge %s messages.", f"{len(self._producer):,}")
        self._runtime.save_checkpoint()
        # The group's offsets are only for monitoring the lag, and are never read back.
        if offsets := [kafka.TopicPartition(*key, offset) for key, offset in self._runtime.offsets.items()]:
            self._consumer.commit(offsets=offsets)

    def _assign_new_partitions(self, retry: bool) -> bool:
        """Return whether both input topics were found. If not, warn, or without `retry` raise `DriftlineError`."""
        partitions, errors = [], []
        for topic in dict.fromkeys((self._topics.rows, self._topics.labels)):
            try:
                metadata = self._consumer.list_topics(topic, 5).topics[topic]
                if metadata.error:
                    raise kafka.KafkaException(metadata.error)
                partitions += [(topic, index) for index in metadata.partitions if (topic, index) not in self._is_at_end]
            except kafka.KafkaException as error:
                errors.append(f"Cannot read the topic {topic}: {error.args[0].str()}.")
        if errors and not retry:
            self._consumer.poll(0)  # the client logs its own errors, such as a failed login, only during a poll
            raise DriftlineError(errors[0])
        for message in errors:
            logger.warning("%s Retrying.", message)
        self._is_at_end.update(dict.fromkeys(partitions, False))
        paused_topic = self._topics.labels if self.are_labels_paused else None
        self._assign_partitions([partition for partition in partitions if partition[0] != paused_topic])
        return not errors

    def _assign_partitions(self, partitions: list[Partition]) -> None:
        offsets = self._runtime.offsets
        starts = [kafka.TopicPartition(*key, offsets.get(key, kafka.OFFSET_BEGINNING)) for key in partitions]
        self._consumer.incremental_assign(starts)

    def _process_records(self, records: list[Record]) -> None:
        batch, sources = self._decode_records(self._advance_offsets(records))
        topics, applier = self._topics, self._runtime.applier
        if sources:
            result = self._runtime.apply_command(ApplyEvents(batch))
            for predictions in result.predictions:
                keys = map(str, predictions.ids)
                self._send_messages(topics.predictions, zip(keys, build_answers(predictions), strict=True))
            # A record that is both a row and a label gets one dead letter.
            for index, reason in {id(sources[index]): (index, reason) for index, reason in result.rejected}.values():
                self._send_dead_letter(sources[index], reason)
            reason = "The label's row did not arrive, or had expired."
            evicted = ((key, {"reason": reason, "id": key, "label": label}) for key, label in result.evicted)
            self._send_messages(topics.dead_letters, evicted)
            self._send_messages(topics.requests, ((str(each.id), each) for each in applier.collect_new_requests()))
        if self._runtime.poll_training() or sources:
            self._send_messages(topics.events, ((None, event) for event in applier.collect_new_events()))
        self._producer.poll(0)
        self._throttle_labels()

    def _advance_offsets(self, records: list[Record]) -> list[Record]:
        """Move the offsets past `records`, and return those that are not the client's error reports."""
        error_indices = [index for index, error in enumerate(map(kafka.Message.error, records)) if error is not None]
        data_records = []
        for previous, index in itertools.pairwise([-1, *error_indices, len(records)]):
            run = records[previous + 1 : index]
            for partition, last in {(record.topic(), record.partition()): record for record in run}.items():
                self._runtime.record_offset(partition, last.offset() + 1)
                self._is_at_end[partition] = False
            data_records += run
            if index < len(records):
                self._handle_error(records[index])
        return data_records

    def _decode_records(self, records: list[Record]) -> tuple[EventBatch, list[Record]]:
        """Return the events in `records`, and the record of each event."""
        is_row, sources, rows, row_ids, times, label_ids = [], [], [], [], [], []
        labels: list[Any] = []
        requires_times = self._runtime.monitor.engine.requires_times
        for record in records:
            try:
                message = self._decode(record.value() or b"")
                row_id = _decode_key(record.key()) if message.id is None else message.id
                if message.features is None and message.label is None:
                    raise ValueError('The message has neither "features" nor "label".')
            except (ValueError, RecursionError) as error:
                self._send_dead_letter(record, str(error))
                continue
            if message.features is not None:
                is_row.append(True)
                sources.append(record)
                rows.append(message.features)
                row_ids.append(row_id)
                if requires_times:
                    times.append(record.timestamp()[1] / 1000 if message.time is None else message.time)
            if message.label is not None:
                is_row.append(False)
                sources.append(record)
                label_ids.append(row_id)
                labels.append(message.label)
        batch = EventBatch(np.array(is_row, bool), rows, row_ids, label_ids, labels, times if requires_times else None)
        return batch, sources

    def _handle_error(self, record: Record) -> None:
        error, partition = record.error(), (record.topic(), record.partition())
        if error.code() == kafka.KafkaError._PARTITION_EOF:
            self._is_at_end[partition], self._end_times[partition] = True, time.monotonic()
            # An empty partition needs its offset too, or records deleted before the next start would go undetected.
            self._runtime.record_offset(partition, record.offset())
        elif error.code() == kafka.KafkaError._AUTO_OFFSET_RESET:
            raise DriftlineError(
                f"Kafka no longer has offset {self._runtime.offsets.get(partition, 0)} of {partition[0]}, partition "
                f"{partition[1]}. Pass --skip-deleted to continue from its oldest message."
            )
        elif error.fatal() or error.code() == kafka.KafkaError._FATAL:
            raise DriftlineError(f"The Kafka client reported a fatal error: {error.str()}.")
        else:
            logger.warning("Kafka: %s", error.str())

    def _throttle_labels(self) -> None:
        """Pause a separate label topic while the row topic lags and half of the early-label limit is used."""
        topics, applier = self._topics, self._runtime.applier
        is_half_full = topics.labels != topics.rows and len(applier.early_labels) > applier.max_early_labels // 2
        threshold = time.monotonic() - _CAUGHT_UP_SECONDS
        should_pause = is_half_full and any(
            partition[0] == topics.rows and not is_at_end and self._end_times.get(partition, -math.inf) < threshold
            for partition, is_at_end in self._is_at_end.items()
        )
        if should_pause == self.are_labels_paused:
            return
        # Unlike the client's `pause`, a new assignment starts from the runtime's offsets, whatever was prefetched.
        self.are_labels_paused, partitions = should_pause, [key for key in self._is_at_end if key[0] == topics.labels]
        if should_pause:
            self._consumer.incremental_unassign([kafka.TopicPartition(*partition) for partition in partitions])
            self._is_at_end.update(dict.fromkeys(partitions, False))
        else:
            self._assign_partitions(partitions)

    def _send_dead_letter(self, record: Record, reason: str) -> None:
        origin = {"topic": record.topic(), "partition": record.partition(), "offset": record.offset()}
        value = (record.value() or b"")[:_MAX_QUOTED_BYTES].decode(errors="replace")
        key = record.key() and record.key()[:_MAX_QUOTED_BYTES]
        self._send_messages(self._topics.dead_letters, [(key, {"reason": reason[:1000], **origin, "value": value})])

    def _send_messages(self, topic: str, messages: Iterable[tuple[str | bytes | None, object]]) -> None:
        dead_letters = self._topics.dead_letters
        for key, value in messages:
            while True:
                try:
                    self._producer.produce(topic, self._encode(value), key)
                    break
                except BufferError:
                    self._producer.poll(0.1)
                except kafka.KafkaException as error:
                    if error.args[0].code() != kafka.KafkaError.MSG_SIZE_TOO_LARGE or topic == dead_letters:
                        raise DriftlineError(f"Cannot write to the topic {topic}: {error.args[0].str()}.") from None
                    # Stopping would not help, as every start would read the same row again.
                    self._send_messages(dead_letters, [(key, {"reason": f"Too large for {topic}.", "id": key})])
                    break
