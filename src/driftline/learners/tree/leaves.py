"""Prediction at a leaf: by the majority class, by naive Bayes, or by the more accurate of the two."""

import math
from typing import NamedTuple

from driftline.arrays import CodeArray, FloatArray
from driftline.data.row_batch import MISSING
from driftline.kernels import helper, inlined
from driftline.kernels.numerics import approximate_log
from driftline.kernels.records import Record
from driftline.kernels.simd import LANES, Lanes, create_one_hot, load, reduce_min, splat, store, where
from driftline.learners.tree import gaussians, tables
from driftline.learners.tree.layout import BAYES, LEAF, MAJORITY, ROW, SCORES, get_header, get_node, get_reference
from driftline.learners.tree.nodes import StagedRow, count_classes, get_class, is_branch_missing, select_child
from driftline.learners.tree.pool import count_words

_FACTORS_PER_LOG = 8  # a longer product of probabilities could underflow
_NO_SCORE = 1e300


@inlined
def find_majority_label(pool: FloatArray, node: Record) -> int:
    """Return the class of highest weight at `node`, or `MISSING`. A tie goes to the lowest code."""
    best_label, max_weight = MISSING, 0.0
    for index in range(count_classes(pool, node)):
        entry = get_class(pool, node, index)
        if entry.weight > max_weight or (entry.weight == max_weight and entry.label < best_label):
            best_label, max_weight = entry.label, entry.weight
    return best_label


@inlined
def _compute_nominal_likelihoods(
    pool: FloatArray, node: Record, codes: CodeArray, first: int, prior: Lanes
) -> tuple[Lanes, Lanes]:
    """Return `prior` times the likelihood of `codes` for four classes from `first`, as a factor and a logarithm."""
    numerator, denominator, log_factor = prior, splat(1.0), splat(0.0)
    for column in range(min(len(codes), count_words(pool, node.tables))):
        table, code = get_reference(pool, node.tables + column).offset, codes[column]
        if table and code >= 0:
            header, slot = tables.get_table(pool, table), tables.find_slot(pool, table, code)
            is_observed = tables.get_key(pool, slot).key != 0  # a category that this leaf has not seen is ignored
            if is_observed and first < header.class_capacity:
                numerator *= load(pool, slot + 1 + first) + 1.0
                denominator *= load(pool, table + tables.TOTALS_OFFSET + first) + header.category_count
            elif is_observed:
                denominator *= header.category_count
        if column & _FACTORS_PER_LOG - 1 == _FACTORS_PER_LOG - 1:
            log_factor = log_factor + approximate_log(numerator / denominator)
            numerator = denominator = splat(1.0)
    return (numerator / denominator if len(codes) else prior), log_factor


@inlined
def _predict_bayes_label(pool: FloatArray, node: Record, row: StagedRow) -> int:
    """Score each class that has statistics at `node` with -2 log probability, and return the best."""
    count, padded_row, first = count_classes(pool, node), row.scratch[ROW], 0
    min_score, best_labels = splat(_NO_SCORE), splat(MISSING)
    while first < count:
        prior = peaks = deviations = labels = splat(0.0)
        for index in range(min(LANES, count - first)):
            entry = get_class(pool, node, first + index)
            if entry.gaussians:
                peak, exponent = entry.peak_density, entry.peak_exponent
                if not row.is_complete:
                    peak, exponent = gaussians.compute_partial_peak(pool, entry.gaussians, padded_row)
                squares = gaussians.sum_squared_deviations(pool, entry.gaussians, padded_row)
                deviations += create_one_hot(index, squares - math.log(2) * exponent)
                prior += create_one_hot(index, entry.weight)
                peaks += create_one_hot(index, peak)
                labels += create_one_hot(index, entry.label)
        likelihoods, log_factor = _compute_nominal_likelihoods(pool, node, row.codes, first, prior)
        log_density = approximate_log(peaks * likelihoods * likelihoods)
        scores = where(prior > 0.0, deviations - log_density - 2.0 * log_factor, math.inf)
        store(row.scratch[SCORES], first, scores)
        is_better = (scores < min_score) | ((scores == min_score) & (labels < best_labels))
        min_score, best_labels = where(is_better, scores, min_score), where(is_better, labels, best_labels)
        first += LANES
    return int(reduce_min(where(min_score == reduce_min(min_score), best_labels, math.inf)))


class LeafVisit(NamedTuple):
    """The leaf of a row, and its predictions. A label that was not computed is `MISSING`."""

    leaf: int
    missed_branch: bool  # a split on the path has no branch for the row's category
    majority_label: int
    bayes_label: int
    uses_bayes: bool
    label: int  # the prediction


@inlined
def visit_leaf(pool: FloatArray, root: int, row: StagedRow) -> LeafVisit:
    """Route `row` from `root` to its leaf, once for both prediction and learning."""
    offset, missed_branch = root, False
    while get_node(pool, offset).split_type != LEAF:
        node = get_node(pool, offset)
        missed_branch |= is_branch_missing(pool, node, row.codes)
        offset = select_child(pool, node, row.numbers, row.codes)
    node, predictor, bayes_label = get_node(pool, offset), get_header(pool).leaves, MISSING
    if predictor != MAJORITY and node.row_count > 0 and count_classes(pool, node) > 1:
        bayes_label = _predict_bayes_label(pool, node, row)
    uses_bayes = bayes_label != MISSING and (predictor == BAYES or node.bayes_advantage >= 0)
    majority_label = MISSING if uses_bayes and predictor == BAYES else find_majority_label(pool, node)
    label = bayes_label if uses_bayes else majority_label
    return LeafVisit(offset, missed_branch, majority_label, bayes_label, uses_bayes, label)


@inlined
def update_bayes_advantage(pool: FloatArray, visit: LeafVisit, row: StagedRow) -> None:
    """Score the two predictions of `visit` against the label of `row`."""
    if visit.bayes_label != MISSING and visit.majority_label != MISSING and not visit.missed_branch:
        difference = int(visit.bayes_label == row.label) - int(visit.majority_label == row.label)
        get_node(pool, visit.leaf).bayes_advantage += row.weight * difference


@helper
def compute_probabilities(pool: FloatArray, node: Record, uses_bayes: bool, scores: FloatArray) -> None:
    """Replace the `scores` of `visit_leaf` with the probability of each class of `node`.

    Without `uses_bayes`, these are the normalized class weights.
    """
    count, min_score, total = count_classes(pool, node), math.inf, 0.0
    for index in range(count):
        min_score = min(min_score, scores[index])
    for index in range(count):
        log_ratio = 0.5 * (min_score - scores[index])
        if uses_bayes:
            scores[index] = 1.0 if log_ratio == 0 else math.exp(log_ratio) if log_ratio > -700 else 0.0
        else:
            scores[index] = get_class(pool, node, index).weight
        total += scores[index]
    for index in range(count):
        scores[index] = scores[index] / total if total > 0 else 0.0


@inlined
def write_prediction(pool: FloatArray, visit: LeafVisit, scores: FloatArray, output: FloatArray, index: int) -> int:
    """Return the label of the latest `visit`. Unless `output` is empty, convert `scores` to its row `index`."""
    if len(output):
        node = get_node(pool, visit.leaf)
        compute_probabilities(pool, node, visit.uses_bayes, scores)
        for class_index in range(count_classes(pool, node)):
            output[index, get_class(pool, node, class_index).label] = scores[class_index]
    return visit.label
