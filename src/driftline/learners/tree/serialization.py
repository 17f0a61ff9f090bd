"""Conversion between a tree's pool and the tables of a `TreeState`."""

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike, NDArray

from driftline.arrays import FloatArray, IntArray
from driftline.detectors.adwin import BUCKET, BUCKET_WORDS, HEADER_WORDS, WINDOW
from driftline.kernels.simd import LANES
from driftline.learners.tree import layout, memory, tree_state
from driftline.learners.tree.layout import CLASS, CLASS_WORDS, HEADER, HEADER_OFFSET, NODE, NODE_WORDS, TAG
from driftline.learners.tree.tables import TABLE, TOTALS_OFFSET
from driftline.learners.tree.training import DETECTOR_WORDS
from driftline.learners.tree.tree_state import ABSENT, ColumnTable, concatenate_ranges, list_owners, repeat_values
from driftline.state import require_valid

_MOMENT_COUNT = len(tree_state.MomentTable.__struct_fields__)


def _list_offsets(starts: IntArray, lengths: IntArray, stride: int = 1) -> IntArray:
    return repeat_values(starts, lengths) + concatenate_ranges(lengths) * stride


def _list_record_words(offsets: IntArray, dtype: np.dtype) -> IntArray:
    return offsets[:, None] + np.arange(dtype.itemsize // 8)


def _locate_slots(offsets: IntArray, tables: tree_state.NominalTable, owners: IntArray, slots: IntArray) -> IntArray:
    capacities = tables.class_capacity[owners]
    return offsets[owners] + TOTALS_OFFSET + capacities + slots * (capacities + 1)


def _build_table[T: ColumnTable](table_type: type[T], records: NDArray[np.void], **columns: ArrayLike) -> T:
    """Return a `table_type` of `columns`, with its other columns from the fields of `records`."""
    return table_type(**{name: records[name] for name in table_type.__struct_fields__ if name not in columns} | columns)


def export_tree(source: FloatArray) -> tree_state.TreeState:
    """Return the tables of the tree in the pool `source`."""
    pool = memory.compact_pool(source)
    words, tags = pool.view(np.int64), pool.view(TAG)

    def read_records(offsets: IntArray, dtype: np.dtype) -> NDArray[np.void]:
        return pool[_list_record_words(offsets, dtype)].view(dtype).ravel()

    def get_sizes(blocks: IntArray) -> IntArray:
        return np.where(blocks, tags["word_count"][blocks - 1], ABSENT).astype(np.int64)

    header = read_records(np.array([HEADER_OFFSET]), HEADER)
    levels, node_count = [(header["root"], np.array([ABSENT]), np.array([0]))], 0
    while len(offsets := levels[-1][0]):
        level, indices = read_records(offsets, NODE), node_count + np.arange(len(offsets))
        branch_counts, node_count = get_sizes(level["children"]), node_count + len(offsets)
        children = np.append(words[_list_offsets(level["children"], branch_counts)], level["alternate"])
        parents = np.append(repeat_values(indices, branch_counts), indices)
        branches = np.append(concatenate_ranges(branch_counts), np.full(len(offsets), ABSENT))
        levels.append((children[children > 0], parents[children > 0], branches[children > 0]))
    offsets, parents, branches = map(np.concatenate, zip(*levels, strict=True))
    nodes = read_records(offsets, NODE)
    counts = {
        "branch_count": get_sizes(nodes["children"]),
        "class_count": get_sizes(nodes["classes"]) // CLASS_WORDS,
        "table_count": get_sizes(nodes["tables"]),
        "flag_count": get_sizes(nodes["dropped_flags"]),
    }
    classes = read_records(_list_offsets(nodes["classes"], counts["class_count"], CLASS_WORDS), CLASS)
    moment_words = get_sizes(classes["gaussians"])
    moments = pool[_list_offsets(classes["gaussians"], moment_words)].reshape(-1, _MOMENT_COUNT, LANES)

    table_offsets = words[_list_offsets(nodes["tables"], counts["table_count"])]
    records = read_records(table_offsets, TABLE)
    records[table_offsets == 0] = 0
    tables = _build_table(tree_state.NominalTable, records, category_count=records["category_count"].astype(np.int64))
    owners, slots = list_owners(tables.slot_count), concatenate_ranges(tables.slot_count)
    slot_offsets = _locate_slots(table_offsets, tables, owners, slots)
    is_occupied = words[slot_offsets] > 0

    detectors = np.append(header["detector"], nodes["detector"])
    window_offsets = detectors[detectors > 0]
    windows = read_records(window_offsets, WINDOW)
    buckets = read_records(_list_offsets(window_offsets + HEADER_WORDS, windows["bucket_count"], BUCKET_WORDS), BUCKET)
    header["used_words"] = memory.view_header(source)["used_words"]  # garbage counts towards the next collection
    return tree_state.TreeState(
        header=_build_table(tree_state.HeaderTable, header),
        nodes=_build_table(tree_state.NodeTable, nodes, parent=parents, branch=branches, **counts),
        classes=_build_table(tree_state.ClassTable, classes, moment_count=moment_words // _MOMENT_COUNT),
        moments=tree_state.MomentTable(*moments.transpose(1, 0, 2).reshape(_MOMENT_COUNT, -1)),
        tables=tables,
        categories=tree_state.CategoryTable(slots[is_occupied], words[slot_offsets[is_occupied]] - 1),
        detectors=_build_table(tree_state.DetectorTable, windows, owner=np.flatnonzero(detectors) - 1),
        buckets=_build_table(tree_state.BucketTable, buckets),
        table_weights=pool[_list_offsets(table_offsets + TOTALS_OFFSET, tables.class_capacity)],
        category_weights=pool[_list_offsets(slot_offsets[is_occupied] + 1, tables.class_capacity[owners[is_occupied]])],
        dropped_flags=pool[_list_offsets(nodes["dropped_flags"], counts["flag_count"])],
    )


def load_tree(pool: FloatArray, tree: tree_state.TreeState) -> None:
    """Write the validated `tree` into the zeroed `pool`. The model writes the header's settings."""
    words, tags, used_words = pool.view(np.int64), pool.view(TAG), 0
    nodes, classes, tables, detectors = tree.nodes, tree.classes, tree.tables, tree.detectors

    def allocate_blocks(kind: int, sizes: IntArray) -> IntArray:
        nonlocal used_words
        sizes = np.maximum(sizes, ABSENT)
        starts = np.where(sizes == ABSENT, 0, used_words + np.cumsum(sizes + 1) - sizes)
        used_words += int((sizes + 1).sum())
        require_valid(used_words <= tree.header.used_words[0], "used_words of a tree")
        tags["kind"][starts[starts > 0] - 1], tags["word_count"][starts[starts > 0] - 1] = kind, sizes[starts > 0]
        return starts

    def write_records(offsets: IntArray, table: ColumnTable, dtype: np.dtype, **references: ArrayLike) -> None:
        records, columns = np.zeros(len(table), dtype), structs.asdict(table) | references
        for name in columns.keys() & set(dtype.names or ()):
            records[name] = columns[name]
        values = records[offsets > 0].view(np.float64).reshape(-1, dtype.itemsize // 8)
        pool[_list_record_words(offsets[offsets > 0], dtype)] = values

    header_offsets = allocate_blocks(layout.HEADER_BLOCK, np.array([HEADER.itemsize // 8]))
    node_offsets = allocate_blocks(layout.NODE_BLOCK, np.full(len(nodes), NODE_WORDS))
    blocks = {
        "children": allocate_blocks(layout.REFERENCE_BLOCK, nodes.branch_count),
        "classes": allocate_blocks(layout.CLASS_BLOCK, nodes.class_count * CLASS_WORDS),
        "tables": allocate_blocks(layout.REFERENCE_BLOCK, nodes.table_count),
        "dropped_flags": allocate_blocks(layout.FLOAT_BLOCK, nodes.flag_count),
        "alternate": np.zeros(len(nodes), np.int64),
    }
    parents, branches = nodes.parent[1:], nodes.branch[1:]
    is_child = branches != ABSENT
    blocks["alternate"][parents[~is_child]] = node_offsets[1:][~is_child]
    words[blocks["children"][parents[is_child]] + branches[is_child]] = node_offsets[1:][is_child]
    pool[_list_offsets(blocks["dropped_flags"], nodes.flag_count)] = tree.dropped_flags

    window_offsets = allocate_blocks(layout.FLOAT_BLOCK, np.full(len(detectors), DETECTOR_WORDS))
    detector_references = np.zeros(len(nodes) + 1, np.int64)
    detector_references[detectors.owner + 1] = window_offsets
    write_records(window_offsets, detectors, WINDOW)
    bucket_offsets = _list_offsets(window_offsets + HEADER_WORDS, detectors.bucket_count, BUCKET_WORDS)
    write_records(bucket_offsets, tree.buckets, BUCKET)
    write_records(header_offsets, tree.header, HEADER, root=node_offsets[0], detector=detector_references[0])
    write_records(node_offsets, nodes, NODE, detector=detector_references[1:], **blocks)

    gaussians = allocate_blocks(layout.FLOAT_BLOCK, classes.moment_count * _MOMENT_COUNT)
    groups = np.stack([column.reshape(-1, LANES) for column in structs.astuple(tree.moments)], axis=1)
    pool[_list_offsets(gaussians, classes.moment_count * _MOMENT_COUNT)] = groups.ravel()
    write_records(_list_offsets(blocks["classes"], nodes.class_count, CLASS_WORDS), classes, CLASS, gaussians=gaussians)

    capacities = tables.class_capacity
    table_sizes = np.where(capacities > 0, TOTALS_OFFSET + capacities + tables.slot_count * (capacities + 1), ABSENT)
    table_offsets = allocate_blocks(layout.TABLE_BLOCK, table_sizes)
    words[_list_offsets(blocks["tables"], nodes.table_count)] = table_offsets
    write_records(table_offsets, tables, TABLE)
    pool[_list_offsets(table_offsets + TOTALS_OFFSET, capacities)] = tree.table_weights
    owners = list_owners(tables.category_count)
    slot_offsets = _locate_slots(table_offsets, tables, owners, tree.categories.slot)
    words[slot_offsets] = tree.categories.code + 1
    pool[_list_offsets(slot_offsets + 1, capacities[owners])] = tree.category_weights
