"""The stored form of the tree models, and its validation. It holds no pool offsets, so a pool's layout may change.

A tree is a set of tables. A `*_count` column gives the number of consecutive rows of another table that belong to
its row. A column that is named like a record field in layout.py has that field's meaning.
"""

from collections.abc import Sized

import numpy as np
from msgspec import structs

from driftline.arrays import IntArray, Vector
from driftline.data.row_store import RowStoreState
from driftline.data.schema import Schema
from driftline.kernels.simd import LANES, pad_to_lanes
from driftline.learners.tree.layout import EQUALS, LEAF, MAX_DEPTH, MULTIWAY, THRESHOLD
from driftline.learners.tree.training import DETECTOR_BUCKETS
from driftline.models.classifier import ClassifierState
from driftline.state import Int64, State, is_in_range, require_valid

# The parent of the root, the branch of an alternate, the owner of the tree's detector, and the size of a null block.
ABSENT = -1
_MAX_MAGNITUDE = 1e280  # so that sums of statistics stay finite

type Integers = Vector[np.int64]
type Floats = Vector[np.float64]


class ColumnTable(State):
    """A table whose fields are columns of equal length."""

    def __len__(self) -> int:
        return len(structs.astuple(self)[0])


class HeaderTable(ColumnTable):
    """The counters of a tree, in one row."""

    used_words: Integers
    gc_threshold: Integers
    word_limit: Integers
    is_full: Integers
    reactivation_row: Integers
    row_count: Integers
    evicted_count: Integers
    created_node_count: Integers
    recent_error: Floats
    total_weight: Floats
    unit_weight: Floats


class NodeTable(ColumnTable):
    """The nodes, each after its parent."""

    parent: Integers
    branch: Integers
    branch_count: Integers
    class_count: Integers
    table_count: Integers
    flag_count: Integers
    split_type: Integers
    column: Integers
    default_branch: Integers
    is_inactive: Integers
    depth: Integers
    row_count: Integers
    node_id: Integers
    first_row: Integers
    first_statistics_row: Integers
    last_check_row: Integers
    split_value: Floats
    weight: Floats
    last_attempt_weight: Floats
    bayes_advantage: Floats
    observed_weight: Floats
    merit: Floats
    advantage: Floats
    trial_count: Floats
    best_advantage: Floats


class ClassTable(ColumnTable):
    """The classes of each node."""

    label: Integers
    moment_count: Integers
    weight: Floats
    inherited_weight: Floats
    peak_density: Floats
    peak_exponent: Floats


class MomentTable(ColumnTable):
    """The statistics of each numeric feature for each class of each node, in the order of gaussians.py."""

    mean: Floats
    precision: Floats
    weight: Floats
    squares: Floats
    low: Floats
    high: Floats


class NominalTable(ColumnTable):
    """The header of the hash table of each nominal feature of each node."""

    class_capacity: Integers
    slot_count: Integers
    category_count: Integers


class CategoryTable(ColumnTable):
    """The occupied slots of each hash table."""

    slot: Integers
    code: Integers


class BucketTable(ColumnTable):
    """The buckets of each ADWIN window."""

    count: Floats
    total: Floats
    squares: Floats


class DetectorTable(BucketTable):
    """The ADWIN windows. `owner` is the index of a node, or `ABSENT`."""

    owner: Integers
    bucket_count: Integers
    pending_count: Floats
    pending_total: Floats


class TreeState(State):
    """The stored form of one pool."""

    header: HeaderTable
    nodes: NodeTable
    classes: ClassTable
    moments: MomentTable
    tables: NominalTable
    categories: CategoryTable
    detectors: DetectorTable
    buckets: BucketTable
    table_weights: Floats  # for each hash table, the weight of each class
    category_weights: Floats  # the same for each category
    dropped_flags: Floats  # 1 for each feature that a node has dropped


class TreePoolsState(State, tag="tree-pools"):
    """The learned state of a `PoolModel`."""

    trees: list[TreeState]
    planned_column_count: Int64  # for which the next garbage collection was planned
    window: RowStoreState | None = None  # of a `CVFDT`


class PoolModelState(State):
    """The stored form of a `PoolModel`."""

    classifier: ClassifierState
    parameters: TreePoolsState


def concatenate_ranges(lengths: IntArray) -> IntArray:
    """Return `range(length)` for each of `lengths`, concatenated."""
    lengths = np.maximum(lengths, 0)
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def repeat_values(values: IntArray, lengths: IntArray) -> IntArray:
    """Repeat each of `values` by its entry of `lengths`, where a negative length is 0."""
    return np.repeat(values, np.maximum(lengths, 0))


def list_owners(lengths: IntArray) -> IntArray:
    """Return the index into `lengths` of each entry of `concatenate_ranges(lengths)`."""
    return repeat_values(np.arange(len(lengths)), lengths)


def _has_unique_keys(owners: IntArray | int, keys: IntArray) -> bool:
    return len(np.unique(owners << 32 | keys & 0xFFFFFFFF)) == len(keys)


def _is_partition(counts: IntArray, rows: Sized, max_count: IntArray | int) -> bool:
    """Return whether `counts` add up to the number of `rows`, and none exceeds `max_count`."""
    return is_in_range(counts, ABSENT, max_count + 1) and np.maximum(counts, 0).sum() == len(rows)


def validate_tree(tree: TreeState, schema: Schema, max_words: int) -> None:
    """Raise `ValueError` unless `tree` is consistent with itself and `schema`, and its pool fits in `max_words`.

    Kernels use its values as indices without bounds checks.
    """
    _validate_columns(tree)
    header = tree.header
    require_valid(len(header) == 1, "length of header")
    require_valid(is_in_range(np.append(header.used_words, header.word_limit), 0, max_words + 1), "size of a pool")
    require_valid(0 <= header.evicted_count[0] <= header.row_count[0] < 2**62, "header.row_count")
    require_valid(header.unit_weight[0] > 0 and header.total_weight[0] >= 0, "header.unit_weight or total_weight")
    require_valid(0 <= header.recent_error[0] <= 1, "header.recent_error")
    category_counts = np.array([len(vocabulary) for vocabulary in schema.categories.values()], np.int64)
    _validate_structure(tree.nodes, len(schema.numeric_names), category_counts)
    _validate_classes(tree, schema)
    _validate_hash_tables(tree, category_counts)
    _validate_detectors(tree)


def _validate_columns(tree: TreeState) -> None:
    for field_name, field in structs.asdict(tree).items():
        columns = structs.asdict(field) if isinstance(field, ColumnTable) else {"values": field}
        for name, values in columns.items():
            is_valid = ~np.isnan(values) if name in ("low", "high") else np.abs(values) < _MAX_MAGNITUDE
            require_valid(len(values) == len(field) and is_valid.all(), f"{field_name}.{name}")


def _validate_structure(nodes: NodeTable, numeric_count: int, category_counts: IntArray) -> None:
    split_types, widths, columns, depths = nodes.split_type, nodes.branch_count, nodes.column, nodes.depth
    parents, branches = nodes.parent[1:], nodes.branch[1:]
    is_split, is_child = split_types != LEAF, branches != ABSENT
    require_valid(len(nodes) and is_in_range(parents, 0, np.arange(1, len(nodes))), "nodes.parent")
    require_valid(is_in_range(split_types, LEAF, MULTIWAY + 1), "nodes.split_type")
    require_valid(is_in_range(widths, ABSENT, category_counts.max(initial=2) + 2), "nodes.branch_count")
    require_valid(is_in_range(branches, ABSENT, np.maximum(widths[parents], 0)), "nodes.branch")
    require_valid(_has_unique_keys(parents, branches), "nodes.branch")
    require_valid(is_in_range(depths, 0, MAX_DEPTH + 1), "nodes.depth")
    require_valid(depths[1:] == depths[parents] + is_child, "nodes.depth")
    column_counts = np.where(split_types[is_split] == THRESHOLD, numeric_count, len(category_counts))
    require_valid(is_in_range(columns[is_split], 0, column_counts), "nodes.column")
    is_equality, is_binary = split_types == EQUALS, is_split & (split_types != MULTIWAY)
    code_limits = category_counts[columns[is_equality]]
    require_valid(is_in_range(nodes.split_value[is_equality], 0, code_limits), "nodes.split_value")
    is_multiway = is_child & (split_types[parents] == MULTIWAY)
    require_valid(branches[is_multiway] < category_counts[columns[parents[is_multiway]]], "nodes.branch")
    child_counts = np.bincount(parents[is_child], minlength=len(nodes))
    require_valid((child_counts[is_binary] == 2) & (widths[is_binary] == 2), "nodes.branch_count")
    is_default = is_child & (branches == nodes.default_branch[parents])
    require_valid(np.bincount(parents[is_default], minlength=len(nodes))[is_split] == 1, "nodes.default_branch")


def _validate_classes(tree: TreeState, schema: Schema) -> None:
    nodes, labels, moment_counts = tree.nodes, tree.classes.label, tree.classes.moment_count
    require_valid(_is_partition(nodes.class_count, labels, len(schema.classes)), "nodes.class_count")
    require_valid(is_in_range(labels, 0, len(schema.classes)), "classes.label")
    require_valid(_has_unique_keys(list_owners(nodes.class_count), labels), "classes.label")
    max_moment_count = pad_to_lanes(len(schema.numeric_names))
    require_valid(_is_partition(moment_counts, tree.moments, max_moment_count), "classes.moment_count")
    require_valid((moment_counts == ABSENT) | (moment_counts % LANES == 0), "classes.moment_count")
    require_valid(_is_partition(nodes.flag_count, tree.dropped_flags, len(tree.dropped_flags)), "nodes.flag_count")


def _validate_hash_tables(tree: TreeState, category_counts: IntArray) -> None:
    nodes, tables, slots, codes = tree.nodes, tree.tables, tree.categories.slot, tree.categories.code
    require_valid(_is_partition(nodes.table_count, tables, len(category_counts)), "nodes.table_count")
    capacities, slot_counts, sizes = tables.class_capacity, tables.slot_count, tables.category_count
    max_capacities = repeat_values(pad_to_lanes(np.maximum(nodes.class_count, 0)), nodes.table_count)
    require_valid(_is_partition(capacities, tree.table_weights, max_capacities), "tables.class_capacity")
    require_valid(capacities % LANES == 0, "tables.class_capacity")
    code_limits = category_counts[concatenate_ranges(nodes.table_count)]
    require_valid(_is_partition(sizes, codes, code_limits), "tables.category_count")
    require_valid(is_in_range(slot_counts, 0, 8 * code_limits + 8), "tables.slot_count")
    is_power_of_two = (slot_counts >= LANES) & (slot_counts & slot_counts - 1 == 0)
    has_free_slot = (sizes >= 0) & (sizes < slot_counts)
    require_valid(np.where(capacities > 0, is_power_of_two & has_free_slot, sizes == 0), "tables.slot_count")
    owners = list_owners(sizes)
    require_valid(is_in_range(slots, 0, slot_counts[owners]) and _has_unique_keys(owners, slots), "categories.slot")
    require_valid(is_in_range(codes, 0, code_limits[owners]) and _has_unique_keys(owners, codes), "categories.code")
    require_valid(capacities[owners].sum() == len(tree.category_weights), "length of category_weights")


def _validate_detectors(tree: TreeState) -> None:
    owners, bucket_counts = tree.detectors.owner, tree.detectors.bucket_count
    require_valid(is_in_range(owners, ABSENT, len(tree.nodes)) and _has_unique_keys(0, owners), "detectors.owner")
    require_valid(_is_partition(bucket_counts, tree.buckets, DETECTOR_BUCKETS), "detectors.bucket_count")
    require_valid(bucket_counts >= 0, "detectors.bucket_count")
    require_valid(tree.detectors.count >= 0, "detectors.count")
    require_valid(tree.buckets.count > 0, "buckets.count")
