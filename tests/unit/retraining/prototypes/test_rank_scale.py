"""The rank scale of numeric features."""

import numpy as np
import pytest

from driftline.retraining.prototypes.rank_scale import RankScale


def test_scale_normalizes_units_extrapolates_and_is_invertible():
    scale = RankScale.fit(np.column_stack([np.logspace(0, 9, 1001), np.zeros(1001)]))
    rows = np.array([[10**4.5, 0], [1e10, 0], [1e12, 0], [np.nan, 7]])
    scaled = scale.transform(rows)
    assert scaled[0, 0] == pytest.approx(0.5, abs=0.01)
    assert 1.5 < scaled[1, 0] < scaled[2, 0] < 4
    assert np.isnan(scaled[3, 0])
    assert (scaled[3, 1] - scaled[0, 1]) ** 2 == pytest.approx(0.5)
    assert np.allclose(scale.inverse_transform(scaled[:3]), rows[:3])
