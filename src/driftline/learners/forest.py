"""The adaptive random forest: Gomes and others, Machine Learning 106 (2017)."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import numpy as np
from msgspec import Meta

from driftline.arrays import CodeArray, FloatArray, IntArray
from driftline.config import ThreadCount, describe_setting
from driftline.data.row_batch import LEARN, MISSING, PREDICT, RowBatch
from driftline.detectors.base import Significance
from driftline.errors import SettingError, format_option
from driftline.kernels import inlined, kernel, row_kernel
from driftline.kernels.numerics import compute_argmax, draw_uniform
from driftline.learners.tree import single_row, training
from driftline.learners.tree.base import Delta, Grace, TreeConfig, TreeModel, WarningDelta
from driftline.learners.tree.layout import ROW, SCORES, get_header, get_node
from driftline.learners.tree.leaves import LeafVisit, compute_probabilities
from driftline.learners.tree.nodes import StagedRow, count_classes, create_node, get_class, stage_row
from driftline.learners.tree.pool import is_collection_due
from driftline.learners.tree.training import detect_error_increase, learn_row_outlined, visit_leaf_outlined

# The 256 quantiles of Poisson(6), the resampling multiplier of a row's weight.
_POISSON_CDF = np.cumsum([6**k / math.factorial(k) / math.e**6 for k in range(30)])
_POISSON_QUANTILES = np.searchsorted(_POISSON_CDF, (np.arange(256) + 0.5) / 256)
_VOTE_UNIT = 2.0**-36  # votes are multiples of this, so their sum is exact in any order
_ERROR_WINDOW = 1000  # a tree's vote is weighted by its accuracy on about this many rows
_MIN_TREE_BYTES = 10_000
_MIN_THREADED_STEPS = 2000  # over all trees; below this, starting threads costs more than it saves


@inlined
def _add_vote(pool: FloatArray, visit: LeafVisit, scratch: FloatArray, votes: FloatArray) -> None:
    leaf, header = get_node(pool, visit.leaf), get_header(pool)
    compute_probabilities(pool, leaf, visit.uses_bayes, scratch[SCORES])
    vote_weight = (1.001 - header.recent_error) / _VOTE_UNIT
    for index in range(count_classes(pool, leaf)):
        votes[get_class(pool, leaf, index).label] += int(vote_weight * scratch[SCORES, index]) * _VOTE_UNIT


@inlined
def _handle_drift(pool: FloatArray, is_error: bool) -> None:
    """Add `is_error` to the detectors. On a warning, start a background tree; on drift, promote it."""
    header = get_header(pool)
    root = get_node(pool, header.root)
    header.recent_error += (is_error - header.recent_error) / min(header.row_count, _ERROR_WINDOW)
    root.detector = root.detector or training.create_detector(pool)
    header.detector = header.detector or training.create_detector(pool)
    if detect_error_increase(pool, root.detector, is_error, header.warning) and not header.is_full:
        root.alternate, root.detector = create_node(pool, 0), 0
    if detect_error_increase(pool, header.detector, is_error, header.drift):
        header.root, header.detector = root.alternate or create_node(pool, 0) or header.root, 0


@kernel
def _run_trees(
    pools: FloatArray,
    numbers: FloatArray,
    codes: CodeArray,
    labels: CodeArray,
    weights: FloatArray,
    steps: IntArray,
    votes: FloatArray,
    scratch: FloatArray,
) -> bool:
    """Run all of `steps` on one tree after another, for cache locality. Return False if any paused."""
    is_finished, batch = True, RowBatch(numbers, codes, labels, weights)
    for tree in range(len(pools)):
        pool = pools[tree]
        header = get_header(pool)
        while header.next_step < len(steps):
            step, index = steps[header.next_step], steps[header.next_step] >> 2
            header.next_step += 1
            row = stage_row(batch, index, scratch, ROW)
            visit = visit_leaf_outlined(pool, header.root, row)
            if step & PREDICT:
                _add_vote(pool, visit, scratch, votes[index])
            if step & LEARN and row.label != MISSING:
                header.row_count += 1
                header.total_weight += row.weight  # for Kish's effective sample size
                header.unit_weight += (row.weight - header.unit_weight) * row.weight / header.total_weight
                quantile = int(draw_uniform(header.seed, header.row_count) * len(_POISSON_QUANTILES))
                weight = row.weight * _POISSON_QUANTILES[quantile]
                if weight > 0:
                    resampled = StagedRow(row.numbers, row.codes, row.label, weight, row.is_complete, scratch)
                    learn_row_outlined(pool, header.root, visit, resampled)
                    alternate = get_node(pool, header.root).alternate
                    if alternate:
                        learn_row_outlined(pool, alternate, visit_leaf_outlined(pool, alternate, row), resampled)
                _handle_drift(pool, visit.label != row.label)
                if is_collection_due(pool):
                    is_finished = False
                    break
    return is_finished


@kernel
def _aggregate_votes(pools: FloatArray, votes: FloatArray, predictions: CodeArray, probabilities: FloatArray) -> None:
    for tree in range(len(pools)):
        get_header(pools[tree]).next_step = 0
    compute_argmax(votes, predictions)
    for row in range(len(probabilities)):
        total = 1e-300
        for label in range(votes.shape[1]):
            total += votes[row, label]
        for label in range(votes.shape[1]):
            probabilities[row, label] = votes[row, label] / total


@row_kernel
def _run_single_row(address: int, row: int, label: int, weight: float) -> int:
    if not single_row.encode_row(address, row):
        return single_row.NOT_ENCODED
    arguments = single_row.build_arguments(address, label, weight)
    pools, numbers, codes, labels, weights, steps, predictions, probabilities, scratch = arguments
    (votes,) = single_row.reset_votes(address)
    is_finished = _run_trees(pools, numbers, codes, labels, weights, steps, votes, scratch)
    _aggregate_votes(pools, votes, predictions, probabilities)
    return predictions[0] if is_finished else single_row.PAUSED


class AdaptiveForestConfig(TreeConfig, frozen=True, kw_only=True):
    """The settings of an `AdaptiveForest`."""

    grace: Grace = 50
    delta: Delta = 0.01
    trees: Annotated[int, Meta(ge=1, le=10_000), describe_setting("The number of trees.")] = 10
    feature_share: Annotated[float, Meta(ge=1e-300, le=1), describe_setting("The fraction of features per leaf.")] = 0.6
    warning: WarningDelta = 0.01
    drift: Annotated[Significance, describe_setting("ADWIN's delta for switching to the background tree.")] = 0.001
    threads: Annotated[ThreadCount | None, describe_setting("The thread count, or all cores.", is_mutable=True)] = None

    def __post_init__(self) -> None:
        if self.trees > (limit := self.max_bytes // _MIN_TREE_BYTES):
            max_bytes = format_option("max_bytes", self.max_bytes)
            raise SettingError(f"trees must be an integer in [1, {limit:,}] with {max_bytes}; got {self.trees}.")


class AdaptiveForest(TreeModel[AdaptiveForestConfig]):
    """Hoeffding trees on resampled rows and random features. A background tree replaces a tree whose error rises.

    The result does not depend on `threads`.

    >>> rows = [{"size": i % 50} for i in range(6000)]
    >>> labels = [(row["size"] >= 25) == (i < 3000) for i, row in enumerate(rows)]
    >>> bool((AdaptiveForest().test_then_train(rows, labels) == labels).mean() > 0.95)
    True
    """

    model_name, config_type = "forest", AdaptiveForestConfig
    _row_kernel = _run_single_row

    def run_schedule(self, batch: RowBatch, steps: IntArray, predictions: CodeArray, probabilities: FloatArray) -> None:
        """Run `steps` over `batch` on each tree, and write the weighted vote to `predictions` and `probabilities`."""
        tree_count, thread_count = len(self.pools), 1
        if len(steps) * tree_count >= _MIN_THREADED_STEPS:
            thread_count = min(self.config.threads or os.cpu_count() or 1, tree_count)
        self._votes = np.zeros((thread_count, len(predictions), len(self.schema.classes.values)))
        super().run_schedule(batch, steps, predictions, probabilities)
        votes = self._votes[0] if thread_count == 1 else self._votes.sum(axis=0)
        _aggregate_votes(self.pools, votes, predictions, probabilities)
        del self._votes

    def _run_kernel(self, batch: RowBatch, steps: IntArray, predictions: CodeArray, probabilities: FloatArray) -> bool:
        if len(self._votes) == 1:
            return _run_trees(self.pools, *batch, steps, self._votes[0], self._scratch)
        pending_pools = iter(list(self.pools[:, None]))  # shared by the threads, which balances their load

        def run_pending_trees(votes: FloatArray) -> bool:
            scratch = self._scratch.copy()
            return all([_run_trees(pools, *batch, steps, votes, scratch) for pools in pending_pools])  # noqa: C419

        with ThreadPoolExecutor(len(self._votes) - 1) as executor:
            worker_results = executor.map(run_pending_trees, self._votes[1:])
            return run_pending_trees(self._votes[0]) & all(worker_results)
