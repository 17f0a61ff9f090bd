"""Error bounds of random projection, random subsets and incremental PCA."""

import numpy as np
import pytest
from support.streams import generate_wide_stream

import driftline as dl
from driftline.summaries import IncrementalPCA, RandomProjection, RandomSubset

DISTRIBUTIONS = ["skewed", "sorted", "drifting"]


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_projection_preserves_distances(distribution):
    rows = generate_wide_stream(distribution, column_count=600)[0]
    projected = RandomProjection(300).transform(rows)
    before, after = ((np.diff(matrix, axis=0) ** 2).sum(axis=1) for matrix in (rows, projected))
    assert np.mean(np.abs(after / before - 1) > 0.3) < 2 * np.exp(-300 * (0.3**2 / 4 - 0.3**3 / 6))


def test_subset_selects_columns_uniformly():
    selected = np.concatenate([RandomSubset(3, seed).transform(range(10)) for seed in range(1000)])
    assert np.abs(np.bincount(selected.astype(int)) - 300).max() < 50


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("split", [1500, 700])
def test_pca_is_within_its_error_bound(distribution, split):
    rows, pca, other = generate_wide_stream(distribution)[0], IncrementalPCA(3), IncrementalPCA(3)
    pca.update(rows[:split])
    other.update(rows[split:])
    pca.merge(other)
    variances, directions = (part[..., :-4:-1] for part in np.linalg.eigh(np.cov(rows.T, bias=True)))
    assert np.all(pca.variances <= variances + 1e-9)
    assert np.all(pca.variances >= variances - pca.error)
    assert pca.error < 0.01 * variances[-1]
    assert np.allclose(pca.mean, rows.mean(axis=0))
    assert np.abs(np.diag(pca.components @ directions)).min() > 0.999


def test_pca_is_independent_of_batch_size_checkpoints_and_missing_rows(tmp_path):
    rows, unbatched, batched = generate_wide_stream()[0], IncrementalPCA(3), IncrementalPCA(3)
    unbatched.update(rows)
    for batch in np.array_split(rows, 7):
        dl.save(batched, tmp_path / "pca.dl")
        batched = dl.load(tmp_path / "pca.dl")
        batched.update(batch)
        batched.update(np.full(40, np.nan))
    assert np.array_equal(batched.transform(rows), unbatched.transform(rows))
