"""Prints the CPU seconds of each of River's summaries on the values in a file. Runs in River's environment."""

import json
import sys
import time

import numpy as np
from river import sketch, stats, utils

SUMMARIES = {
    "stats.Var": stats.Var,
    "stats.Quantile": stats.Quantile,
    "sketch.Histogram": lambda: sketch.Histogram(64),
    "sketch.NUnique": sketch.NUnique,
    "sketch.HeavyHitters": sketch.HeavyHitters,
    "utils.Rolling": lambda: utils.Rolling(stats.Mean(), 1000),
}

if __name__ == "__main__":
    values, seconds = np.load(sys.argv[1]).tolist(), {}
    for name, factory in SUMMARIES.items():
        items = list(map(str, values)) if name == "sketch.NUnique" else values  # it takes only text
        update, start = factory().update, time.process_time()
        for item in items:
            update(item)
        seconds[name] = time.process_time() - start
    print(json.dumps(seconds))
