"""The stateful Spark job without a model."""

import sys

import pandas as pd
from pyspark import cloudpickle

from driftline.connectors.spark.processor import OUTPUT_SCHEMA, KeyedMonitor

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # executors cannot import the benchmarks


class ConstantProcessor(KeyedMonitor):
    """Sorts a key's messages, stores their count, and emits a constant prediction for each row."""

    def handleInputRows(self, key, rows, timerValues):
        messages = pd.concat(rows).sort_values("order")
        (count,) = self.state.get() or (b"0",)
        self.state.update((b"%d" % (int(count) + len(messages)),))
        row_messages = messages[messages["is_row"]]
        columns = {
            "key": key[0],
            "kind": "prediction",
            "id": row_messages["id"],
            "order": row_messages["order"],
            "prediction": "a",
        }
        yield pd.DataFrame({**dict.fromkeys(OUTPUT_SCHEMA.names), **columns, "confidence": 1.0, "requested": False})
