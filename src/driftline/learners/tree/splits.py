"""Splits: their merit as information gain in bits or Gini gain, their choice by the Hoeffding bound, and creation."""

import math

from driftline.arrays import FloatArray
from driftline.kernels import helper, inlined, simd
from driftline.kernels.numerics import approximate_log, approximate_normal_cdf, draw_uniform
from driftline.kernels.records import Record
from driftline.kernels.simd import LANES, Lanes, extract_lane, load, maximum, minimum, reduce_sum, splat, where
from driftline.learners.tree import gaussians, layout, tables
from driftline.learners.tree.gaussians import GROUP_WORDS, HIGH, LOW, MEAN, SQUARES, WEIGHT
from driftline.learners.tree.layout import LEAF, MERITS, SPLIT_TYPES, SPLIT_VALUES, get_header, get_node, get_reference
from driftline.learners.tree.nodes import MAX_BRANCHES, count_classes, create_node, get_class, is_dropped
from driftline.learners.tree.pool import allocate_block, can_allocate, count_words, read_reference, resize_block

NO_FEATURE = -1
_MIN_MERIT = 1e-9
_THRESHOLD_COUNT = 10
_BITS_PER_NAT = 1 / math.log(2)
_MIN_ROWS_PER_BRANCH = 5  # a multiway split with fewer overfits, as it would on an id column

# A branch is valid if it has over 1% of the weight or, so that a rare class can be split off, most of one class.
_MIN_BRANCH_FRACTION = 0.01
_MIN_CLASS_WEIGHT = 5.0


@inlined
def _compute_term(weight: Lanes, uses_gini: bool) -> Lanes:
    return weight * weight if uses_gini else weight * approximate_log(weight)


@inlined
def _compute_impurity(weight: Lanes, terms: Lanes, uses_gini: bool) -> Lanes:
    """Return a branch's `weight` times its impurity, from `terms`, the sum of `_compute_term` over its classes."""
    if uses_gini:
        return weight - terms / maximum(weight, 1e-300)
    return (weight * approximate_log(weight) - terms) * _BITS_PER_NAT


@inlined
def _flag_class_majority(branch_weight: Lanes, total: Lanes, majority_flags: Lanes) -> Lanes:
    """Return `majority_flags`, set to one where `branch_weight` is most of a class's `total`."""
    return where((branch_weight > 0.5 * total) & (branch_weight >= _MIN_CLASS_WEIGHT), 1.0, majority_flags)


@inlined
def _is_valid_branch(branch_weight: Lanes, total: Lanes, majority_flags: Lanes) -> Lanes:
    return (branch_weight > _MIN_BRANCH_FRACTION * total) | (majority_flags > 0.0)


@inlined
def _estimate_weight_below(pool: FloatArray, group: int, threshold: Lanes) -> Lanes:
    """Return the estimated weight at or below `threshold` for the four features of `group`."""
    weight = load(pool, group + WEIGHT)
    deviation = simd.sqrt(load(pool, group + SQUARES) / gaussians.compute_degrees_of_freedom(weight))
    estimate = weight * approximate_normal_cdf((threshold - load(pool, group + MEAN)) / maximum(deviation, 1e-100))
    bounded = where(threshold >= load(pool, group + HIGH), weight, estimate)
    return where(threshold < load(pool, group + LOW), 0.0, bounded)


@inlined
def _summarize_features(pool: FloatArray, node: Record, offset: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the range, weight and impurity over all classes of the four features at `offset`."""
    uses_gini = get_header(pool).uses_gini != 0
    low, high, total, terms = splat(math.inf), splat(-math.inf), splat(0.0), splat(0.0)
    for index in range(count_classes(pool, node)):
        block = get_class(pool, node, index).gaussians
        if offset < count_words(pool, block):
            weight = load(pool, block + offset + WEIGHT)
            low, high = minimum(low, load(pool, block + offset + LOW)), maximum(high, load(pool, block + offset + HIGH))
            total, terms = total + weight, terms + _compute_term(weight, uses_gini)
    return low, high, total, _compute_impurity(total, terms, uses_gini)


@inlined
def _compute_split_impurity(pool: FloatArray, node: Record, offset: int, threshold: Lanes, total: Lanes) -> Lanes:
    """Return the impurity after splitting four features at `threshold`; infinite where a branch is not valid."""
    uses_gini = get_header(pool).uses_gini != 0
    left = left_terms = right_terms = left_flags = right_flags = splat(0.0)
    for index in range(count_classes(pool, node)):
        block = get_class(pool, node, index).gaussians
        if offset < count_words(pool, block):
            weight, below = load(pool, block + offset + WEIGHT), _estimate_weight_below(pool, block + offset, threshold)
            left += below
            left_terms += _compute_term(below, uses_gini)
            right_terms += _compute_term(weight - below, uses_gini)
            left_flags = _flag_class_majority(below, weight, left_flags)
            right_flags = _flag_class_majority(weight - below, weight, right_flags)
    right = maximum(total - left, 0.0)
    impurity = _compute_impurity(left, left_terms, uses_gini) + _compute_impurity(right, right_terms, uses_gini)
    is_valid = _is_valid_branch(left, total, left_flags) & _is_valid_branch(right, total, right_flags)
    return where(is_valid, impurity, math.inf)


@helper
def _evaluate_numeric_splits(pool: FloatArray, node: Record, first: int, scratch: FloatArray) -> None:
    """Evaluate evenly spaced thresholds on the four features from the column `first`."""
    offset = first // LANES * GROUP_WORDS
    low, high, total, parent_impurity = _summarize_features(pool, node, offset)
    if reduce_sum(where(high > low, 1.0, 0.0)) == 0:
        return
    min_impurity, best_threshold = splat(math.inf), splat(0.0)
    for step in range(1, _THRESHOLD_COUNT + 1):
        threshold = low + (high - low) * (step / (_THRESHOLD_COUNT + 1))
        impurity = _compute_split_impurity(pool, node, offset, threshold, total)
        best_threshold = where(impurity < min_impurity, threshold, best_threshold)
        min_impurity = minimum(impurity, min_impurity)
    gain = where(high > low, parent_impurity - min_impurity, -math.inf)
    for index in range(LANES):
        feature = 2 * (first + index)
        if extract_lane(gain, index) > -math.inf:
            scratch[MERITS, feature] = extract_lane(gain, index)
            scratch[SPLIT_VALUES, feature] = extract_lane(best_threshold, index)
            scratch[SPLIT_TYPES, feature] = layout.THRESHOLD


@helper
def _compute_current_merit(pool: FloatArray, node: Record, scratch: FloatArray) -> float:
    """Return the merit of the existing split of `node`, after `_evaluate_splits` has filled `scratch`."""
    if node.split_type != layout.THRESHOLD:
        return scratch[MERITS, 2 * node.column + 1]
    offset = node.column // LANES * GROUP_WORDS
    _, _, total, parent_impurity = _summarize_features(pool, node, offset)
    gain = parent_impurity - _compute_split_impurity(pool, node, offset, splat(node.split_value), total)
    return extract_lane(maximum(gain, 0.0), node.column % LANES) / max(node.observed_weight, 1e-300)


@helper
def _evaluate_nominal_splits(
    pool: FloatArray, table: int, class_count: int, rows_per_weight: float, feature: int, scratch: FloatArray
) -> None:
    """Evaluate the multiway split on `table`, and each category against the rest."""
    uses_gini, header = get_header(pool).uses_gini != 0, tables.get_table(pool, table)
    class_count = min(class_count, header.class_capacity)
    total = terms = splat(0.0)
    for index in range(class_count):
        weight = splat(pool[table + tables.TOTALS_OFFSET + index])
        total, terms = total + weight, terms + _compute_term(weight, uses_gini)
    multiway = branches = large_branches = splat(0.0)
    min_impurity, best_key, max_key = math.inf, 0, 0
    for start in range(0, header.slot_count, LANES):
        match = match_terms = rest_terms = match_flags = rest_flags = splat(0.0)
        first_slot = tables.locate_slot(pool, table, start)
        for index in range(class_count):
            weight = splat(pool[table + tables.TOTALS_OFFSET + index])
            count = simd.load_strided(pool, first_slot + 1 + index, header.class_capacity + 1)
            others = maximum(weight - count, 0.0)
            match += count
            match_terms += _compute_term(count, uses_gini)
            rest_terms += _compute_term(others, uses_gini)
            match_flags = _flag_class_majority(count, weight, match_flags)
            rest_flags = _flag_class_majority(others, weight, rest_flags)
        rest, match_impurity = maximum(total - match, 0.0), _compute_impurity(match, match_terms, uses_gini)
        multiway += match_impurity
        branches += where(match > 0.0, 1.0, 0.0)
        large_branches += where(match >= _MIN_CLASS_WEIGHT, 1.0, 0.0)
        is_valid = _is_valid_branch(match, total, match_flags) & _is_valid_branch(rest, total, rest_flags)
        impurity = where(is_valid, match_impurity + _compute_impurity(rest, rest_terms, uses_gini), math.inf)
        for index in range(LANES):
            key = tables.get_key(pool, tables.locate_slot(pool, table, start + index)).key
            candidate = extract_lane(impurity, index)
            max_key = max(max_key, key)
            if candidate < min_impurity or (candidate == min_impurity and key < best_key):
                min_impurity, best_key = candidate, key
    split_type, branch_count = layout.EQUALS, reduce_sum(branches)
    has_enough_rows = extract_lane(total, 0) * rows_per_weight >= _MIN_ROWS_PER_BRANCH * branch_count
    if branch_count > 2 and has_enough_rows and reduce_sum(large_branches) >= 2 and max_key <= MAX_BRANCHES:
        # Akaike's penalty offsets the gain that each further branch has by chance.
        penalized = reduce_sum(multiway) + (branch_count - 2) / rows_per_weight * (0.5 if uses_gini else _BITS_PER_NAT)
        if penalized < min_impurity:
            split_type, min_impurity = layout.MULTIWAY, penalized
    if min_impurity < math.inf:
        scratch[MERITS, feature] = extract_lane(_compute_impurity(total, terms, uses_gini), 0) - min_impurity
        scratch[SPLIT_TYPES, feature], scratch[SPLIT_VALUES, feature] = split_type, best_key - 1


@helper
def _evaluate_splits(
    pool: FloatArray, node: Record, numeric_count: int, nominal_count: int, scratch: FloatArray
) -> int:
    """Write the best split of `node` on each feature to `scratch`, and return the number of feature indices.

    There are `numeric_count` and `nominal_count` features. One without a valid split has the type `LEAF`. One with
    missing values gains only on the rows that have it.
    """
    feature_count = 2 * max(numeric_count + LANES, nominal_count)
    for feature in range(feature_count):
        scratch[SPLIT_TYPES, feature], scratch[MERITS, feature] = LEAF, 0.0
    for first in range(0, numeric_count, LANES):
        _evaluate_numeric_splits(pool, node, first, scratch)
    observed_weight = max(node.observed_weight, 1e-300)
    for column in range(nominal_count):
        table = read_reference(pool, node.tables, column)
        if table:
            rows_per_weight = max(node.row_count, 1) / observed_weight
            _evaluate_nominal_splits(pool, table, count_classes(pool, node), rows_per_weight, 2 * column + 1, scratch)
    for feature in range(feature_count):
        scratch[MERITS, feature] /= observed_weight
        if is_dropped(pool, node, feature):
            scratch[SPLIT_TYPES, feature] = LEAF
    return feature_count


@inlined
def _compute_hoeffding_bound(pool: FloatArray, node: Record) -> float:
    header = get_header(pool)
    merit_range = 1.0 if header.uses_gini else math.log2(max(count_classes(pool, node), 2))
    return merit_range * math.sqrt(header.log_inverse_delta * header.unit_weight / (2 * node.weight))


@inlined
def start_split_attempt(pool: FloatArray, node: Record) -> bool:
    """Return whether the leaf `node` is due for a split attempt and may split. If due, restart its grace period."""
    header = get_header(pool)
    if node.weight - node.last_attempt_weight < header.grace * header.unit_weight:
        return False
    node.last_attempt_weight = node.weight
    return count_classes(pool, node) > 1 and node.depth < header.max_depth and not (node.is_inactive or header.is_full)


@helper
def _find_best_features(scratch: FloatArray, feature_count: int, min_merit: float) -> tuple[int, float]:
    """Return the feature of highest merit above `min_merit`, and the second-highest merit."""
    best_feature, best_merit, second_merit = NO_FEATURE, min_merit, min_merit
    for feature in range(feature_count):
        if scratch[SPLIT_TYPES, feature] != LEAF:
            merit = scratch[MERITS, feature]
            if merit > best_merit:
                best_feature, best_merit, second_merit = feature, merit, best_merit
            elif merit > second_merit:
                second_merit = merit
    return best_feature, second_merit


@helper
def _drop_poor_features(pool: FloatArray, node: Record, feature_count: int, cutoff: float, scratch: FloatArray) -> None:
    if count_words(pool, node.dropped_flags) < feature_count:
        flags = resize_block(pool, node.dropped_flags, layout.FLOAT_BLOCK, feature_count)
        node.dropped_flags = flags or node.dropped_flags
    for feature in range(min(feature_count, count_words(pool, node.dropped_flags))):
        if scratch[SPLIT_TYPES, feature] != LEAF and scratch[MERITS, feature] < cutoff:
            pool[node.dropped_flags + feature] = 1.0
            if feature % 2:
                get_reference(pool, node.tables + feature // 2).offset = 0


@helper
def _sample_features(pool: FloatArray, node: Record, feature_count: int, scratch: FloatArray) -> None:
    """Keep a random `feature_share` of the features that have a split, and at least one. `node` seeds the sample."""
    header, remaining_count = get_header(pool), 0
    for feature in range(feature_count):
        remaining_count += scratch[SPLIT_TYPES, feature] != LEAF
    required_count = max(1, round(header.feature_share * remaining_count))
    for feature in range(feature_count):
        if scratch[SPLIT_TYPES, feature] != LEAF:
            if draw_uniform(~header.seed, node.node_id << 20 | feature) * remaining_count < required_count:
                required_count -= 1
            else:
                scratch[SPLIT_TYPES, feature] = LEAF
            remaining_count -= 1


@helper
def choose_split(pool: FloatArray, node: Record, numeric_count: int, nominal_count: int, scratch: FloatArray) -> int:
    """Return the feature on which the Hoeffding bound or the tie rule splits `node`, or `NO_FEATURE`.

    There are `numeric_count` and `nominal_count` features.
    """
    header = get_header(pool)
    feature_count = _evaluate_splits(pool, node, numeric_count, nominal_count, scratch)
    if header.feature_share < 1:
        _sample_features(pool, node, feature_count, scratch)
    # With pre-pruning, not splitting is a candidate, with zero merit.
    best_feature, second_merit = _find_best_features(scratch, feature_count, _MIN_MERIT if header.pre_prune else -1.0)
    if best_feature == NO_FEATURE:
        return NO_FEATURE
    bound = _compute_hoeffding_bound(pool, node)
    if scratch[MERITS, best_feature] - second_merit > bound or bound < header.tie:
        return best_feature
    if header.drop_poor:
        _drop_poor_features(pool, node, feature_count, scratch[MERITS, best_feature] - bound, scratch)
    return NO_FEATURE


@helper
def _add_inherited_weight(pool: FloatArray, node: Record, branch: int, label: int, weight: float) -> None:
    if weight > 0:
        child = get_reference(pool, node.children + branch)
        if not child.offset:
            # Allocate for every class at once. The tag's size covers only the entries in use.
            child.offset = create_node(pool, node.depth + 1)
            classes = allocate_block(pool, layout.CLASS_BLOCK, count_words(pool, node.classes))
            get_node(pool, child.offset).classes, layout.get_tag(pool, classes - 1).word_count = classes, 0
        leaf = get_node(pool, child.offset)
        count = count_classes(pool, leaf)
        if count == 0 or get_class(pool, leaf, count - 1).label != label:
            layout.get_tag(pool, leaf.classes - 1).word_count += layout.CLASS_WORDS
        entry = get_class(pool, leaf, count_classes(pool, leaf) - 1)
        entry.label = label
        entry.weight += weight
        entry.inherited_weight += weight
        leaf.weight += weight
        leaf.last_attempt_weight = leaf.weight


@helper
def _distribute_class_weight(pool: FloatArray, node: Record, index: int) -> None:
    """Divide the weight of the class `index` of `node` among its children."""
    entry = get_class(pool, node, index)
    if node.split_type == layout.THRESHOLD:
        offset = node.column // LANES * GROUP_WORDS
        if offset < count_words(pool, entry.gaussians):
            group, lane = entry.gaussians + offset, node.column % LANES
            below = extract_lane(_estimate_weight_below(pool, group, splat(node.split_value)), lane)
            for branch in range(2):
                weight = pool[group + WEIGHT + lane] - below if branch else below
                _add_inherited_weight(pool, node, branch, entry.label, weight)
        return
    table = read_reference(pool, node.tables, node.column)
    if index < tables.get_table(pool, table).class_capacity:
        for slot in range(tables.get_table(pool, table).slot_count):
            slot_offset = tables.locate_slot(pool, table, slot)
            code = tables.get_key(pool, slot_offset).key - 1
            branch = code if node.split_type == layout.MULTIWAY else int(code != node.split_value)
            _add_inherited_weight(pool, node, branch, entry.label, pool[slot_offset + 1 + index])


@helper
def split_node(pool: FloatArray, node: Record, feature: int, scratch: FloatArray) -> bool:
    """Split `node` on `feature` as the last search left it in `scratch`. Return False at the memory limit."""
    split_type = int(scratch[SPLIT_TYPES, feature])
    branch_count, child_count, class_count = 2, 2, count_classes(pool, node)
    if split_type == layout.MULTIWAY:
        table = read_reference(pool, node.tables, feature // 2)
        child_count = int(tables.get_table(pool, table).category_count)
        for slot in range(tables.get_table(pool, table).slot_count):
            branch_count = max(branch_count, tables.get_key(pool, tables.locate_slot(pool, table, slot)).key)
    child_words = layout.NODE_WORDS + 2 + class_count * layout.CLASS_WORDS
    if not can_allocate(pool, branch_count + 1 + child_count * child_words):
        return False
    node.split_type, node.column, node.split_value = split_type, feature // 2, scratch[SPLIT_VALUES, feature]
    node.last_check_row = get_header(pool).row_count
    node.merit, node.children = scratch[MERITS, feature], allocate_block(pool, layout.REFERENCE_BLOCK, branch_count)
    for index in range(class_count):
        _distribute_class_weight(pool, node, index)
    node.default_branch, max_weight = 0, 0.0
    for branch in range(branch_count):
        child = read_reference(pool, node.children, branch)
        if child and get_node(pool, child).weight > max_weight:
            node.default_branch, max_weight = branch, get_node(pool, child).weight
    for branch in range(2):  # each reachable branch needs a leaf, even if it inherits no weight
        is_reachable = split_type != layout.MULTIWAY or branch == node.default_branch
        if is_reachable and not read_reference(pool, node.children, branch):
            get_reference(pool, node.children + branch).offset = create_node(pool, node.depth + 1)
    return True


@helper
def find_better_split(
    pool: FloatArray, node: Record, numeric_count: int, nominal_count: int, scratch: FloatArray
) -> int:
    """Return the feature whose split beats the current one of `node`, if any, by the bound; or `NO_FEATURE`.

    There are `numeric_count` and `nominal_count` features.
    """
    header = get_header(pool)
    feature_count = _evaluate_splits(pool, node, numeric_count, nominal_count, scratch)
    best_feature = _find_best_features(scratch, feature_count, _MIN_MERIT)[0]
    if best_feature == NO_FEATURE:
        return NO_FEATURE
    bound = _compute_hoeffding_bound(pool, node)
    if node.split_type == LEAF:
        return best_feature if scratch[MERITS, best_feature] > bound or bound < header.tie else NO_FEATURE
    advantage = scratch[MERITS, best_feature] - _compute_current_merit(pool, node, scratch)
    return best_feature if advantage > bound or (bound < header.tie and advantage >= header.tie / 2) else NO_FEATURE
