"""The extremely fast decision tree: Manapragada, Webb and Salehi (2018)."""

from driftline.arrays import FloatArray
from driftline.kernels import inlined
from driftline.learners.tree.base import CheckInterval, TreeConfig, TreeModel
from driftline.learners.tree.layout import LEAF, MAJORITY, get_header, get_node
from driftline.learners.tree.leaves import LeafVisit, update_bayes_advantage, visit_leaf
from driftline.learners.tree.nodes import StagedRow, count_row, select_training_child
from driftline.learners.tree.splits import NO_FEATURE, find_better_split, split_node, start_split_attempt
from driftline.learners.tree.training import build_kernels


@inlined
def _learn_row(pool: FloatArray, root: int, visit: LeafVisit, row: StagedRow) -> None:
    """Count `row` at every node from `root` down, until a node splits or replaces its split."""
    update_bayes_advantage(pool, visit, row)
    header, node = get_header(pool), get_node(pool, root)
    while True:
        is_leaf = node.split_type == LEAF
        count_row(pool, node, row, is_leaf and header.leaves != MAJORITY)
        is_check_due = not is_leaf and node.row_count > 0 and node.row_count % header.check_every == 0
        if is_check_due or (is_leaf and start_split_attempt(pool, node)):
            feature = find_better_split(pool, node, len(row.numbers), len(row.codes), row.scratch)
            if feature != NO_FEATURE and split_node(pool, node, feature, row.scratch):
                return
        if is_leaf:
            return
        node = get_node(pool, select_training_child(pool, node, row.numbers, row.codes))


class EFDTConfig(TreeConfig, frozen=True, kw_only=True):
    """The settings of an `EFDT`."""

    check_every: CheckInterval = 2000


class EFDT(TreeModel[EFDTConfig]):
    """A tree that splits as soon as a split is better than none, and replaces a split when another becomes better.

    >>> rows = [{"size": i % 50, "proto": "tcp"} for i in range(2000)]
    >>> labels = ["large" if row["size"] >= 25 else "small" for row in rows]
    >>> bool((EFDT().test_then_train(rows, labels) == labels).mean() > 0.95)
    True
    """

    model_name, config_type = "efdt", EFDTConfig
    _kernel, _row_kernel = build_kernels(visit_leaf, _learn_row)
