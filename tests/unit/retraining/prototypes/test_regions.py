"""The movement, creation, removal and description of prototypes."""

import re

import numpy as np

import driftline as dl
from driftline.data.row_batch import RowBatch
from driftline.retraining.config import DeferredConfig
from driftline.retraining.prototypes.regions import Regions


def build_batch(numbers):
    return RowBatch.create_empty(len(numbers))._replace(numbers=numbers)


def test_kernel_matches_the_algorithm_in_the_paper():
    generator = np.random.default_rng(0)
    config = DeferredConfig(prototypes=9, max_prototypes=400, neighbours=4, learning_rate=0.1)
    regions = Regions.fit(build_batch(generator.normal(size=(500, 3))), config)
    max_distance = regions.export_state().max_distance
    batch = build_batch(generator.normal(0, 6, size=(300, 3)))
    expected_centres, expected_ids = list(regions.centres.T.copy()), []
    for point in regions.scale.transform(batch.numbers)[:, :3]:
        distances = ((np.array(expected_centres) - point) ** 2).sum(axis=1)
        nearest = np.argsort(distances)[:4]
        if distances[nearest[0]] > max_distance:
            expected_centres.append(point.copy())
        for rank, slot in enumerate(nearest[distances[nearest] <= max_distance]):
            expected_centres[slot] += 0.1 * np.exp(-rank) * (point - expected_centres[slot])
        expected_ids.append(nearest[0] + 1 if distances[nearest[0]] <= max_distance else len(expected_centres))
    assert regions.observe_rows(batch).tolist() == expected_ids
    assert len(expected_centres) > 12
    assert np.allclose(regions.centres.T, expected_centres)


def test_new_region_replaces_a_prototype_at_capacity_and_empty_regions_are_dropped():
    numbers = np.random.default_rng(0).random((500, 2))
    config = DeferredConfig(prototypes=8, max_prototypes=8, neighbours=5, learning_rate=0.02)
    regions = Regions.fit(build_batch(numbers), config)
    regions.start_window()
    assert set(regions.observe_rows(build_batch(numbers + 100))) == {9}
    assert len(regions) == 8
    regions.drop_empty_regions()
    assert regions.ids.tolist() == [9]
    assert regions.row_counts[0] == 500


def test_description_rounds_a_prototype_among_zeros_to_zero_and_keeps_small_units():
    generator = np.random.default_rng(0)
    rate = np.where(generator.random(6000) < 0.6, 0, generator.uniform(0.5, 1, 6000))
    model = dl.DeferredClassifier(policy="deferred")
    model.learn({"rate": rate, "farads": generator.uniform(1e-11, 9e-11, 6000)}, rate > 0)
    descriptions = " ".join(model.describe_regions())
    rates = [float(value) for value in re.findall(r"rate ≈ ([^,)]+)", descriptions)]
    farads = [float(value) for value in re.findall(r"farads ≈ ([^,)]+)", descriptions)]
    assert 0 in rates
    assert all(value == 0 or value > 1e-4 for value in rates)
    assert min(farads) > 0
