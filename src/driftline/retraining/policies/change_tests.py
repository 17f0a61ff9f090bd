"""The paper's two change tests (section 3.2), on label counts by region and class."""

import numpy as np
lazy from scipy.special import chdtrc

from driftline.arrays import FloatArray, IntArray

_FLIP_DEVIATIONS = 1.645  # a one-sided sign test at 5%
_MIN_EXPECTED_COUNT = 5  # classes too rare in a region for the chi-square approximation are pooled


def find_flipped_regions(labels: IntArray, predictions: IntArray, counts: FloatArray) -> IntArray:
    """Return the slots whose prototype's entry in `labels` differs from that in `predictions`, the clearest first.

    Prototypes on a boundary flip by chance, so a flip counts only if `counts` significantly favour the label.
    """
    slots = np.arange(len(labels))
    for_label, for_prediction = counts[slots, labels], counts[slots, predictions]
    margins = for_label - for_prediction - _FLIP_DEVIATIONS * np.sqrt(for_label + for_prediction)
    return np.argsort(-margins, kind="stable")[: np.count_nonzero(margins > 0)]


def compute_homogeneity_p_values(previous: FloatArray, current: FloatArray) -> FloatArray:
    """Return each region's Bonferroni-corrected p-value for one class mix in the counts `previous` and `current`."""
    sizes = np.stack([previous.sum(axis=1), current.sum(axis=1)])[:, :, None]
    fractions = sizes / np.maximum(sizes.sum(axis=0), 1)
    is_rare = (previous + current) * fractions.min(axis=0) < _MIN_EXPECTED_COUNT
    cells = np.stack([previous, current])
    cells = np.concatenate([cells * ~is_rare, (cells * is_rare).sum(axis=2, keepdims=True)], axis=2)
    expected = cells.sum(axis=0) * fractions
    is_used = expected.min(axis=0) >= 1
    statistics = np.where(is_used, (cells - expected) ** 2 / np.maximum(expected, 1), 0).sum(axis=(0, 2))
    degrees_of_freedom = is_used.sum(axis=1) - 1
    p_values = np.where(degrees_of_freedom > 0, chdtrc(np.maximum(degrees_of_freedom, 1), statistics), 1.0)
    return np.minimum(p_values * max(np.count_nonzero(degrees_of_freedom > 0), 1), 1.0)


def compute_published_statistic(previous: FloatArray, current: FloatArray) -> FloatArray:
    """Return equation 6 for the counts `previous` and `current`, except that a new class divides by one, not zero."""
    rescaled = current / np.maximum(current.sum(axis=1, keepdims=True), 1) * previous.sum(axis=1, keepdims=True)
    return ((previous - rescaled) ** 2 / np.maximum(previous, 1)).sum(axis=1) * current.any(axis=1)
