"""River's detectors on saved series. Runs in River's environment, and prints one JSON line."""

import json
import pkgutil
import sys
import time

import numpy as np


def main(path: str, detector_name: str) -> None:
    """Print the alarm indices of `detector_name` for each series in the file `path`, and the total CPU seconds."""
    factory, alarms, seconds = pkgutil.resolve_name(f"river.drift.{detector_name}"), [], 0.0
    for series in np.load(path).values():
        detector, values, indices = factory(), series.tolist(), []
        start = time.thread_time()
        for index, value in enumerate(values):
            detector.update(value)
            if detector.drift_detected:
                indices.append(index)
        seconds += time.thread_time() - start
        alarms.append(indices)
    print(json.dumps([alarms, seconds]))


if __name__ == "__main__":
    main(*sys.argv[1:])
