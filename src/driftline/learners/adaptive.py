"""The Hoeffding adaptive tree: Bifet and Gavaldà, "Adaptive Learning from Evolving Data Streams" (2009)."""

import math

from driftline.arrays import FloatArray
from driftline.kernels import helper
from driftline.learners.tree import training
from driftline.learners.tree.base import TreeConfig, TreeModel, WarningDelta
from driftline.learners.tree.layout import LEAF, NODE_WORDS, get_header, get_node
from driftline.learners.tree.leaves import LeafVisit
from driftline.learners.tree.nodes import StagedRow, create_node, select_child
from driftline.learners.tree.training import detect_error_increase, learn_row_outlined, visit_leaf_outlined

_DECAY = 0.999  # an alternate is evaluated on about its last 1,000 rows
_PROMOTION_MARGIN, _DISCARD_MARGIN = 1.5, 3.0  # its advantage or deficit, in standard deviations of a sign test
_MIN_DISCARD_WEIGHT = 1000  # that an alternate learns before it may be discarded


@helper
def _learn_row(pool: FloatArray, root: int, visit: LeafVisit, row: StagedRow) -> None:
    """Update the detectors and alternates on the path of `row`. Then learn it at its leaf, unless that was replaced."""
    offset, is_error = root, visit.label != row.label
    while True:
        node = get_node(pool, offset)
        if node.alternate:
            alternate = get_node(pool, node.alternate)
            alternate_visit = visit_leaf_outlined(pool, node.alternate, row)
            learn_row_outlined(pool, node.alternate, alternate_visit, row)
            difference = int(is_error) - int(alternate_visit.label != row.label)
            alternate.advantage = alternate.advantage * _DECAY + difference
            alternate.trial_count = alternate.trial_count * _DECAY**2 + abs(difference)
            deviation = math.sqrt(alternate.trial_count + 1)
            if alternate.advantage > _PROMOTION_MARGIN * deviation:
                source = node.alternate
                for word in range(NODE_WORDS):  # overwrite the node, so that its parent need not be updated
                    pool[offset + word] = pool[source + word]
                return
            if alternate.advantage < -_DISCARD_MARGIN * deviation and alternate.weight > _MIN_DISCARD_WEIGHT:
                node.alternate = 0
        node.detector = node.detector or training.create_detector(pool)
        has_warning = detect_error_increase(pool, node.detector, is_error, get_header(pool).warning)
        if has_warning and (not node.alternate or get_node(pool, node.alternate).advantage < 0):
            node.alternate = create_node(pool, node.depth)
        if node.split_type == LEAF:
            learn_row_outlined(pool, root, visit, row)
            return
        offset = select_child(pool, node, row.numbers, row.codes)


class AdaptiveTreeConfig(TreeConfig, frozen=True, kw_only=True):
    """The settings of an `AdaptiveTree`."""

    warning: WarningDelta = 0.002


class AdaptiveTree(TreeModel[AdaptiveTreeConfig]):
    """A Hoeffding tree that trains an alternate subtree where ADWIN detects a rising error, and promotes it if better.

    >>> rows = [{"size": i % 50} for i in range(6000)]
    >>> labels = [(row["size"] >= 25) == (i < 3000) for i, row in enumerate(rows)]
    >>> bool((AdaptiveTree().test_then_train(rows, labels) == labels).mean() > 0.95)
    True
    """

    model_name, config_type = "adaptive-tree", AdaptiveTreeConfig
    _kernel, _row_kernel = training.build_kernels(visit_leaf_outlined, _learn_row)
