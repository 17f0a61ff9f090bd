"""Naive Bayes against SciPy's distributions."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import driftline as dl


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    numeric_count=st.integers(0, 11),
    nominal_count=st.integers(1, 11),
    class_count=st.integers(2, 9),
)
def test_probabilities_match_the_reference_formula(seed, numeric_count, nominal_count, class_count):
    generator = np.random.default_rng(seed)
    labels = np.arange(400) % class_count
    numbers = generator.normal(labels[:, None] * 0.2, 1, (400, numeric_count)) * 10.0 ** generator.integers(
        -6, 6, numeric_count
    )
    numbers[generator.random(numbers.shape) < 0.1] = np.nan
    codes = generator.integers(0, 7, (400, nominal_count))
    model = dl.NaiveBayes(nominal=range(numeric_count, numeric_count + nominal_count))
    model.learn(np.hstack([numbers, codes]), labels)

    scores = []
    for label in range(class_count):
        class_rows, class_codes = numbers[labels == label], codes[labels == label]
        density = stats.norm.logpdf(numbers, np.nanmean(class_rows, 0), np.nanstd(class_rows, 0, ddof=1))
        likelihoods = ((codes[:, None] == class_codes).sum(1) + 1) / (len(class_rows) + 7)
        scores.append(np.log(len(class_rows)) + np.nansum(density, 1) + np.log(likelihoods).sum(1))
    expected = np.exp(scores - np.max(scores, 0))
    assert np.allclose(model.predict_proba(np.hstack([numbers, codes])), (expected / expected.sum(0)).T, atol=1e-8)


def test_feature_that_is_constant_per_class_gives_probability_one():
    model = dl.NaiveBayes()
    model.learn([{"f": 0}, {"f": 1}] * 50, ["ok", "fraud"] * 50)
    assert model.predict_proba([{"f": 0}, {"f": 1}]).round(6).tolist() == [[1, 0], [0, 1]]
