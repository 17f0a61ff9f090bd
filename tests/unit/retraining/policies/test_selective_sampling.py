"""The quotas of regions, and the bootstrap that fills them."""

import numpy as np

from driftline.retraining.policies.selective_sampling import compute_quotas, draw_bootstrap


def test_impure_regions_get_larger_quotas():
    assert compute_quotas(np.array([[9.0, 0], [0, 4]]), 100).tolist() == [50, 50]
    assert compute_quotas(np.array([[5.0, 5], [0, 4]]), 100).tolist() == [75, 25]
    assert compute_quotas(np.array([[5.0, 0]]), 100).tolist() == [100]


def test_bootstrap_repeats_rows_only_in_regions_below_their_quota():
    slots = np.array([0] * 3 + [1] * 50)
    indices = draw_bootstrap(slots, np.linspace(0, 1, 53), np.array([20, 10, 5]), np.random.default_rng(0))
    assert np.bincount(slots[indices]).tolist() == [20, 10]
    assert len(set(indices)) == 13
