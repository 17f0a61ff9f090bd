"""The chi-square test of homogeneity."""

import numpy as np
import pytest
from scipy import stats

from driftline.retraining.policies.change_tests import compute_homogeneity_p_values


def test_p_value_matches_scipy():
    previous, current = np.array([[40.0, 25, 30]]), np.array([[20.0, 45, 28]])
    expected = stats.chi2_contingency([previous[0], current[0]]).pvalue
    assert compute_homogeneity_p_values(previous, current)[0] == pytest.approx(expected)


def test_false_positive_rate_is_near_the_significance_level():
    count_pairs = np.random.default_rng(0).poisson([30, 10, 1], (400, 2, 20, 3)).astype(float)
    assert np.mean([compute_homogeneity_p_values(*pair).min() < 0.05 for pair in count_pairs]) < 0.07
