"""Each generator compared with its definition, and joins compared with their change points."""

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier
from support.streams import collect_table

from driftline import generators
from driftline.errors import SettingError
from driftline.generators import agrawal, hyperplane, join, led, prototype_paper, random_tree, rbf, sea, stagger


@pytest.mark.parametrize("generate_stream", generators.GENERATORS)
def test_rows_depend_on_the_seed_and_not_on_the_row_count(generate_stream):
    stream = generate_stream(20_000, seed=3)
    table = collect_table(stream)
    assert len(table) == 20_000
    assert stream.progress == 1
    assert stream.change_points == []
    assert table.equals(collect_table(stream))
    assert table.head(50).equals(collect_table(generate_stream(50, seed=3)))
    assert not table.head(50).equals(collect_table(generate_stream(50, seed=4)))
    assert all(dtype in (pl.Float64, pl.Enum) for dtype in table.dtypes)
    assert table["class"].dtype == pl.Enum


@pytest.mark.parametrize(("concept", "threshold"), [(1, 8), (2, 9), (3, 7), (4, 9.5)])
def test_sea_labels_differ_from_the_threshold_rule_at_the_noise_rate(concept, threshold):
    table = collect_table(sea(concept=concept))
    is_flipped = (table["x1"] + table["x2"] <= threshold) != (table["class"] == "A")
    assert is_flipped.mean() == pytest.approx(0.1, abs=0.004)


@pytest.mark.parametrize(("concept", "prior"), [(1, 1 / 9), (2, 5 / 9), (3, 2 / 3)])
def test_stagger_class_prior(concept, prior):
    assert (collect_table(stagger(concept=concept))["class"] == "yes").mean() == pytest.approx(prior, abs=0.005)


@pytest.mark.parametrize(("function", "prior"), [(1, 41 / 61), (2, 5 / 13), (3, 163 / 305), (4, 5 / 13), (5, 0.4)])
def test_agrawal_class_prior(function, prior):
    assert (collect_table(agrawal(function=function))["class"] == "A").mean() == pytest.approx(prior, abs=0.005)


def test_agrawal_labels_are_computed_before_the_perturbation():
    exact, perturbed = (collect_table(agrawal(5000, function=7, perturbation=fraction)) for fraction in (0, 0.05))
    disposable_income = (exact["salary"] + exact["commission"]) * 2 / 3 - exact["loan"] / 5 - 20_000
    assert ((disposable_income > 0) == (perturbed["class"] == "A")).all()
    assert (exact["loan"] - perturbed["loan"]).abs().max() == pytest.approx(25_000, rel=0.01)


def test_led_sets_the_segments_of_the_digit_in_the_swapped_columns():
    ones = collect_table(led(5000, noise=0, swapped=3)).filter(pl.col("class") == "1")
    assert [name for name in ones.columns[:-1] if (ones[name] == "on").all()] == ["x6", "x10"]


@pytest.mark.parametrize("generate_stream", [hyperplane, rbf])
def test_concept_drifts_unless_the_speed_is_zero(generate_stream):
    def measure_mean_shift(stream):
        points = collect_table(stream).filter(pl.col("class").to_physical() == 0).drop("class").to_numpy()
        return np.abs(points[:5000].mean(axis=0) - points[-5000:].mean(axis=0)).max()

    assert measure_mean_shift(generate_stream(speed=0)) < 0.025
    assert measure_mean_shift(generate_stream()) > 0.05


def test_random_tree_is_learnable_by_a_decision_tree():
    frame, labels = random_tree(30_000).collect()
    features, codes = frame.to_dummies(pl.selectors.enum()).to_numpy(), labels.to_physical().to_numpy()
    tree = DecisionTreeClassifier(random_state=0).fit(features[2000:], codes[2000:])
    assert 0.2 < codes.mean() < 0.8
    assert tree.score(features[:2000], codes[:2000]) > 0.9


def test_prototype_paper_first_row_is_stable():
    assert collect_table(prototype_paper(1)).row(0) == (1.7391114297985033, -1.7553716372112176, "A")


def test_nested_join_lists_only_the_change_points_of_the_active_stream():
    streams = [prototype_paper(40_000, seed) for seed in range(3)]
    stream = join(join(*streams[:2], every=10_000), streams[2], at=25_000)
    first, second, third = map(collect_table, streams)
    expected = pl.concat([first[:10_000], second[10_000:20_000], first[20_000:25_000], third[25_000:]])
    assert stream.change_points == [10_000, 20_000, 25_000]
    assert collect_table(stream).equals(expected)


def test_gradual_drift_follows_a_sigmoid_in_both_directions():
    second = sea(seed=1)
    stream = join(sea(), second, at=30_000, width=10_000, every=40_000)
    is_second = collect_table(stream)["x1"] == collect_table(second)["x1"]
    fractions = [is_second[row - 1000 : row + 1000].mean() for row in (1000, 25_000, 30_000, 35_000, 50_000, 75_000)]
    assert stream.change_points == [30_000, 70_000]
    assert fractions == pytest.approx([0, 0.12, 0.5, 0.88, 1, 0.12], abs=0.03)


@pytest.mark.parametrize(
    ("generate_stream", "message"),
    [
        (lambda: join(sea(), stagger()), "first has x1 .* second has size"),
        (lambda: join(sea(), "sea"), "second must be a SyntheticStream"),
        (lambda: join(sea(100), sea(100), at=100), r"at must be in \[1, 99\] with rows=100; got 100"),
        (lambda: join(sea(), sea(), width=11, every=10), r"width must be in \[0, 10\] with every=10; got 11"),
        (lambda: agrawal(function=11), r"in \[1, 10\]; got 11"),
        (lambda: sea(noise="much"), "noise must be"),
        (lambda: sea(noise=np.nan), "noise must be"),
        (lambda: sea(nois=0), "Did you mean noise"),
        (lambda: led(0), "rows must be"),
        (lambda: led(irrelevant=2, swapped=3), "swapped must be .* with irrelevant=2"),
        (lambda: rbf(classes=51), "centroids must be .* with classes=51"),
        (lambda: hyperplane(drifting=11), "drifting must be .* with features=10"),
        (lambda: random_tree(numeric_features=0, nominal_features=0), "nominal_features must be"),
    ],
)
def test_error_names_the_invalid_parameter(generate_stream, message):
    with pytest.raises(SettingError, match=message):
        generate_stream()
