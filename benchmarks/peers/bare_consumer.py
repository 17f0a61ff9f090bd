"""A Kafka consumer without a model: it parses each message and produces a constant prediction for each row."""

import confluent_kafka as kafka
import msgspec

from driftline.connectors.kafka import BATCH_SIZE, Message
from driftline.messages import Answer


def consume_topic(address: str, topic: str) -> int:
    """Consume partition 0 of `topic` at `address` with Driftline's client settings, and return the row count."""
    consumer_config = {"group.id": "bare", "enable.auto.commit": False, "enable.partition.eof": True}
    producer_config = {"enable.idempotence": True, "partitioner": "murmur2_random"}
    consumer = kafka.Consumer({"bootstrap.servers": address, "fetch.queue.backoff.ms": 10, **consumer_config})
    producer = kafka.Producer({"bootstrap.servers": address, "delivery.report.only.error": True, **producer_config})
    consumer.assign([kafka.TopicPartition(topic, 0, kafka.OFFSET_BEGINNING)])
    decode, encode = msgspec.json.Decoder(Message).decode, msgspec.json.Encoder().encode
    output_topic, row_count, is_at_end = f"{topic}.predictions", 0, False
    while not is_at_end:
        for record in consumer.consume(BATCH_SIZE, 0.05):
            if error := record.error():
                is_at_end = error.code() == kafka.KafkaError._PARTITION_EOF
            elif (message := decode(record.value())).features is not None:
                producer.produce(output_topic, encode(Answer(message.id, "class", 0.123456789, 0)), str(message.id))
                row_count += 1
        while len(producer) > 80_000:
            producer.poll(0.01)
    producer.flush()
    consumer.close()
    return row_count
