"""Enforcement of a pool's memory limit: garbage collection, then deactivation of the lowest-priority nodes."""

import numpy as np

from driftline.arrays import FloatArray, IntArray
from driftline.kernels import inlined, kernel
from driftline.kernels.records import Record
from driftline.learners.tree import layout
from driftline.learners.tree.layout import HEADER_OFFSET, LEAF, get_header, get_node, get_tag
from driftline.learners.tree.nodes import count_classes, get_class, release_statistics
from driftline.learners.tree.pool import copy_reachable_blocks, count_words, read_reference

_LIVE_FRACTION = 0.7  # of the limit; the rest is for allocations between collections
_STRUCTURE_FRACTION = 0.45  # of the limit, for nodes and class weights; above it the tree stops splitting
_REACTIVATION_INTERVAL = 10_000


def view_header(pool: FloatArray) -> np.void:
    """Return the header of `pool` as a writable record, for Python callers."""
    return pool[HEADER_OFFSET : HEADER_OFFSET + layout.HEADER.itemsize // 8].view(layout.HEADER)[0]


def compact_pool(pool: FloatArray) -> FloatArray:
    """Return a copy of `pool` without unreachable blocks."""
    compacted = np.empty(view_header(pool)["used_words"])
    return compacted[: copy_reachable_blocks(pool, compacted)]


@inlined
def _count_tagged_words(pool: FloatArray, block: int) -> int:
    return count_words(pool, block) + (block > 0)


@inlined
def _count_statistics_words(pool: FloatArray, node: Record) -> int:
    word_count = _count_tagged_words(pool, node.tables) + _count_tagged_words(pool, node.dropped_flags)
    for column in range(count_words(pool, node.tables)):
        word_count += _count_tagged_words(pool, read_reference(pool, node.tables, column))
    for index in range(count_classes(pool, node)):
        word_count += _count_tagged_words(pool, get_class(pool, node, index).gaussians)
    return word_count


@kernel
def _list_candidate_nodes(pool: FloatArray, nodes: IntArray, priorities: FloatArray, sizes: IntArray) -> int:
    """List the nodes of the compacted `pool` that keep statistics or are inactive, and return their count."""
    block, count = HEADER_OFFSET, 0
    while block <= get_header(pool).used_words:
        if get_tag(pool, block - 1).kind == layout.NODE_BLOCK:
            node = get_node(pool, block)
            if node.split_type == LEAF or node.is_inactive or node.row_count:
                max_weight = 0.0
                for index in range(count_classes(pool, node)):
                    max_weight = max(max_weight, get_class(pool, node, index).weight)
                # A leaf's priority is its misclassified weight, which bounds the gain from splitting it.
                nodes[count], priorities[count] = block, node.weight - max_weight if node.split_type == LEAF else -1.0
                sizes[count] = -1 if node.is_inactive else _count_statistics_words(pool, node)
                count += 1
        block += count_words(pool, block) + 1
    return count


@kernel
def _set_active_nodes(pool: FloatArray, nodes: IntArray, active_count: int) -> None:
    for rank in range(len(nodes)):
        node = get_node(pool, nodes[rank])
        if node.is_inactive:
            node.first_statistics_row = get_header(pool).row_count
        node.is_inactive = rank >= active_count
        if node.is_inactive:
            release_statistics(pool, node)


def _deactivate_nodes(pool: FloatArray, max_words: int) -> FloatArray:
    """Keep feature statistics only in the highest-priority nodes that fit in `max_words`."""
    max_count = len(pool) // layout.NODE_WORDS
    nodes, priorities, sizes = np.empty(max_count, np.int64), np.empty(max_count), np.empty(max_count, np.int64)
    count = _list_candidate_nodes(pool, nodes, priorities, sizes)
    order = np.argsort(-priorities[:count], kind="stable")
    nodes, sizes = nodes[order], sizes[order]
    active_sizes = sizes[sizes > 0]
    structure_words = len(pool) - active_sizes.sum()
    required_words = np.where(sizes < 0, active_sizes.mean() if len(active_sizes) else layout.NODE_WORDS, sizes)
    active_count = max(1, int(np.searchsorted(np.cumsum(required_words), _LIVE_FRACTION * max_words - structure_words)))
    _set_active_nodes(pool, nodes, active_count)
    header = view_header(pool)
    header["is_full"] = structure_words > _STRUCTURE_FRACTION * max_words
    next_row = header["row_count"] + max(_REACTIVATION_INTERVAL, count)
    header["reactivation_row"] = next_row if active_count < count else -1
    return compact_pool(pool)


def collect_garbage(pool: FloatArray, max_words: int, headroom: int) -> FloatArray:
    """Return a compacted `pool`, with inactive nodes if it nears `max_words`, and the limits for its next collection.

    The limits allow for `headroom` further words. They depend only on what has been learned, so every run reaches them
    at the same row.
    """
    compacted = compact_pool(pool)
    header = view_header(compacted)
    if len(compacted) > _STRUCTURE_FRACTION * max_words or header["reactivation_row"] >= 0 or header["is_full"]:
        compacted = _deactivate_nodes(compacted, max_words)
        header = view_header(compacted)
    header["word_limit"] = min(max_words, 4 * len(compacted) + headroom)
    header["gc_threshold"] = len(compacted) + (header["word_limit"] - len(compacted)) // 2
    return compacted
