"""Descriptions of a tree in the user's names: as text, as the path of one row, and as feature gains."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from driftline.arrays import CodeArray, FloatArray, IntArray
from driftline.data.row_batch import RowBatch
from driftline.data.schema import Schema
from driftline.kernels import kernel
from driftline.learners.tree import layout
from driftline.learners.tree.layout import EQUALS, LEAF, THRESHOLD, get_header, get_node
from driftline.learners.tree.memory import view_header
from driftline.learners.tree.nodes import select_child

_MAX_FORMATTED_CLASSES = 3


@kernel
def _trace_path(pool: FloatArray, numbers: FloatArray, codes: CodeArray, path: IntArray) -> int:
    path[0], length = get_header(pool).root, 1
    while get_node(pool, path[length - 1]).split_type != LEAF:
        path[length] = select_child(pool, get_node(pool, path[length - 1]), numbers, codes)
        length += 1
    return length


def view_entries(pool: FloatArray, block: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return `block` of `pool` as an array of `dtype`; empty if it is null."""
    word_count = int(pool[block - 1 : block].view(layout.TAG)["word_count"][0]) if block else 0
    return pool[block : block + word_count].view(dtype)


class TreeReader:
    """Reads the tree in `pool` from Python, with the names in `schema`."""

    def __init__(self, pool: FloatArray, schema: Schema) -> None:
        self.pool, self.schema = pool, schema
        self.root = int(view_header(pool)["root"])

    def get_node(self, offset: int) -> np.void:
        """Return the record of the node at `offset`."""
        return view_entries(self.pool, offset, layout.NODE)[0]

    def get_branches(self, offset: int) -> dict[int, int]:
        """Return the offset of each child of the node at `offset`, by branch."""
        children = view_entries(self.pool, self.get_node(offset)["children"], np.int64).tolist()
        return {branch: child for branch, child in enumerate(children) if child}

    def iterate_nodes(self, max_depth: int | None = None) -> Iterator[tuple[int, int, int]]:
        """Yield (offset, parent, branch) for each node down to `max_depth`, depth first. The root's parent is 0."""
        stack = [(self.root, 0, 0)]
        while stack:
            yield (entry := stack.pop())
            if max_depth is None or self.get_node(entry[0])["depth"] < max_depth:
                stack += [(child, entry[0], branch) for branch, child in reversed(self.get_branches(entry[0]).items())]

    def get_feature_name(self, offset: int) -> str:
        """Return the name of the feature on which the node at `offset` splits."""
        node = self.get_node(offset)
        names = self.schema.numeric_names if node["split_type"] == THRESHOLD else self.schema.nominal_names
        return names[int(node["column"])]

    def format_condition(self, offset: int, branch: int) -> str:
        """Return the condition of `branch` of the node at `offset`."""
        node, name = self.get_node(offset), self.get_feature_name(offset)
        suffix = " (or missing)" if branch == node["default_branch"] else ""
        if node["split_type"] == THRESHOLD:
            return f"{name} {'>' if branch else '<='} {node['split_value']:.6g}{suffix}"
        values = self.schema.categories[name].values
        if node["split_type"] == EQUALS:
            category = values[int(node["split_value"])]
            return f"{name} != {category} (or missing)" if branch else f"{name} = {category}"
        return f"{name} = {values[branch]}{suffix}"  # a multiway split

    def format_distribution(self, offset: int) -> str:
        """Return the most frequent classes and the weight of the node at `offset`."""
        classes = view_entries(self.pool, self.get_node(offset)["classes"], layout.CLASS)
        classes, names = np.sort(classes[classes["weight"] > 0], order="weight")[::-1], self.schema.classes.values
        total = classes["weight"].sum()
        parts = [f"{names[entry['label']]} {entry['weight'] / total:.0%}" for entry in classes[:_MAX_FORMATTED_CLASSES]]
        return f"{', '.join(parts)} of weight {total:,.0f}" if parts else "no rows"

    def format_tree(self, max_depth: int | None) -> str:
        """Return the tree down to `max_depth` as indented text."""
        lines = []
        for offset, parent, branch in self.iterate_nodes(max_depth):
            node = self.get_node(offset)
            ellipsis = " ..." if node["depth"] == max_depth else ""
            suffix = f": {self.format_distribution(offset)}" if node["split_type"] == LEAF else ellipsis
            if parent or suffix:
                condition = self.format_condition(parent, branch) if parent else "all"
                lines.append(f"{'  ' * (node['depth'] - 1)}{condition}{suffix}")
        return "\n".join(lines)

    def format_path(self, row: RowBatch) -> list[str]:
        """Return the conditions that the first row of `row` meets, then its leaf's distribution."""
        buffer = np.zeros(layout.MAX_DEPTH + 2, np.int64)
        path = buffer[: _trace_path(self.pool, row.numbers[0], row.codes[0], buffer)].tolist()
        conditions = []
        for parent, offset in itertools.pairwise(path):
            branches_by_child = {child: branch for branch, child in self.get_branches(parent).items()}
            conditions.append(self.format_condition(parent, branches_by_child[offset]))
        return [*conditions, f"leaf: {self.format_distribution(path[-1])}"]

    def compute_gains(self) -> Counter[str]:
        """Return for each feature the sum over its splits of the merit times the subtree's current weight."""
        subtree_weights: Counter[int] = Counter()
        gains: Counter[str] = Counter()
        for offset, parent, _ in reversed(list(self.iterate_nodes())):
            node = self.get_node(offset)
            if node["split_type"] == LEAF:
                subtree_weights[offset] = node["weight"]
            else:
                gains[self.get_feature_name(offset)] += max(node["merit"], 0) * subtree_weights[offset]
            subtree_weights[parent] += subtree_weights[offset]
        return gains
