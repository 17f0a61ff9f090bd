"""A job from Kafka to Parquet, as in docs/spark.md. Arguments: the broker, the micro-batch size, and directories."""

import sys
from pathlib import Path

import pyarrow.parquet
from pyspark.sql import functions

import driftline as dl
from driftline.connectors.spark import monitor_by_key
from scripts.components import SPARK_JARS
from support.spark_cluster import start_cluster

MESSAGE_SCHEMA = "id string, features struct<size double, noise double, proto string>, label string, raw string"


def run_job(spark, broker, batch_size, directory):
    source = {"kafka.bootstrap.servers": broker, "subscribe": "shops", "startingOffsets": "earliest"}
    kafka = spark.readStream.format("kafka").options(**source, maxOffsetsPerTrigger=batch_size).load()
    message = functions.from_json(kafka.value.cast("string"), MESSAGE_SCHEMA, {"columnNameOfCorruptRecord": "raw"})
    stream = kafka.select(kafka.key.cast("string"), "offset", message.alias("m")).select("key", "offset", "m.*")
    output = monitor_by_key(stream, dl.AdaptiveTree(), key="key", order="offset", corrupt="raw", budget=0.1)
    writer = output.writeStream.option("checkpointLocation", f"{directory}/state").trigger(availableNow=True)
    writer.start(f"{directory}/out", "parquet").awaitTermination()
    # Spark's reader follows the sink's own log, and so excludes the files of an unfinished micro-batch.
    pyarrow.parquet.write_table(spark.read.parquet(f"{directory}/out").toArrow(), f"{directory}/all.parquet")


if __name__ == "__main__":
    broker, batch_size, *directories = sys.argv[1:]
    with start_cluster(Path(directories[0]).parent, SPARK_JARS.glob("*.jar")) as spark:
        for directory in directories:
            run_job(spark, broker, batch_size, directory)
