"""The settings and base classes of the tree models, which own the memory pools and run a kernel over them."""

import math
from collections import Counter
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from msgspec import Meta

from driftline.arrays import CodeArray, FloatArray, IntArray
from driftline.config import describe_setting
from driftline.data.columns import Label, Row
from driftline.data.row_batch import RowBatch
from driftline.detectors.base import Significance
from driftline.kernels.decorators import Kernel
from driftline.kernels.simd import LANES
from driftline.learners.tree import layout, memory, training
from driftline.learners.tree.explain import TreeReader
from driftline.learners.tree.gaussians import GROUP_WORDS
from driftline.learners.tree.serialization import export_tree, load_tree
from driftline.learners.tree.single_row import NOT_ENCODED, PAUSED, SingleRowBuffers
from driftline.learners.tree.tree_state import PoolModelState, TreePoolsState, validate_tree
from driftline.models.classifier import VOCABULARY_FRACTION, Classifier, ModelConfig
from driftline.state import require_valid

type LeafPredictor = Literal["majority", "bayes", "adaptive"]
# An alias declares a setting whose default depends on the learner.
type RowCount = Annotated[int, Meta(ge=1, le=2**62)]
type Grace = Annotated[float, Meta(ge=1), describe_setting("The weight that a leaf learns between split attempts.")]
type Delta = Annotated[Significance, describe_setting("The accepted probability of splitting on the wrong feature.")]
type CheckInterval = Annotated[RowCount, describe_setting("The labelled rows between re-evaluations of a split.")]
type WarningDelta = Annotated[Significance, describe_setting("ADWIN's delta for starting to train a replacement.")]


class TreeConfig(ModelConfig, frozen=True, kw_only=True):
    """The settings of every decision tree."""

    grace: Grace = 200
    delta: Delta = 1e-7
    tie: Annotated[float, Meta(ge=0), describe_setting("The Hoeffding bound below which a tie is broken.")] = 0.05
    criterion: Annotated[Literal["info-gain", "gini"], describe_setting("The split criterion.")] = "info-gain"
    leaves: Annotated[LeafPredictor, describe_setting("Majority class, naive Bayes or the better one.")] = "adaptive"
    pre_prune: Annotated[bool, describe_setting("Require a split to be better than no split.")] = True
    max_depth: Annotated[int, Meta(ge=0, le=layout.MAX_DEPTH), describe_setting("The depth limit.")] = layout.MAX_DEPTH


class PoolModel[C: ModelConfig](Classifier[C]):
    """A model whose learned state is `pools`, which has one row of 8-byte words for each tree."""

    # See `training.build_kernels`. Without a `_row_kernel`, one dict takes the general path.
    _kernel: ClassVar[Kernel] = training.run_hoeffding_steps
    _row_kernel: ClassVar[Kernel] = training.run_hoeffding_row

    def _initialize_state(self) -> None:
        super()._initialize_state()
        header_words = layout.ENTRY_WORDS[layout.HEADER_BLOCK]
        root = layout.HEADER_OFFSET + header_words + 1
        pools = np.zeros((self.settings.get("trees", 1), root + layout.NODE_WORDS))
        for pool in pools:
            tags = pool.view(layout.TAG)
            tags[0], tags[root - 1] = (layout.HEADER_BLOCK, header_words), (layout.NODE_BLOCK, layout.NODE_WORDS)
            header = memory.view_header(pool)
            header["root"], header["used_words"] = root, len(pool)
            header["reactivation_row"], header["unit_weight"] = -1, 1
        self._set_pools(pools, -1)
        self._scratch = np.zeros((layout.SCRATCH_ROW_COUNT, 0))

    def _get_kernel_settings(self) -> dict[str, float]:
        """Return values for the settings in `layout.HEADER`."""
        raise NotImplementedError

    def _get_pool_byte_limit(self) -> float:
        return self.config.max_bytes * (1 - VOCABULARY_FRACTION)

    def _set_pools(self, pools: FloatArray, planned_column_count: int) -> None:
        self.pools = pools
        self._schema_size = (planned_column_count, -1)  # the column and class counts for which buffers are sized
        self._row_buffers: SingleRowBuffers | None = None
        settings = {"feature_share": 1.0, **self._get_kernel_settings()}
        for index, pool in enumerate(pools):
            header = memory.view_header(pool)
            for name, value in {**settings, "seed": self.config.seed * 10_007 + index}.items():
                header[name] = value

    @property
    def state_bytes(self) -> int:
        """The size of the reachable blocks of all pools."""
        return sum(memory.compact_pool(pool).nbytes for pool in self.pools)

    def run_schedule(self, batch: RowBatch, steps: IntArray, predictions: CodeArray, probabilities: FloatArray) -> None:
        """Run `steps` over `batch`, writing `predictions` and `probabilities`."""
        schema = self.schema
        if self._schema_size != (len(schema.column_kinds), len(schema.classes.values)):
            self._resize_scratch()
        try:
            while not self._run_kernel(batch, steps, predictions, probabilities):
                self._collect_garbage()
        except BaseException:
            for pool in self.pools:
                memory.view_header(pool)["next_step"] = 0
            raise

    def predict_one(self, x: Row) -> Label:
        """Return the most probable class of the dict `x`, or None until a class has been learned."""
        buffers = self._row_buffers
        if buffers is not None and (code := buffers.call(buffers.address, id(x), -1, 0.0)) != NOT_ENCODED:
            return buffers.labels[code]
        prediction = super().predict_one(x)
        self._create_row_buffers()
        return prediction

    def learn_one(self, x: Row, y: Label, weight: float = 1.0) -> None:
        """Learn the dict `x`, with the label `y` and the given `weight`."""
        buffers = self._row_buffers
        if buffers is not None and y in buffers.codes and 0.0 < weight < 1e15:  # MAX_WEIGHT, without the lookup
            status = buffers.call(buffers.address, id(x), buffers.codes[y], weight)
            if status != NOT_ENCODED:
                self.schema.row_count += 1
                if status == PAUSED:
                    self._collect_garbage()
                return
        super().learn_one(x, y, weight)
        self._create_row_buffers()

    def _create_row_buffers(self) -> None:
        row_kernel, schema = type(self)._row_kernel, self.schema
        is_required = self._row_buffers is None and row_kernel
        if is_required and self._schema_size == (len(schema.column_kinds), len(schema.classes)):
            self._row_buffers = SingleRowBuffers(row_kernel, schema, self.pools, self._scratch)

    def _run_kernel(self, batch: RowBatch, steps: IntArray, predictions: CodeArray, probabilities: FloatArray) -> bool:
        return type(self)._kernel(self.pools, *batch, steps, predictions, probabilities, self._scratch)

    def _resize_scratch(self) -> None:
        schema = self.schema
        width = max(2 * (max(schema.shape) + LANES), len(schema.classes) + LANES, 2 * layout.MAX_DEPTH)
        self._scratch, self._row_buffers = np.ones((layout.SCRATCH_ROW_COUNT, width)), None
        if self._schema_size[0] != len(schema.column_kinds):
            self._collect_garbage(force=True)  # wider rows need more headroom
        self._schema_size = (len(schema.column_kinds), len(schema.classes))

    def _collect_garbage(self, force: bool = False) -> None:
        numeric_count, nominal_count = self.schema.shape
        max_words = int(self._get_pool_byte_limit() / 8 / len(self.pools))
        headroom = 16_384 + 16 * (math.ceil(numeric_count / LANES) * GROUP_WORDS + 32 * nominal_count)
        for index in range(len(self.pools)):
            header = memory.view_header(self.pools[index])
            is_due = header["used_words"] > header["gc_threshold"] or header["row_count"] == header["reactivation_row"]
            if force or is_due:
                compacted = memory.collect_garbage(self.pools[index], max_words, headroom)
                word_limit = memory.view_header(compacted)["word_limit"]
                if word_limit > self.pools.shape[1]:
                    self._grow_pools(min(max_words, word_limit + word_limit // 2))
                self.pools[index, : len(compacted)] = compacted

    def _grow_pools(self, word_count: int) -> None:
        pools = np.zeros((len(self.pools), word_count))  # pages that are never written use no memory
        for source, target in zip(self.pools, pools, strict=True):
            used_words = memory.view_header(source)["used_words"]
            target[:used_words] = source[:used_words]
        self.pools, self._row_buffers = pools, None

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_row_buffers": None}

    def export_parameters(self) -> TreePoolsState:
        """Return the trees, without settings or schema."""
        return TreePoolsState([export_tree(pool) for pool in self.pools], self._schema_size[0])

    def load_parameters(self, state: TreePoolsState) -> None:
        """Validate `state` against the schema, and replace the trees with it."""
        trees = state.trees
        require_valid(len(trees) == len(self.pools), "number of trees")
        for tree in trees:
            validate_tree(tree, self.schema, self.config.max_bytes // 8 // len(trees))
        word_count = max(max(tree.header.used_words[0], tree.header.word_limit[0]) for tree in trees)
        pools = np.zeros((len(trees), word_count))
        for pool, tree in zip(pools, trees, strict=True):
            load_tree(pool, tree)
        self._set_pools(pools, state.planned_column_count)

    def export_state(self) -> PoolModelState:
        """Return the model for a checkpoint."""
        return PoolModelState(self._export_classifier(), self.export_parameters())

    @classmethod
    def from_state(cls, state: PoolModelState) -> Self:
        """Return the model in `state`."""
        model = cls._from_classifier_state(state.classifier)
        model.load_parameters(state.parameters)
        return model


class TreeModel[C: TreeConfig](PoolModel[C]):
    """A decision tree or a forest, which can explain its predictions."""

    def _get_kernel_settings(self) -> dict[str, float]:
        config, names = self.config, layout.FLOAT_SETTINGS + layout.INTEGER_SETTINGS
        settings = {name: value for name, value in self.settings.items() if name in names}
        settings["leaves"] = layout.LEAF_PREDICTORS.index(config.leaves)
        return settings | {"log_inverse_delta": -math.log(config.delta), "uses_gini": config.criterion == "gini"}

    def _select_best_tree(self) -> TreeReader:
        return TreeReader(min(self.pools, key=lambda pool: memory.view_header(pool)["recent_error"]), self.schema)

    def describe(self, max_depth: int | None = None) -> str:
        """Return the tree as indented text, down to `max_depth`; of a forest, the tree of lowest recent error."""
        return self._select_best_tree().format_tree(max_depth)

    def explain(self, x: Row) -> list[str]:
        """Return the conditions that the dict `x` meets in the tree of `describe`, then its leaf's distribution."""
        return self._select_best_tree().format_path(self._encode_row(x))

    def feature_importances(self) -> dict[str, float]:
        """Return each feature's fraction of the total split gain, in descending order. All are 0 before any split."""
        gains = sum((TreeReader(pool, self.schema).compute_gains() for pool in self.pools), Counter[str]())
        names = sorted(self.schema.numeric_names + self.schema.nominal_names, key=lambda name: -gains[name])
        return {name: float(gains[name] / (gains.total() or 1)) for name in names}
