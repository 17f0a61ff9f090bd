"""Install and run the external components of the tests and benchmarks.

python scripts/components.py install   downloads Apache Kafka and Spark's Kafka connector with Maven
python scripts/components.py kafka     runs a broker on loopback until Ctrl-C
"""

import argparse
import contextlib
import importlib.util
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

lazy import msgspec
lazy from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition
lazy from confluent_kafka.admin import AdminClient, NewTopic

COMPONENTS_DIRECTORY = Path(__file__).resolve().parents[1] / ".components"
KAFKA_JARS, SPARK_JARS = COMPONENTS_DIRECTORY / "kafka", COMPONENTS_DIRECTORY / "spark"

_ARTIFACTS = {
    KAFKA_JARS: ("org.apache.kafka", "kafka_2.13", "4.4.0"),
    SPARK_JARS: ("org.apache.spark", "spark-sql-kafka-0-10_2.13", "4.3.0"),
}
_ARTIFACTS_MISSING_FROM_PYSPARK = (
    "spark-sql-kafka-0-10_2.13,spark-token-provider-kafka-0-10_2.13,kafka-clients,commons-pool2"
)
_COPY_DEPENDENCIES_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
# Kafka has no SLF4J provider, and logs no errors without one. The provider is listed first so that Maven selects
# its version of slf4j-api.
_POM_TEMPLATE = """<project><modelVersion>4.0.0</modelVersion>
<groupId>driftline</groupId><artifactId>components</artifactId><version>0</version>
<dependencies>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.20</version></dependency>
<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>
</dependencies></project>"""

_JAVA_COMMAND = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", str(KAFKA_JARS / "*")]
_JAVA_COMMAND += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
_BROKER_PROPERTIES = """process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://{address},CONTROLLER://{controller}
advertised.listeners=PLAINTEXT://{address},CONTROLLER://{controller}
controller.listener.names=CONTROLLER
controller.quorum.voters=1@{controller}
log.dirs={data_directory}
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=4194304
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
"""
_CLUSTER_ID = "ZHJpZnRsaW5lLWthZmthAA"
_TIMEOUT_SECONDS = 90


def install_components():
    """Download each artifact that is not yet in `COMPONENTS_DIRECTORY`, with its runtime dependencies."""
    if not shutil.which("mvn"):
        sys.exit("mvn is not on PATH. Install Maven and Java 25.")
    COMPONENTS_DIRECTORY.mkdir(exist_ok=True)
    for directory, (group, name, version) in _ARTIFACTS.items():
        if (directory / f"{name}-{version}.jar").exists():
            continue
        with tempfile.TemporaryDirectory(dir=COMPONENTS_DIRECTORY) as build_directory:
            Path(build_directory, "pom.xml").write_text(_POM_TEMPLATE.format(group, name, version))
            filters = [f"-DincludeArtifactIds={_ARTIFACTS_MISSING_FROM_PYSPARK}"] if directory == SPARK_JARS else []
            subprocess.run(
                ["mvn", "-B", "-q", _COPY_DEPENDENCIES_GOAL, "-DincludeScope=runtime", *filters],
                cwd=build_directory,
                check=True,
            )
            shutil.rmtree(directory, ignore_errors=True)
            Path(build_directory, "target", "dependency").rename(directory)


def is_kafka_installed():
    """Return whether Java and the broker's jars are present."""
    return KAFKA_JARS.is_dir() and shutil.which("java") is not None


class Broker:
    """A single-node KRaft broker on the loopback `port` (0 selects a free one), with its files in `directory`.

    After `kill`, `start` restarts it with the same address and data.
    """

    def __init__(self, directory, port=0):
        self.directory, self.process = Path(directory), None
        with (
            socket.create_server(("127.0.0.1", port)) as listener,
            socket.create_server(("127.0.0.1", 0)) as controller_listener,
        ):
            self.address, self._controller_address = (
                f"127.0.0.1:{server.getsockname()[1]}" for server in (listener, controller_listener)
            )
        self._client_config = {"bootstrap.servers": self.address, "log_level": 0}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Format the storage if it is new, start the process, and wait until it accepts requests."""
        data_directory, properties_path = self.directory / "data", self.directory / "server.properties"
        self.directory.mkdir(parents=True, exist_ok=True)
        properties_path.write_text(
            _BROKER_PROPERTIES.format(
                address=self.address, controller=self._controller_address, data_directory=data_directory
            )
        )
        with (self.directory / "broker.log").open("ab") as output:
            if not data_directory.exists():
                format_arguments = ["kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", properties_path]
                subprocess.run([*_JAVA_COMMAND, *format_arguments], stdout=output, stderr=output, check=True)
            self.process = subprocess.Popen(
                [*_JAVA_COMMAND, "kafka.Kafka", properties_path], stdout=output, stderr=output
            )
        try:
            self._wait_until(lambda admin: admin.list_topics(timeout=1).brokers)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        """Send SIGKILL to the process and wait for it to exit."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def create_topic(self, name, partitions=1):
        """Create the topic `name` with `partitions` partitions, and wait until the metadata lists it."""
        admin = self.create_admin_client()
        admin.create_topics([NewTopic(name, partitions, 1)])[name].result(_TIMEOUT_SECONDS)
        self._wait_until(lambda admin: name in admin.list_topics(timeout=1).topics)

    def create_admin_client(self):
        """Return a new `AdminClient` for this broker."""
        return AdminClient({**self._client_config, "reconnect.backoff.max.ms": 200})

    def produce_messages(self, topic, messages):
        """Write `messages` to `topic`, and wait for their delivery.

        A message is a value or a (key, value) pair. A value other than bytes or None is encoded as JSON.
        """
        failures = []
        config = {"enable.idempotence": True, "queue.buffering.max.messages": 0, "delivery.report.only.error": True}
        producer = Producer({**self._client_config, **config, "on_delivery": lambda error, _: failures.append(error)})
        for message in messages:
            key, value = message if isinstance(message, tuple) else (None, message)
            producer.produce(topic, value if isinstance(value, bytes | None) else msgspec.json.encode(value), key)
        if producer.flush(_TIMEOUT_SECONDS) or failures:
            raise RuntimeError(f"Delivery to topic {topic!r} failed or timed out; first error: {failures[:1]}")

    def read_messages(self, topic):
        """Return all messages of `topic` as (text key or None, decoded JSON value), ordered within each partition."""
        config = {"group.id": "read-all", "enable.auto.commit": False, "enable.partition.eof": True}
        messages, deadline = [], time.monotonic() + _TIMEOUT_SECONDS
        with contextlib.closing(Consumer({**self._client_config, **config, "fetch.wait.max.ms": 10})) as consumer:
            pending_partitions = set(consumer.list_topics(topic, _TIMEOUT_SECONDS).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in pending_partitions])
            while pending_partitions:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"Reading topic {topic!r} timed out after {_TIMEOUT_SECONDS} s.")
                for message in consumer.consume(10_000, 0.05):
                    if not message.error():
                        key = None if message.key() is None else message.key().decode(errors="replace")
                        messages.append((key, msgspec.json.decode(message.value())))
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        pending_partitions.discard(message.partition())
        return messages

    def _wait_until(self, is_ready):
        admin, deadline = self.create_admin_client(), time.monotonic() + _TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(KafkaException):
                if is_ready(admin):
                    return
            time.sleep(0.05)
        log_tail = (self.directory / "broker.log").read_text()[-2000:]
        raise RuntimeError(f"The broker at {self.address} exited or timed out after {_TIMEOUT_SECONDS} s:\n{log_tail}")


def run_broker(port):
    """Run a broker with temporary storage on the loopback `port` until SIGINT or SIGTERM."""
    if not is_kafka_installed():
        sys.exit("Kafka or Java is not installed. Run: make components")
    if not importlib.util.find_spec("confluent_kafka"):
        sys.exit("confluent-kafka is not installed. Use a Python 3.15 environment with Driftline's extra 'kafka'.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as data_directory,
        Broker(data_directory, port) as broker,
    ):
        print(f"Kafka is at {broker.address}. Ctrl-C stops it and deletes its topics.", flush=True)
        broker.process.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["install", "kafka"])
    parser.add_argument("--port", type=int, default=0, help="the broker's port (default: a free one)")
    arguments = parser.parse_args()
    install_components() if arguments.action == "install" else run_broker(arguments.port)
