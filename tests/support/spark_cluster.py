"""A Spark cluster of two executors on loopback, in processes of their own."""

import contextlib
import importlib.util
import os
import shutil
import sys
from unittest import mock

lazy import pyspark
lazy from pyspark.sql import SparkSession


def find_missing_requirement():
    """Return the reason why Spark cannot run here, or None if it can."""
    if not importlib.util.find_spec("pyspark"):
        return "PySpark is not installed: install the extra 'spark'"
    return None if shutil.which("java") else "Java is not installed"


@contextlib.contextmanager
def start_cluster(directory, jars=(), compiler_level=1):
    """Yield a session that writes under `directory`, with `jars` on its class path.

    The JVM's `compiler_level` 1 starts soonest, and its default, 4, runs fastest.
    """
    environment = {
        "SPARK_HOME": os.path.dirname(pyspark.__file__),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(directory),
        "PYSPARK_PYTHON": sys.executable,
    }
    class_path = os.pathsep.join(map(str, jars))
    java_options = f"-XX:+UseSerialGC -XX:TieredStopAtLevel={compiler_level} -Djava.io.tmpdir={directory}"
    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": java_options,
        "spark.executor.extraJavaOptions": java_options,
        "spark.driver.extraClassPath": class_path,
        "spark.executor.extraClassPath": class_path,
        "spark.log.level": "ERROR",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": f"{directory}/warehouse",
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.streaming.stateStore.providerClass": (
            "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"
        ),
        "spark.sql.streaming.stateStore.rocksdb.changelogCheckpointing.enabled": "true",
    }
    with mock.patch.dict(os.environ, environment):
        spark = SparkSession.builder.config(map=settings).getOrCreate()
        gateway = pyspark.SparkContext._gateway
        executor_logs = os.path.join(environment["SPARK_HOME"], "work", spark.sparkContext.applicationId)
        try:
            yield spark
        finally:
            spark.stop()
            gateway.shutdown()
            gateway.proc.stdin.close()  # this terminates the driver's JVM
            gateway.proc.wait(60)
            pyspark.SparkContext._gateway = pyspark.SparkContext._jvm = None
            shutil.rmtree(executor_logs, ignore_errors=True)


def create_file_stream(spark, directory, frames):
    """Return a stream of `spark` with a micro-batch for each of the Polars `frames`, stored in `directory`."""
    directory.mkdir()
    for index, frame in enumerate(frames):
        frame.write_parquet(path := directory / f"{index}.parquet")
        os.utime(path, (index + 1, index + 1))
    schema = spark.read.parquet(str(directory)).schema
    return spark.readStream.schema(schema).option("maxFilesPerTrigger", 1).parquet(str(directory))
