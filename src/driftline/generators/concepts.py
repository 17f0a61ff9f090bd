"""The synthetic concepts of the literature, each drawn a block of rows at a time."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import polars as pl
from msgspec import Meta
from numpy.random import Generator
from numpy.typing import NDArray

from driftline.arrays import BoolArray, FloatArray, IntArray
from driftline.config import Fraction, describe_setting
from driftline.errors import SettingError
from driftline.generators.parameters import GeneratorSeed, NonNegativeInt, validate_arguments, validate_dependent_range
from driftline.generators.stream import CONCEPT_KEY, LABEL_COLUMN, NOISE_KEY, ROW_KEY, SyntheticStream, create_random

BLOCK_SIZE = 16_384  # every block is drawn in full, so that a short stream is a prefix of a longer one
DEFAULT_ROW_COUNT = 100_000
MAX_FEATURE_COUNT = 1000  # limits a block to about 130 MB

_SEA_THRESHOLDS = (8, 9, 7, 9.5)
# Top, upper left, upper right, middle, lower left, lower right, bottom.
_DIGIT_PATTERNS = "1110111 0010010 1011101 1011011 0111010 1101011 1101111 1010010 1111111 1111011"
_SEGMENTS = np.array([[bit == "1" for bit in pattern] for pattern in _DIGIT_PATTERNS.split()])
_MAX_NODE_COUNT = 200_000

type Block = tuple[pl.DataFrame, NDArray[Any]]  # features, and class indices as integers or booleans
type BlockSource = Callable[[Generator], Iterator[Block]]
type RowCount = Annotated[int, Meta(ge=1), describe_setting("The number of rows.")]
type LabelNoise = Annotated[Fraction, describe_setting("The probability that a label is changed to another class.")]
type ClassCount = Annotated[int, Meta(ge=2, le=10_000), describe_setting("The number of classes.")]
type FeatureCount = Annotated[int, Meta(ge=1, le=MAX_FEATURE_COUNT), describe_setting("The feature count.")]
type _ColumnCount = Annotated[int, Meta(ge=0, le=MAX_FEATURE_COUNT)]
type SeaConcept = Annotated[int, Meta(ge=1, le=4), describe_setting("Selects the threshold: 8, 9, 7 or 9.5.")]
type Rule = Annotated[int, Meta(ge=1, le=3), describe_setting("1: small and red; 2: green or circle; 3: not small.")]


def build_numeric_frame(values: FloatArray) -> pl.DataFrame:
    """Return the matrix `values` as the columns x1, x2 and so on."""
    return pl.DataFrame({f"x{number}": column for number, column in enumerate(values.T, 1)})


def build_nominal_column(name: str, codes: NDArray[Any], categories: Sequence[str]) -> pl.Series:
    """Return the enum column `name`, whose `codes` index `categories`."""
    return pl.Series(name, categories, pl.Enum(categories)).gather(codes.astype(np.uint32))


def build_names(prefix: str, count: int, first: int = 1) -> list[str]:
    """Return `count` names, each `prefix` and a number, counting from `first`."""
    return [f"{prefix}{number}" for number in range(first, first + count)]


def build_stream(source: BlockSource, rows: int, seed: int, classes: Sequence[str], noise: float) -> SyntheticStream:
    """Return `rows` rows of `source` under `seed`. A label changes to another of `classes` with probability `noise`."""

    def iterate_blocks() -> Iterator[pl.DataFrame]:
        random = create_random(seed, NOISE_KEY)
        for features, codes in source(create_random(seed, ROW_KEY)):
            if noise:
                shifts = (random.random(len(codes)) < noise) * random.integers(1, len(classes), len(codes))
                codes = (codes + shifts) % len(classes)
            yield features.with_columns(build_nominal_column(LABEL_COLUMN, codes, classes))

    return SyntheticStream(rows, iterate_blocks)


def repeat_draws(draw_block: Callable[[Generator], Block]) -> BlockSource:
    """Return the source of a stationary concept, which calls `draw_block` for every block."""
    return lambda random: map(draw_block, itertools.repeat(random))


@validate_arguments
def sea(
    rows: RowCount = DEFAULT_ROW_COUNT, seed: GeneratorSeed = 0, *, concept: SeaConcept = 1, noise: LabelNoise = 0.1
) -> SyntheticStream:
    """Return SEA (Street and Kim, 2001): three features in [0, 10), of class A if x1 + x2 is at most a threshold."""

    def draw_block(random: Generator) -> Block:
        points = 10 * random.random((BLOCK_SIZE, 3))
        return build_numeric_frame(points), points[:, 0] + points[:, 1] > _SEA_THRESHOLDS[concept - 1]

    return build_stream(repeat_draws(draw_block), rows, seed, ["A", "B"], noise)


@validate_arguments
def hyperplane(
    rows: RowCount = DEFAULT_ROW_COUNT,
    seed: GeneratorSeed = 0,
    *,
    features: FeatureCount = 10,
    drifting: Annotated[NonNegativeInt | None, describe_setting("How many weights drift; by default all.")] = None,
    speed: Annotated[Fraction, describe_setting("The change of a drifting weight per row.")] = 0.001,
    reversal: Annotated[Fraction, describe_setting("The probability per row that a weight's drift reverses.")] = 0.1,
    noise: LabelNoise = 0.05,
) -> SyntheticStream:
    """Return the unit cube, split through its centre by a rotating hyperplane (Hulten, Spencer and Domingos, 2001)."""
    validate_dependent_range("drifting", drifting, 0, features, features=features)
    initial_velocity = speed * (np.arange(features) < (features if drifting is None else drifting))

    def draw_blocks(random: Generator) -> Iterator[Block]:
        start, velocity = create_random(seed, CONCEPT_KEY).random(features), initial_velocity
        while True:
            points = random.random((BLOCK_SIZE, features))
            is_reversed = np.logical_xor.accumulate(random.random((BLOCK_SIZE, features)) < reversal)
            steps = np.where(is_reversed, -velocity, velocity)
            weights = start + steps.cumsum(axis=0)
            start, velocity = weights[-1], steps[-1]
            yield build_numeric_frame(points), ((points - 0.5) * weights).sum(axis=1) >= 0

    return build_stream(draw_blocks, rows, seed, ["A", "B"], noise)


@validate_arguments
def rbf(
    rows: RowCount = DEFAULT_ROW_COUNT,
    seed: GeneratorSeed = 0,
    *,
    features: FeatureCount = 10,
    classes: ClassCount = 2,
    centroids: Annotated[int, Meta(ge=2, le=10_000), describe_setting("The number of clusters.")] = 50,
    drifting: Annotated[NonNegativeInt | None, describe_setting("How many centroids drift; by default all.")] = None,
    speed: Annotated[Fraction, describe_setting("The displacement of a drifting centroid per row.")] = 0.0001,
    noise: LabelNoise = 0.0,
) -> SyntheticStream:
    """Return single-class clusters, whose centroids reflect off the unit cube's faces (Bifet and others, 2009)."""
    validate_dependent_range("centroids", centroids, classes, 10_000, classes=classes)
    validate_dependent_range("drifting", drifting, 0, centroids, centroids=centroids)
    concept_random = create_random(seed, CONCEPT_KEY)
    centres, (deviations, weights) = concept_random.random((centroids, features)), concept_random.random((2, centroids))
    velocities = speed * _draw_directions(concept_random, centroids, features)
    velocities[centroids if drifting is None else drifting :] = 0

    def draw_blocks(random: Generator) -> Iterator[Block]:
        for start in itertools.count(0, BLOCK_SIZE):
            clusters = random.choice(centroids, BLOCK_SIZE, p=weights / weights.sum())
            unbounded = centres[clusters] + velocities[clusters] * np.arange(start, start + BLOCK_SIZE)[:, None]
            reflected = np.abs(unbounded - 2 * np.rint(unbounded / 2))
            offsets = _draw_directions(random, BLOCK_SIZE, features) * random.normal(0, deviations[clusters])[:, None]
            yield build_numeric_frame(reflected + offsets), clusters % classes

    return build_stream(draw_blocks, rows, seed, build_names("class", classes), noise)


def _draw_directions(random: Generator, count: int, feature_count: int) -> FloatArray:
    vectors = random.uniform(-1, 1, (count, feature_count))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@validate_arguments
def prototype_paper(rows: RowCount = 750_000, seed: GeneratorSeed = 0, *, noise: LabelNoise = 0.0) -> SyntheticStream:
    """Return three Gaussian classes in windows of 7,500 rows. The mean of y in class B increases with each window.

    From Valizadegan and Tan (2007), section 4.1.
    """
    deviations = np.sqrt([[0.375, 0.375], [0.5, 0.5], [0.5, 0.375]])

    def draw_blocks(_: np.random.Generator) -> Iterator[Block]:
        random = np.random.default_rng(seed)  # the documented results depend on exactly this random stream
        for window in itertools.count(1):
            means = np.array([[1.5, 0], [3, (window - 50) / 25], [4.5, 0]])
            classes = random.permutation(np.arange(3).repeat(2500))
            yield pl.DataFrame(random.normal(means[classes], deviations[classes]), ["x", "y"]), classes

    return build_stream(draw_blocks, rows, seed, ["A", "B", "C"], noise)


@validate_arguments
def led(
    rows: RowCount = DEFAULT_ROW_COUNT,
    seed: GeneratorSeed = 0,
    *,
    irrelevant: Annotated[_ColumnCount, describe_setting("The random feature count.")] = 17,
    swapped: Annotated[int, Meta(ge=0, le=7), describe_setting("The segments swapped with random features.")] = 0,
    noise: Annotated[Fraction, describe_setting("The probability that each segment is inverted.")] = 0.1,
) -> SyntheticStream:
    """Return the segments of a seven-segment display, labelled with its digit (Breiman and others, 1984)."""
    validate_dependent_range("swapped", swapped, 0, irrelevant, irrelevant=irrelevant)
    order, swapped_indices = np.arange(7 + irrelevant), np.arange(swapped)
    order[swapped_indices], order[swapped_indices + 7] = swapped_indices + 7, swapped_indices

    def draw_block(random: Generator) -> Block:
        digits = random.integers(10, size=BLOCK_SIZE)
        segments = _SEGMENTS[digits].T ^ (random.random((7, BLOCK_SIZE)) < noise)
        bits = np.vstack([segments, random.integers(2, size=(irrelevant, BLOCK_SIZE), dtype=bool)])[order]
        columns = [build_nominal_column(f"x{number}", row, ["off", "on"]) for number, row in enumerate(bits, 1)]
        return pl.DataFrame(columns), digits

    return build_stream(repeat_draws(draw_block), rows, seed, build_names("", 10, first=0), noise=0.0)


@validate_arguments
def stagger(
    rows: RowCount = DEFAULT_ROW_COUNT, seed: GeneratorSeed = 0, *, concept: Rule = 1, noise: LabelNoise = 0.0
) -> SyntheticStream:
    """Return STAGGER (Schlimmer and Granger, 1986): objects of class "yes" if they satisfy the `concept`."""

    def draw_block(random: Generator) -> Block:
        codes = random.integers(3, size=(3, BLOCK_SIZE))
        size = build_nominal_column("size", codes[0], ["small", "medium", "large"])
        colour = build_nominal_column("colour", codes[1], ["red", "green", "blue"])
        shape = build_nominal_column("shape", codes[2], ["circle", "square", "triangle"])
        rules = ((size == "small") & (colour == "red"), (colour == "green") | (shape == "circle"), size != "small")
        return pl.DataFrame([size, colour, shape]), rules[concept - 1].to_numpy()

    return build_stream(repeat_draws(draw_block), rows, seed, ["no", "yes"], noise)


@validate_arguments
def agrawal(
    rows: RowCount = DEFAULT_ROW_COUNT,
    seed: GeneratorSeed = 0,
    *,
    function: Annotated[int, Meta(ge=1, le=10), describe_setting("The paper's classification function.")] = 1,
    perturbation: Annotated[Fraction, describe_setting("The maximum noise in a number, relative to its range.")] = 0.05,
    noise: LabelNoise = 0.0,
) -> SyntheticStream:
    """Return a stream of six numeric and three nominal features of loan applicants, in the classes A and B.

    Numbers are perturbed after labelling.
    From Agrawal, Imielinski and Swami, "Database Mining: A Performance Perspective" (1993).
    """

    def draw_block(random: Generator) -> Block:
        exact: dict[str, NDArray[Any]] = {}
        columns: dict[str, pl.Series] = {}

        def add_numeric_feature(name: str, low: int, high: int, scale: NDArray[Any] | float = 1.0) -> None:
            is_integer = name in ("age", "hyears")
            values = random.integers(low, high + 1, BLOCK_SIZE) if is_integer else random.uniform(low, high, BLOCK_SIZE)
            perturbed = np.clip(values + perturbation * (high - low) * random.uniform(-1, 1, BLOCK_SIZE), low, high)
            exact[name] = scale * values
            columns[name] = pl.Series(name, scale * (perturbed.round() if is_integer else perturbed))

        add_numeric_feature("salary", 20_000, 150_000)
        add_numeric_feature("commission", 10_000, 75_000, scale=exact["salary"] < 75_000)
        add_numeric_feature("age", 20, 80)
        for name, prefix, count, first in ("elevel", "level", 5, 0), ("car", "car", 20, 1), ("zipcode", "zip", 9, 0):
            exact[name] = random.integers(count, size=BLOCK_SIZE)
            columns[name] = build_nominal_column(name, exact[name], build_names(prefix, count, first))
        add_numeric_feature("hvalue", 50_000, 150_000, scale=9 - exact["zipcode"])
        add_numeric_feature("hyears", 1, 30)
        add_numeric_feature("loan", 0, 500_000)
        return pl.DataFrame(columns), ~_is_class_a(function, exact)

    return build_stream(repeat_draws(draw_block), rows, seed, ["A", "B"], noise)


def _is_class_a(function: int, features: dict[str, NDArray[Any]]) -> BoolArray:
    salary, commission, loan, hvalue = (features[name] / 1000 for name in ("salary", "commission", "loan", "hvalue"))
    age_group, education = np.digitize(features["age"], [40, 60]), features["elevel"]

    def is_in_band(values: NDArray[Any], lows_by_age_group: list[int], width: IntArray | int) -> BoolArray:
        offsets = values - np.array(lows_by_age_group)[age_group]
        return (offsets >= 0) & (offsets <= width)

    salary_rule = is_in_band(salary, [50, 75, 25], 50)
    education_rule = is_in_band(education, [0, 1, 2], np.where(age_group == 0, 1, 2))
    income, equity = 2 / 3 * (salary + commission), hvalue * np.maximum(features["hyears"] - 20, 0) / 10
    return {
        1: age_group != 1,
        2: salary_rule,
        3: education_rule,
        4: np.where(education_rule, is_in_band(salary, [25, 50, 50], 50), salary_rule),
        5: np.where(salary_rule, is_in_band(loan, [100, 200, 300], 200), is_in_band(loan, [200, 300, 100], 200)),
        6: is_in_band(salary + commission, [50, 75, 25], 50),
        7: income - loan / 5 > 20,
        8: income - 5 * education > 20,
        9: income - 5 * education - loan / 5 > 10,
        10: income - 5 * education + equity / 5 > 10,
    }[function]


@dataclass
class _Node:
    depth: int
    ranges: dict[int, tuple[float, float]]  # by index, for the features that are still split candidates
    feature: int = 0
    threshold: float = np.inf  # routes a leaf's rows to its first child, which is the leaf itself
    first_child: int = 0


@validate_arguments
def random_tree(
    rows: RowCount = DEFAULT_ROW_COUNT,
    seed: GeneratorSeed = 0,
    *,
    numeric_features: Annotated[_ColumnCount, describe_setting("The number of numeric features.")] = 5,
    nominal_features: Annotated[_ColumnCount, describe_setting("The number of nominal features.")] = 5,
    categories: Annotated[int, Meta(ge=2, le=100_000), describe_setting("The categories per nominal feature.")] = 5,
    classes: ClassCount = 2,
    depth: Annotated[int, Meta(ge=1, le=100), describe_setting("The maximum depth of the tree.")] = 5,
    first_leaf_depth: Annotated[NonNegativeInt, describe_setting("The depth from which `leaf_share` applies.")] = 3,
    leaf_share: Annotated[Fraction, describe_setting("The probability that a node is a leaf.")] = 0.15,
    noise: LabelNoise = 0.0,
) -> SyntheticStream:
    """Return uniformly distributed rows, labelled by a random decision tree that `seed` determines.

    From Domingos and Hulten, "Mining High-Speed Data Streams" (2000).
    """
    if not numeric_features:
        validate_dependent_range("nominal_features", nominal_features, 1, MAX_FEATURE_COUNT, numeric_features=0)
    category_names, tree_random = build_names("v", categories), create_random(seed, CONCEPT_KEY)

    nodes = [_Node(0, dict.fromkeys(range(numeric_features + nominal_features), (0.0, 1.0)))]
    for index, node in enumerate(nodes):  # breadth first: children are appended during the iteration
        is_splittable = node.depth < depth and node.ranges
        if not is_splittable or (node.depth >= first_leaf_depth and tree_random.random() < leaf_share):
            node.first_child = index
        else:
            node.first_child = len(nodes)
            nodes += _split_node(node, tree_random, numeric_features, categories)
        if len(nodes) > _MAX_NODE_COUNT:
            raise SettingError(f"{depth=} and {categories=} give over {_MAX_NODE_COUNT:,} tree nodes; lower either.")
    splits = ((node.feature, node.threshold, node.first_child) for node in nodes)
    features, thresholds, first_children = map(np.array, zip(*splits, strict=True))
    labels = tree_random.integers(classes, size=len(nodes))

    def draw_block(random: Generator) -> Block:
        points = random.random((numeric_features, BLOCK_SIZE))
        codes = random.integers(categories, size=(nominal_features, BLOCK_SIZE))
        values, indices = np.vstack([points, codes]), np.zeros(BLOCK_SIZE, int)
        for _ in range(depth):
            tested, threshold = values[features[indices], np.arange(BLOCK_SIZE)], thresholds[indices]
            indices = first_children[indices] + np.where(np.isnan(threshold), tested, tested >= threshold).astype(int)
        columns = [pl.Series(f"x{number}", column) for number, column in enumerate(points, 1)]
        columns += [build_nominal_column(f"n{number}", row, category_names) for number, row in enumerate(codes, 1)]
        return pl.DataFrame(columns), labels[indices]

    return build_stream(repeat_draws(draw_block), rows, seed, build_names("class", classes), noise)


def _split_node(node: _Node, random: Generator, numeric_count: int, category_count: int) -> list[_Node]:
    """Assign a random split to `node`, and return its children. The threshold of a nominal split is NaN."""
    node.feature = list(node.ranges)[random.integers(len(node.ranges))]
    low, high = node.ranges.pop(node.feature)
    if node.feature >= numeric_count:
        node.threshold = np.nan
        return [_Node(node.depth + 1, dict(node.ranges)) for _ in range(category_count)]
    node.threshold = random.uniform(low, high)
    child_ranges = (low, node.threshold), (node.threshold, high)
    return [_Node(node.depth + 1, {**node.ranges, node.feature: bounds}) for bounds in child_ranges]
