"""Selective sampling across regions (section 3.1.3): impure regions supply more of the training set."""

import math

import numpy as np

from driftline.arrays import FloatArray, IntArray
from driftline.summaries.sampling import rank_within_groups


def compute_entropy(counts: FloatArray) -> FloatArray:
    """Return the entropy of each region's class `counts` (equation 3)."""
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    return -(fractions * np.log(np.where(fractions > 0, fractions, 1))).sum(axis=1)


def compute_quotas(counts: FloatArray, sample_size: float) -> IntArray:
    """Return how many of `sample_size` rows each region supplies, from its class `counts` (equations 4 and 5)."""
    region_count = len(counts)
    weights = compute_entropy(counts) + math.log(region_count) / region_count if region_count > 1 else np.ones(1)
    return np.ceil(sample_size * weights / weights.sum()).astype(np.int64)


def select_within_quotas(slots: IntArray, priorities: FloatArray, quotas: IntArray) -> IntArray:
    """Return the indices of the rows, in `slots`, of lowest `priorities` up to `quotas`. Any prefix is proportional."""
    quota_fractions = (rank_within_groups(slots, priorities) + 0.5) / np.maximum(quotas[slots], 1e-9)
    return np.argsort(quota_fractions, kind="stable")[: np.count_nonzero(quota_fractions < 1)]


def draw_bootstrap(
    slots: IntArray, priorities: FloatArray, quotas: IntArray, generator: np.random.Generator
) -> IntArray:
    """Return `select_within_quotas` of `slots`, `priorities` and `quotas`, filled with repeats from `generator`."""
    sizes = np.bincount(slots, minlength=len(quotas))
    repeated_slots = np.repeat(np.arange(len(quotas)), np.where(sizes > 0, np.maximum(quotas - sizes, 0), 0))
    offsets = (np.cumsum(sizes) - sizes)[repeated_slots] + generator.integers(sizes[repeated_slots])
    return np.concatenate([select_within_quotas(slots, priorities, quotas), np.argsort(slots, kind="stable")[offsets]])
