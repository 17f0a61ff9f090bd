"""The synthetic streams of the prototype paper: windows of labelled Gaussian clusters."""

import numpy as np
import polars as pl

STATIONARY_CLUSTERS = [("A", 0, 100), ("B", 40, 100), ("C", 20, 0)]
CLUSTER_ROW_COUNT = 300


def generate_cluster_stream(*windows):
    """Return features and labels for `windows`, each a list of (class, x, y) centres of equally large clusters."""
    generator, frames, labels = np.random.default_rng(0), [], []
    for window in windows:
        clusters = [window[index] for index in generator.permutation(len(window) * CLUSTER_ROW_COUNT) % len(window)]
        frames.append(pl.DataFrame(generator.normal([cluster[1:] for cluster in clusters], 2), ["width", "depth"]))
        labels += [cluster[0] for cluster in clusters]
    return pl.concat(frames), labels
