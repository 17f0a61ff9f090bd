"""Synthetic streams with known drift, for the `auto` policy's benchmarks and tests."""

import numpy as np


def generate_stationary_stream(
    row_count: int, seed: int, feature_count: int = 4, noise_rate: float = 0.1
) -> tuple[np.ndarray, np.ndarray]:
    """Return `row_count` uniform rows of `feature_count` features from `seed`, with `noise_rate` of labels inverted."""
    generator = np.random.default_rng(seed)
    points = generator.random((row_count, feature_count))
    return points, (points[:, 0] + points[:, 1] > 1) ^ (generator.random(row_count) < noise_rate)


def generate_corner_flip_stream(
    row_count: int, flip_row: int, seed: int, feature_count: int = 4
) -> tuple[np.ndarray, np.ndarray]:
    """Return a stationary stream whose labels are inverted from `flip_row` in a corner with 5% of the rows."""
    points, labels = generate_stationary_stream(row_count, seed, feature_count)
    return points, labels ^ ((points[:, :2] < 0.05**0.5).all(axis=1) & (np.arange(row_count) >= flip_row))


def generate_moving_fraud_stream(row_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `row_count` rows from `seed`; 0.1% are fraud, from a cluster that rotates once around the other rows."""
    generator = np.random.default_rng(seed)
    points, is_fraud = generator.normal(size=(row_count, 6)), generator.random(row_count) < 0.001
    angle = 2 * np.pi * np.flatnonzero(is_fraud) / row_count
    points[is_fraud, :2] = 0.6 * points[is_fraud, :2] + 3.5 * np.column_stack([np.cos(angle), np.sin(angle)])
    return points, np.where(is_fraud, "fraud", "ok")


def compute_fraud_cost(result, miss_cost: float) -> float:
    """Return the cost of the errors in `result`: `miss_cost` per false negative and 1 per false positive."""
    fraud, ok = result.classes.index("fraud"), result.classes.index("ok")
    return miss_cost * result.confusion[fraud, ok] + result.confusion[ok, fraud]
