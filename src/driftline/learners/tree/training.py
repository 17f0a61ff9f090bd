"""The schedule loop and the training steps that the tree learners share."""

from driftline.arrays import CodeArray, FloatArray, IntArray
from driftline.data.row_batch import LEARN, MISSING, PREDICT, RowBatch
from driftline.detectors import adwin
from driftline.kernels import helper, inlined, kernel, row_kernel
from driftline.kernels.decorators import Kernel
from driftline.kernels.records import Record
from driftline.learners.tree import single_row
from driftline.learners.tree.layout import FLOAT_BLOCK, MAJORITY, ROW, SCORES, get_header, get_node
from driftline.learners.tree.leaves import LeafVisit, update_bayes_advantage, visit_leaf, write_prediction
from driftline.learners.tree.nodes import StagedRow, count_row, find_training_leaf, release_statistics, stage_row
from driftline.learners.tree.pool import allocate_block, is_collection_due
from driftline.learners.tree.splits import NO_FEATURE, choose_split, split_node, start_split_attempt

_BUCKET_SIZE = 32  # rows between ADWIN's tests
DETECTOR_BUCKETS = 48  # at that bucket size, a window of up to about 100,000 rows
DETECTOR_WORDS = adwin.HEADER_WORDS + DETECTOR_BUCKETS * adwin.BUCKET_WORDS


def build_kernels(visit_row: Kernel, learn_visited_row: Kernel) -> tuple[Kernel, Kernel]:
    """Return the schedule kernel and the single-row kernel of a tree learner.

    Args:
        visit_row: `visit_leaf` or `visit_leaf_outlined`.
        learn_visited_row: The learner's counterpart of `learn_row`.
    """

    def run_steps(
        pools: FloatArray,
        numbers: FloatArray,
        codes: CodeArray,
        labels: CodeArray,
        weights: FloatArray,
        steps: IntArray,
        predictions: CodeArray,
        probabilities: FloatArray,
        scratch: FloatArray,
    ) -> bool:
        """Run `steps` on the tree in `pools`. Return False on a pause for garbage collection; the next call resumes."""
        pool, batch = pools[0], RowBatch(numbers, codes, labels, weights)
        header = get_header(pool)
        for step_index in range(header.next_step, len(steps)):
            step, index = steps[step_index], steps[step_index] >> 2
            row = stage_row(batch, index, scratch, ROW)
            visit = visit_row(pool, header.root, row)
            if step & PREDICT:
                predictions[index] = write_prediction(pool, visit, scratch[SCORES], probabilities, index)
            if step & LEARN and row.label != MISSING:
                header.row_count += 1
                learn_visited_row(pool, header.root, visit, row)
                if is_collection_due(pool):
                    header.next_step = step_index + 1
                    return False
        header.next_step = 0
        return True

    def run_single_row(address: int, row: int, label: int, weight: float) -> int:
        """Learn the dict with the id `row` as `label`, or predict it if `weight` is 0, in the buffers at `address`."""
        if not single_row.encode_row(address, row):
            return single_row.NOT_ENCODED
        arguments = single_row.build_arguments(address, label, weight)
        is_finished = schedule_kernel(*arguments)
        get_header(arguments[single_row.POOLS][0]).next_step = 0
        return arguments[single_row.PREDICTIONS][0] if is_finished else single_row.PAUSED

    for function in (run_steps, run_single_row):  # each learner needs its own cache entries and linker symbols
        function.__qualname__ = f"{learn_visited_row.__module__}.{learn_visited_row.__name__}.{function.__name__}"
    schedule_kernel = kernel(run_steps)
    return schedule_kernel, row_kernel(run_single_row)


@inlined
def attempt_split(pool: FloatArray, leaf: Record, numeric_count: int, nominal_count: int, scratch: FloatArray) -> bool:
    """Split `leaf` on one of `numeric_count` and `nominal_count` features if that is due, and return whether."""
    if not start_split_attempt(pool, leaf):
        return False
    feature = choose_split(pool, leaf, numeric_count, nominal_count, scratch)
    return feature != NO_FEATURE and split_node(pool, leaf, feature, scratch)


@inlined
def learn_row(pool: FloatArray, root: int, visit: LeafVisit, row: StagedRow) -> None:
    """Learn `row` at the leaf of `visit` under `root`, and split that leaf if it is due."""
    update_bayes_advantage(pool, visit, row)
    leaf = get_node(pool, find_training_leaf(pool, root, row.numbers, row.codes) if visit.missed_branch else visit.leaf)
    count_row(pool, leaf, row, get_header(pool).leaves != MAJORITY)
    if attempt_split(pool, leaf, len(row.numbers), len(row.codes), row.scratch):
        release_statistics(pool, leaf)


run_hoeffding_steps, run_hoeffding_row = build_kernels(visit_leaf, learn_row)
# Copies that are not inlined, for the learners that have several call sites.
visit_leaf_outlined, learn_row_outlined = helper(visit_leaf.py_func), helper(learn_row.py_func)


@inlined
def create_detector(pool: FloatArray) -> int:
    """Return an empty ADWIN window in `pool`, or null at the memory limit."""
    return allocate_block(pool, FLOAT_BLOCK, DETECTOR_WORDS)


@inlined
def detect_error_increase(pool: FloatArray, detector: int, is_error: bool, delta: float) -> bool:
    """Add `is_error` to `detector`, which may be null, and return whether the error rose at significance `delta`."""
    if not detector:
        return False
    window = adwin.get_window(pool, detector)
    window.pending_count += 1
    window.pending_total += is_error
    if window.pending_count < _BUCKET_SIZE:
        return False
    count, total = window.pending_count, window.pending_total
    window.pending_count = window.pending_total = 0.0
    adwin.append_bucket(pool, detector, DETECTOR_BUCKETS, count, total, total - total * total / count)
    return adwin.shrink_window(pool, detector, delta) > 0
