"""CVFDT: Hulten, Spencer and Domingos, "Mining Time-Changing Data Streams" (2001)."""

from typing import Annotated

import numpy as np
from msgspec import structs

from driftline.arrays import CodeArray, FloatArray, IntArray
from driftline.config import describe_setting
from driftline.data.row_batch import LEARN, MISSING, PREDICT, RowBatch
from driftline.data.row_store import RowStore
from driftline.kernels import helper, inlined, kernel
from driftline.kernels.records import Record
from driftline.learners.tree import gaussians, layout, nodes, tables
from driftline.learners.tree.base import CheckInterval, Delta, Grace, RowCount, TreeConfig, TreeModel
from driftline.learners.tree.layout import LEAF, MAJORITY, get_header, get_node
from driftline.learners.tree.leaves import LeafVisit, find_majority_label, update_bayes_advantage, write_prediction
from driftline.learners.tree.nodes import StagedRow, count_row, select_child, select_training_child, stage_row
from driftline.learners.tree.pool import count_words, is_collection_due, read_reference
from driftline.learners.tree.splits import NO_FEATURE, find_better_split, split_node
from driftline.learners.tree.training import attempt_split, visit_leaf_outlined
from driftline.learners.tree.tree_state import ABSENT, TreePoolsState
from driftline.state import require_valid

_MAX_ALTERNATES = 2  # at one node
_MIN_TRIALS = 50  # rows on which an alternate is compared before it is evaluated
_PRUNE_MARGIN = 0.01  # an alternate whose advantage falls this far below its best is pruned
_WINDOW_FRACTION = 0.25  # of `max_bytes`, at most; the store's spare capacity adds half of that


@helper
def _evaluate_alternates(pool: FloatArray, node: Record) -> bool:
    """Promote the best alternate of `node` if it beat the subtree, and return whether. Prune those that regressed."""
    previous, best_offset, max_advantage = node, 0, 0.0
    while previous.alternate:
        alternate = get_node(pool, previous.alternate)
        if alternate.trial_count >= _MIN_TRIALS:
            advantage = alternate.advantage / alternate.trial_count
            if advantage > max_advantage:
                best_offset, max_advantage = previous.alternate, advantage
            alternate.advantage = alternate.trial_count = 0.0
            alternate.best_advantage = max(advantage, alternate.best_advantage)
            has_regressed = advantage < alternate.best_advantage - _PRUNE_MARGIN
            if has_regressed or get_header(pool).evicted_count > alternate.first_row:
                previous.alternate = alternate.alternate
                continue
        previous = alternate
    if best_offset:  # the node keeps its statistics, as the same rows reach it under any split
        best = get_node(pool, best_offset)
        node.split_type, node.column = best.split_type, best.column
        node.split_value, node.merit = best.split_value, best.merit
        node.children, node.default_branch, node.alternate = best.children, best.default_branch, 0
    return best_offset != 0


@helper
def _check_split(pool: FloatArray, offset: int, numeric_count: int, nominal_count: int, scratch: FloatArray) -> None:
    """If another split has become better at the node at `offset`, start an alternate subtree with it."""
    node = get_node(pool, offset)
    node.last_check_row = get_header(pool).row_count
    if _evaluate_alternates(pool, node) or node.is_inactive or get_header(pool).is_full:
        return
    feature = find_better_split(pool, node, numeric_count, nominal_count, scratch)
    if feature == NO_FEATURE:
        return
    previous, alternate_count = node, 0
    while previous.alternate:
        previous, alternate_count = get_node(pool, previous.alternate), alternate_count + 1
        if 2 * previous.column + (previous.split_type != layout.THRESHOLD) == feature:
            return
    new_offset = nodes.create_node(pool, node.depth) if alternate_count < _MAX_ALTERNATES else 0
    if new_offset:
        alternate = get_node(pool, new_offset)
        alternate.classes, alternate.tables = node.classes, node.tables  # borrowed, for the children to inherit from
        if split_node(pool, alternate, feature, scratch):
            previous.alternate, alternate.best_advantage = new_offset, -1.0
        alternate.classes = alternate.tables = 0


@helper
def _learn_path(pool: FloatArray, offset: int, row: StagedRow) -> int:
    """Count `row` at every node from `offset` down, and return the leaf."""
    while True:
        node = get_node(pool, offset)
        count_row(pool, node, row, node.split_type == LEAF and get_header(pool).leaves != MAJORITY)
        if node.split_type == LEAF:
            return offset
        offset = select_training_child(pool, node, row.numbers, row.codes)


@inlined
def _learn_row(pool: FloatArray, visit: LeafVisit, row: StagedRow) -> None:
    """Learn `row` in the tree and in every alternate on its path, evaluating each alternate first."""
    header, numbers, codes, scratch = get_header(pool), row.numbers, row.codes, row.scratch
    update_bayes_advantage(pool, visit, row)
    leaf, offset, due_offset = _learn_path(pool, header.root, row), header.root, 0
    while offset != leaf:
        node = alternate = get_node(pool, offset)
        while alternate.alternate:
            alternate_visit = visit_leaf_outlined(pool, alternate.alternate, row)
            update_bayes_advantage(pool, alternate_visit, row)
            alternate = get_node(pool, alternate.alternate)
            alternate.advantage += int(alternate_visit.label == row.label) - int(visit.label == row.label)
            alternate.trial_count += 1
            alternate_leaf = _learn_path(pool, select_training_child(pool, alternate, numbers, codes), row)
            header.row_count += 1  # children created now have not counted this row
            attempt_split(pool, get_node(pool, alternate_leaf), len(numbers), len(codes), scratch)
            header.row_count -= 1
        if not due_offset and header.row_count - node.last_check_row >= header.check_every:
            due_offset = offset
        offset = select_child(pool, node, numbers, codes)
    header.row_count += 1
    attempt_split(pool, get_node(pool, leaf), len(numbers), len(codes), scratch)
    if due_offset:
        _check_split(pool, due_offset, len(numbers), len(codes), scratch)


@inlined
def _subtract_row(pool: FloatArray, node: Record, row: StagedRow) -> None:
    header, codes, label, weight = get_header(pool), row.codes, row.label, row.weight
    for index in range(nodes.count_classes(pool, node)):
        entry = nodes.get_class(pool, node, index)
        # Inherited weight represents rows older than the node's own, so those have left the window too.
        removed_weight, entry.inherited_weight = entry.inherited_weight + (weight if entry.label == label else 0.0), 0.0
        removed_weight = entry.weight if entry.weight - removed_weight < 1e-9 * removed_weight else removed_weight
        entry.weight -= removed_weight
        node.weight -= removed_weight
        node.last_attempt_weight -= removed_weight
        if entry.label == label and header.evicted_count >= node.first_statistics_row and not node.is_inactive:
            node.row_count, node.observed_weight = node.row_count - 1, node.observed_weight - weight
            gaussians.remove_row(pool, entry.gaussians, row.scratch[layout.EVICTED_ROW], weight)
            if node.split_type == LEAF and header.leaves != MAJORITY:
                gaussians.update_densities(pool, entry)
            for column in range(min(len(codes), count_words(pool, node.tables))):
                table = layout.get_reference(pool, node.tables + column).offset
                if table and codes[column] >= 0:
                    tables.add_weight(pool, table, codes[column], index, -weight)


@inlined
def _select_original_child(pool: FloatArray, node: Record, row: StagedRow) -> int:
    """Return the child of `node` that the row reached when it was learned; null if all children are newer."""
    row_number, child = get_header(pool).evicted_count, select_child(pool, node, row.numbers, row.codes)
    if get_node(pool, child).first_row > row_number:  # the branch for its category may have been added later
        child = read_reference(pool, node.children, node.default_branch)
    return child if get_node(pool, child).first_row <= row_number else 0


@helper
def _evict_from_path(pool: FloatArray, offset: int, row: StagedRow) -> None:
    while offset:
        node = get_node(pool, offset)
        _subtract_row(pool, node, row)
        if node.row_count == 0 and not node.is_inactive and node.first_statistics_row <= get_header(pool).evicted_count:
            nodes.release_statistics(pool, node)  # no row in the window reaches this node, so prune its subtree
            node.split_type, node.children, node.alternate = LEAF, 0, 0
        offset = _select_original_child(pool, node, row) if node.split_type != LEAF else 0


@helper
def _evict_row(pool: FloatArray, row: StagedRow) -> None:
    """Subtract the window's oldest `row`, staged in `EVICTED_ROW`, from the tree and its alternates."""
    header = get_header(pool)
    _evict_from_path(pool, header.root, row)
    offset = header.root
    while offset and get_node(pool, offset).split_type != LEAF:
        alternate = get_node(pool, offset)
        while alternate.alternate:
            alternate = get_node(pool, alternate.alternate)
            _evict_from_path(pool, _select_original_child(pool, alternate, row), row)
        offset = _select_original_child(pool, get_node(pool, offset), row)
    header.evicted_count += 1


@helper
def _visit_nonempty_node(pool: FloatArray, numbers: FloatArray, codes: CodeArray) -> LeafVisit:
    """Return the deepest node on the row's path that has weight, for a leaf whose rows have all been evicted."""
    offset = get_header(pool).root
    while get_node(pool, offset).split_type != LEAF:
        child = select_child(pool, get_node(pool, offset), numbers, codes)
        if find_majority_label(pool, get_node(pool, child)) == MISSING:
            break
        offset = child
    label = find_majority_label(pool, get_node(pool, offset))
    return LeafVisit(offset, False, label, MISSING, False, label)


@kernel
def _run_steps(
    pools: FloatArray,
    numbers: FloatArray,
    codes: CodeArray,
    labels: CodeArray,
    weights: FloatArray,
    steps: IntArray,
    predictions: CodeArray,
    probabilities: FloatArray,
    scratch: FloatArray,
    window: RowBatch,
    first_row: int,
    max_length: int,
) -> bool:
    """Run `steps` over the rows `numbers`, `codes`, `labels` and `weights` on the tree in `pools`.

    Write `predictions` and `probabilities`. Return False on a pause for garbage collection; the next call resumes.
    `window` holds the learned rows from number `first_row` on, including those of this schedule. Rows beyond
    `max_length` are evicted.
    """
    pool, batch = pools[0], RowBatch(numbers, codes, labels, weights)
    header = get_header(pool)
    for step_index in range(header.next_step, len(steps)):
        step, index = steps[step_index], steps[step_index] >> 2
        row = stage_row(batch, index, scratch, layout.ROW)
        visit = visit_leaf_outlined(pool, header.root, row)
        if step & PREDICT:
            source_visit = visit if visit.label != MISSING else _visit_nonempty_node(pool, row.numbers, row.codes)
            predictions[index] = write_prediction(pool, source_visit, scratch[layout.SCORES], probabilities, index)
        if step & LEARN and row.label != MISSING:
            _learn_row(pool, visit, row)
            while header.row_count - header.evicted_count > max_length:
                _evict_row(pool, stage_row(window, header.evicted_count - first_row, scratch, layout.EVICTED_ROW))
            if is_collection_due(pool):
                header.next_step = step_index + 1
                return False
    header.next_step = 0
    return True


@kernel
def _list_learned_rows(steps: IntArray, labels: CodeArray, rows: IntArray) -> int:
    count = 0
    for step in steps:
        if step & LEARN and labels[step >> 2] != MISSING:
            rows[count] = step >> 2
            count += 1
    return count


@kernel
def _get_evicted_count(pools: FloatArray) -> int:
    return get_header(pools[0]).evicted_count


class CVFDTConfig(TreeConfig, frozen=True, kw_only=True):
    """The settings of a `CVFDT`."""

    grace: Grace = 300
    delta: Delta = 0.01
    window: Annotated[RowCount, describe_setting("The labelled rows kept, within a quarter of max_bytes.")] = 50_000
    check_every: CheckInterval = 10_000


class CVFDT(TreeModel[CVFDTConfig]):
    """A Hoeffding tree over a sliding window, with alternate subtrees where a split is no longer the best.

    >>> rows = [{"size": i % 50} for i in range(6000)]
    >>> labels = [(row["size"] >= 25) == (i < 3000) for i, row in enumerate(rows)]
    >>> bool((CVFDT(window=1000).test_then_train(rows, labels) == labels)[-1000:].mean() > 0.95)
    True
    """

    model_name, config_type = "cvfdt", CVFDTConfig
    _row_kernel = None  # `run_schedule` maintains the window

    def _initialize_state(self) -> None:
        super()._initialize_state()
        self.window_rows = RowStore()
        self._max_window_rows = self.config.window
        self._max_window_bytes = int(self.config.max_bytes * _WINDOW_FRACTION)

    def _get_pool_byte_limit(self) -> float:
        return super()._get_pool_byte_limit() - 1.5 * _WINDOW_FRACTION * self.config.max_bytes

    @property
    def state_bytes(self) -> int:
        """The size of the tree and its window."""
        return super().state_bytes + self.window_rows.nbytes

    def run_schedule(self, batch: RowBatch, steps: IntArray, predictions: CodeArray, probabilities: FloatArray) -> None:
        """Run `steps` over `batch`, writing `predictions` and `probabilities`, and slide the window."""
        self._first_row, learned_rows = _get_evicted_count(self.pools), np.empty(len(steps), np.int64)
        if count := _list_learned_rows(steps, batch.labels, learned_rows):
            self.window_rows.append(batch if count == batch.row_count == 1 else batch.take(learned_rows[:count]))
        super().run_schedule(batch, steps, predictions, probabilities)
        self.window_rows.drop_oldest(_get_evicted_count(self.pools) - self._first_row)

    def _run_kernel(self, batch: RowBatch, steps: IntArray, predictions: CodeArray, probabilities: FloatArray) -> bool:
        rows = self.window_rows
        max_length = min(self._max_window_rows, max(1, self._max_window_bytes // max(rows.row_bytes, 1)))
        window = rows.batch, self._first_row, max_length
        return _run_steps(self.pools, *batch, steps, predictions, probabilities, self._scratch, *window)

    def export_parameters(self) -> TreePoolsState:
        """Return the tree and its window, without settings or schema."""
        return structs.replace(super().export_parameters(), window=self.window_rows.export_state())

    def load_parameters(self, state: TreePoolsState) -> None:
        """Validate `state` against the schema, and replace the tree and its window with it."""
        super().load_parameters(state)
        if state.window is None:
            raise ValueError("window is missing")
        header, table = state.trees[0].header, state.trees[0].nodes
        self.window_rows = RowStore.from_state(state.window)
        self.schema.validate_batch(self.window_rows.batch, require_labels=True)
        require_valid(len(self.window_rows) == header.row_count - header.evicted_count, "length of the window")
        require_valid(table.split_type[table.branch == ABSENT] != LEAF, "split_type of an alternate")
