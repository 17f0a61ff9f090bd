"""Node creation, routing of rows, and updates of node statistics."""

from typing import NamedTuple

import numpy as np

from driftline.arrays import CodeArray, FloatArray
from driftline.data.row_batch import RowBatch
from driftline.kernels import helper, inlined
from driftline.kernels.records import Record
from driftline.kernels.simd import LANES
from driftline.learners.tree import gaussians, layout, tables
from driftline.learners.tree.layout import LEAF, get_class_entry, get_header, get_node, get_reference
from driftline.learners.tree.pool import allocate_block, count_words, read_reference, resize_block

MAX_BRANCHES = 4096  # higher category codes take the default branch of a multiway split


class StagedRow(NamedTuple):
    """One row of a batch, whose padded numbers are in `scratch`."""

    numbers: FloatArray
    codes: CodeArray
    label: int
    weight: float
    is_complete: bool  # none of the numbers is missing
    scratch: FloatArray


@inlined
def stage_row(batch: RowBatch, index: int, scratch: FloatArray, scratch_row: int) -> StagedRow:
    """Return the row `index` of `batch`, and write its padded numbers to `scratch[scratch_row]`."""
    numbers, label, weight = batch.numbers[index], np.int64(batch.labels[index]), batch.weights[index]
    is_complete = gaussians.pad_row(numbers, scratch[scratch_row])
    return StagedRow(numbers, batch.codes[index], label, weight, is_complete, scratch)  # type: ignore[arg-type]


@helper
def create_node(pool: FloatArray, depth: int) -> int:
    """Return the offset of a new leaf at `depth`, or null at the memory limit."""
    offset = allocate_block(pool, layout.NODE_BLOCK, layout.NODE_WORDS)
    if offset:
        header, node = get_header(pool), get_node(pool, offset)
        header.created_node_count += 1
        node.depth, node.node_id = depth, header.created_node_count
        node.first_row = node.first_statistics_row = node.last_check_row = header.row_count
    return offset


@inlined
def count_classes(pool: FloatArray, node: Record) -> int:
    """Return the number of class entries of `node`."""
    return np.int64(np.uint32(count_words(pool, node.classes)) // np.uint32(layout.CLASS_WORDS))  # type: ignore


@inlined
def get_class(pool: FloatArray, node: Record, index: int) -> Record:
    """Return the class entry `index` of `node`."""
    return get_class_entry(pool, node.classes + index * layout.CLASS_WORDS)


@inlined
def find_or_add_class(pool: FloatArray, node: Record, label: int) -> int:
    """Return the index of the entry for `label` in `node`, adding it if absent; -1 at the memory limit."""
    count, match = count_classes(pool, node), 0
    for index in range(count):  # no early exit, as that branch would be mispredicted
        match |= (index + 1) * (get_class(pool, node, index).label == label)
    if match:
        return match - 1
    grown = resize_block(pool, node.classes, layout.CLASS_BLOCK, (count + 1) * layout.CLASS_WORDS)
    if not grown:
        return -1
    node.classes = grown
    get_class(pool, node, count).label = label
    return count


@inlined
def is_dropped(pool: FloatArray, node: Record, feature: int) -> bool:
    """Return whether `feature` is no longer a split candidate at `node`."""
    flags = node.dropped_flags
    return flags != 0 and feature < count_words(pool, flags) and pool[flags + feature] != 0


@inlined
def count_row(pool: FloatArray, node: Record, row: StagedRow, updates_densities: bool) -> None:
    """Add `row` to `node`. `updates_densities` also recomputes the values that only naive Bayes prediction needs."""
    numeric_count, codes, weight = len(row.numbers), row.codes, row.weight
    index = find_or_add_class(pool, node, row.label)
    if index < 0:
        return
    entry = get_class(pool, node, index)
    entry.weight += weight
    node.weight += weight
    if node.is_inactive:
        return
    node.row_count += 1
    node.observed_weight += weight
    if not entry.gaussians or count_words(pool, entry.gaussians) * LANES < numeric_count * gaussians.GROUP_WORDS:
        gaussians.resize_statistics(pool, entry, numeric_count)
    gaussians.add_row(pool, entry.gaussians, row.scratch[layout.ROW], weight)
    if updates_densities:
        gaussians.update_densities(pool, entry)
    if count_words(pool, node.tables) < len(codes):
        node.tables = resize_block(pool, node.tables, layout.REFERENCE_BLOCK, len(codes)) or node.tables
    for column in range(min(len(codes), count_words(pool, node.tables))):
        if codes[column] >= 0 and not is_dropped(pool, node, 2 * column + 1):
            table = get_reference(pool, node.tables + column)
            table.offset = tables.add_weight(pool, table.offset, codes[column], index, weight)


@inlined
def release_statistics(pool: FloatArray, node: Record) -> None:
    """Release the feature statistics of `node`, and keep its class weights."""
    node.tables = node.dropped_flags = node.row_count = 0
    node.bayes_advantage = node.observed_weight = 0.0
    for index in range(count_classes(pool, node)):
        get_class(pool, node, index).gaussians = 0


@inlined
def select_child(pool: FloatArray, node: Record, numbers: FloatArray, codes: CodeArray) -> int:
    """Return the child of `node` for the row `numbers` and `codes`."""
    branch = node.default_branch
    if node.split_type == layout.THRESHOLD:
        value = numbers[node.column]
        if value == value:
            branch = int(value > node.split_value)
    elif node.split_type == layout.EQUALS:
        branch = int(codes[node.column] != node.split_value)
    elif codes[node.column] >= 0 and read_reference(pool, node.children, codes[node.column]):
        branch = codes[node.column]
    return get_reference(pool, node.children + branch).offset


@inlined
def is_branch_missing(pool: FloatArray, node: Record, codes: CodeArray) -> bool:
    """Return whether `node` is a multiway split without a branch for its category in `codes`."""
    if node.split_type != layout.MULTIWAY:
        return False
    code = codes[node.column]
    return 0 <= code < MAX_BRANCHES and not read_reference(pool, node.children, code)


@helper
def add_branch(pool: FloatArray, node: Record, code: int) -> None:
    """Add a leaf for the category `code` to the multiway split `node`, if memory allows."""
    if get_header(pool).is_full:
        return
    if count_words(pool, node.children) <= code:
        node.children = resize_block(pool, node.children, layout.REFERENCE_BLOCK, code + 1) or node.children
    if count_words(pool, node.children) > code:
        get_reference(pool, node.children + code).offset = create_node(pool, node.depth + 1)


@helper
def find_training_leaf(pool: FloatArray, offset: int, numbers: FloatArray, codes: CodeArray) -> int:
    """Return the leaf under `offset` for `numbers` and `codes`, adding any branch that a multiway split lacks."""
    while get_node(pool, offset).split_type != LEAF:
        offset = select_training_child(pool, get_node(pool, offset), numbers, codes)
    return offset


@inlined
def select_training_child(pool: FloatArray, node: Record, numbers: FloatArray, codes: CodeArray) -> int:
    """Return the child of `node` for `numbers` and `codes`, adding its branch if a multiway split lacks it."""
    if is_branch_missing(pool, node, codes):
        add_branch(pool, node, codes[node.column])
    return select_child(pool, node, numbers, codes)
