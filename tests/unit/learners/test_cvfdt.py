"""CVFDT's node statistics against a recount of its window."""

import numpy as np
import pytest
from support.streams import generate_mixed_stream

import driftline as dl
from driftline.learners.tree import gaussians, layout, tables
from driftline.learners.tree.explain import TreeReader, view_entries


def route_rows(tree, offset, rows, row_numbers):
    """Return for each child of the node at `offset` the mask of the `rows` that reached it when they were learned."""
    node, branches = tree.get_node(offset), tree.get_branches(offset)
    if node["split_type"] == layout.THRESHOLD:
        x = rows.numbers[:, node["column"]]
        row_branches = np.where(np.isnan(x), node["default_branch"], x > node["split_value"])
    elif node["split_type"] == layout.EQUALS:
        row_branches = rows.codes[:, node["column"]] != node["split_value"]
    else:
        codes = rows.codes[:, node["column"]]
        first_rows = np.array(
            [tree.get_node(branches[code])["first_row"] if code in branches else np.inf for code in codes]
        )
        row_branches = np.where(first_rows <= row_numbers, codes, node["default_branch"])
    return {child: row_branches == branch for branch, child in branches.items()}


def assert_node_statistics(tree, node, rows, row_numbers):
    pool, is_counted = tree.pool, row_numbers >= node["first_statistics_row"]
    assert node["row_count"] == is_counted.sum()
    for class_index, entry in enumerate(view_entries(pool, node["classes"], layout.CLASS)):
        class_rows = rows.labels == entry["label"]
        assert entry["weight"] - entry["inherited_weight"] == pytest.approx(
            (class_rows & (row_numbers >= node["first_row"])).sum(), abs=1e-6
        )
        class_rows = rows.take(class_rows & is_counted)
        stored = view_entries(pool, entry["gaussians"], np.float64).reshape(-1, gaussians.GROUP_WORDS)
        for column, values in enumerate(class_rows.numbers.T if len(stored) else ()):
            values, group = values[~np.isnan(values)], stored[column // 4, column % 4 :]
            assert group[gaussians.WEIGHT] == len(values)
            if len(values):
                assert group[gaussians.MEAN] == pytest.approx(values.mean(), rel=1e-6, abs=1e-6)
                assert group[gaussians.SQUARES] / len(values) == pytest.approx(values.var(), rel=1e-6, abs=1e-6)
                assert group[gaussians.LOW] <= values.min()
                assert values.max() <= group[gaussians.HIGH]
        for codes, table in zip(class_rows.codes.T, view_entries(pool, node["tables"], np.int64), strict=False):
            words = view_entries(pool, table, np.float64)
            width = words[:1].view(np.int64)[0] if table else 0
            slots = words[tables.TOTALS_OFFSET + width :].reshape(-1, width + 1)
            keys = slots[:, 0].copy().view(np.int64)
            counts = slots[:, 1 + class_index] if class_index < width else np.zeros(len(slots))
            stored_counts = {key - 1: count for key, count in zip(keys, counts, strict=True) if count}
            assert stored_counts == dict(zip(*np.unique(codes[codes >= 0], return_counts=True), strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_node_statistics_equal_a_recount_of_the_window(seed):
    model, roots, alternates = dl.CVFDT(window=3000, check_every=400, grace=60), set(), 0
    frame, labels = generate_mixed_stream(24_000, seed)
    labels[8000:16_000] = np.where(frame["noise"][8000:16_000] > 0, "high", "low")
    for start in range(0, 24_000, 1500):
        model.learn(frame[start : start + 1500], labels[start : start + 1500])
        tree, window = TreeReader(model.pools[0], model.schema), model.window_rows.batch
        assert window.row_count == min(3000, start + 1500)
        stack = [(tree.root, np.arange(window.row_count), True)]
        while stack:
            offset, indices, counts_rows = stack.pop()
            node, rows, row_numbers = (
                tree.get_node(offset),
                window.take(indices),
                indices + start + 1500 - window.row_count,
            )
            if counts_rows:  # an alternate's own root shares the statistics of the node that it may replace
                assert_node_statistics(tree, node, rows, row_numbers)
            if node["alternate"]:
                stack.append((node["alternate"], indices, False))
                alternates += 1
            if node["split_type"] != layout.LEAF:
                stack += [
                    (child, indices[mask], True) for child, mask in route_rows(tree, offset, rows, row_numbers).items()
                ]
        roots.add(tree.get_feature_name(tree.root))
    assert alternates
    assert {"size", "noise"} <= roots  # so an alternate was promoted
