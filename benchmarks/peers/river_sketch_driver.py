"""Times one of River's sketches. Runs in River's environment."""

import sys
import time

import numpy as np
from river import preprocessing, sketch


def main(name: str, width: str, size: str) -> None:
    """Print the items per CPU second of the sketch `name`; a projection reduces `width` columns to `size`."""
    generator = np.random.default_rng(0)
    if name == "count-min":
        step, items = (
            sketch.Counter(epsilon=np.e / 2048, delta=0.007).update,
            list(map(str, generator.zipf(1.3, 50_000))),
        )
    else:
        step = preprocessing.GaussianRandomProjector(int(size), seed=0).transform_one
        items = [dict(enumerate(row)) for row in generator.random((2000, int(width))).tolist()]
    start = time.thread_time()
    for item in items:
        step(item)
    print(len(items) / (time.thread_time() - start))


if __name__ == "__main__":
    main(*sys.argv[1:])
