"""The public methods of every model, written once on top of `run_schedule`."""

from collections.abc import Iterable
from typing import Annotated, ClassVar, Self

import numpy as np
from msgspec import Meta

from driftline.arrays import CodeArray, FloatArray, IntArray, ObjectArray
from driftline.config import Config, Configurable, Seed, StoredSettings, describe_setting, get_declarations
from driftline.data import row_batch
from driftline.data.columns import ColumnLike, Label, Row, Table
from driftline.data.dict_reader import DictEncoder
from driftline.data.encoder import Encoder
from driftline.data.row_batch import LEARN, MAX_WEIGHT, MISSING, NO_PROBABILITIES, PREDICT, EncodedRows, RowBatch
from driftline.data.row_metadata import RowMetadata
from driftline.data.schema import Schema, SchemaState
from driftline.models.protocol import Model
from driftline.models.reduced_schema import ReducedSchema, ReductionState
from driftline.state import State, require_valid

VOCABULARY_FRACTION = 0.25  # of `max_bytes`, for the categories
_PREDICT_ONE, _LEARN_ONE = np.array([PREDICT]), np.array([LEARN])


class ModelConfig(Config, frozen=True, kw_only=True):
    """The settings of every model."""

    nominal: Annotated[object, describe_setting("The names or indices of columns whose numbers are categories.")] = ()
    max_bytes: Annotated[int, Meta(ge=20_000, le=2**33), describe_setting("The memory cap.")] = 256_000_000
    seed: Annotated[Seed, describe_setting("The seed of every random choice.")] = 0
    reduce: Annotated[str | None, describe_setting("Use K columns: projection:K, pca:K or subset:K.")] = None

    @property
    def nominal_columns(self) -> list[str]:
        """`nominal` as a list of names."""
        is_collection = isinstance(self.nominal, Iterable) and not isinstance(self.nominal, str)
        return list(map(str, self.nominal)) if is_collection else [str(self.nominal)]  # type: ignore[call-overload]


class ClassifierState(State):
    """The stored settings and schema of a `Classifier`."""

    settings: StoredSettings
    schema: SchemaState
    reduction: ReductionState | None


class Classifier[C: ModelConfig](Configurable[C], Model):
    """A classifier for streams, with the methods that users call.

    `X` is a NumPy array, a pandas, Polars or Arrow frame, or a list of dicts. A subclass supplies `run_schedule`,
    `state_bytes`, `export_state` and `from_state`.
    """

    model_name: ClassVar[str]

    def _initialize_state(self) -> None:
        config = self.config
        limits = config.nominal_columns, int(config.max_bytes * VOCABULARY_FRACTION)
        reduce = config.reduce
        self.set_schema(Schema(*limits) if reduce is None else ReducedSchema(*limits, reduce, config.seed))
        self._single_prediction = np.empty(1, np.int32)

    def set_schema(self, schema: Schema) -> None:
        """Use `schema`, which may be shared with another model, before any row is learned."""
        self.schema, self.encoder = schema, Encoder(schema)
        self._dict_encoder: DictEncoder | None = None

    def run_schedule(self, batch: RowBatch, steps: IntArray, predictions: CodeArray, probabilities: FloatArray) -> None:
        """Predict and learn rows of `batch` in the order of `steps`.

        A prediction is written to its row of `predictions`, and of `probabilities` unless that has no rows.
        `probabilities` is passed zeroed, with a column for each class.
        """
        raise NotImplementedError

    def process_rows(
        self, batch: RowBatch, steps: IntArray, predictions: CodeArray, probabilities: FloatArray, metadata: RowMetadata
    ) -> CodeArray | None:
        """Call `run_schedule` with `batch`, `steps`, `predictions` and `probabilities`. `metadata` is not used."""
        if len(steps):
            self.run_schedule(batch, steps, predictions, probabilities)
        return None

    @property
    def state_bytes(self) -> int:
        """The size of the learned state, without the schema."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        """The name under which `--model` selects it."""
        return self.model_name

    @property
    def classes(self) -> list[Label]:
        """The classes learned so far, in the order of `predict_proba`'s columns."""
        return list(self.schema.classes.values)

    @property
    def nbytes(self) -> int:
        """The size of the learned state."""
        return self.state_bytes + self.schema.nbytes

    def learn(self, X: Table, y: ColumnLike, weights: ColumnLike | None = None) -> None:
        """Learn the rows `X` in order, with the labels `y` and optional `weights`. None, NaN or "" is no label."""
        self._run_blocks(self.encoder.encode_rows(X, y, weights, grow=True), LEARN)

    def predict(self, X: Table) -> ObjectArray:
        """Return the most probable class of each row of `X`, or None until a class has been learned."""
        return self.schema.classes.decode_codes(self._run_blocks(self.encoder.encode_rows(X, grow=False), PREDICT))

    def predict_proba(self, X: Table) -> FloatArray:
        """Return for each row of `X` the probability of each of `classes`."""
        return self.predict_codes(X)[1]

    def predict_codes(self, X: Table) -> tuple[CodeArray, FloatArray]:
        """Return for each row of `X` the predicted index into `classes`, or -1, and the class probabilities."""
        rows = self.encoder.encode_rows(X, grow=False)
        probabilities = np.zeros((rows.row_count, len(self.schema.classes)))
        return self._run_blocks(rows, PREDICT, probabilities), probabilities

    def test_then_train(self, X: Table, y: ColumnLike, weights: ColumnLike | None = None) -> ObjectArray:
        """Learn `X`, `y` and `weights` as `learn` does, and return each row's prediction from just before."""
        rows = self.encoder.encode_rows(X, y, weights, grow=True)
        return self.schema.classes.decode_codes(self._run_blocks(rows, PREDICT | LEARN))

    def learn_one(self, x: Row, y: Label, weight: float = 1.0) -> None:
        """Learn the dict `x`, with the label `y` and the given `weight`."""
        schema, encoder = self.schema, self._get_dict_encoder()
        if not (0 < weight < MAX_WEIGHT and encoder.encode_row(x, True)):
            self.learn([x], [y], [weight])
            return
        batch = encoder.batch
        batch.labels[0], batch.weights[0] = schema.classes.encode_value(y), weight
        schema.row_count += 1
        self.run_schedule(batch, _LEARN_ONE, self._single_prediction, NO_PROBABILITIES)

    def predict_one(self, x: Row) -> Label:
        """Return the most probable class of the dict `x`, or None until a class has been learned."""
        self.run_schedule(self._encode_row(x), _PREDICT_ONE, self._single_prediction, NO_PROBABILITIES)
        code = self._single_prediction.item()
        return None if code == MISSING else self.schema.classes.values[code]

    def predict_proba_one(self, x: Row) -> dict[Label, float]:
        """Return the probability of each class for the dict `x`."""
        probabilities = np.zeros((1, len(self.schema.classes)))
        self.run_schedule(self._encode_row(x), _PREDICT_ONE, self._single_prediction, probabilities)
        return dict(zip(self.schema.classes.values, probabilities[0].tolist(), strict=True))

    def _encode_row(self, row: Row) -> RowBatch:
        encoder = self._get_dict_encoder()
        if encoder.encode_row(row, self.schema.grows_on_predict):
            return encoder.batch
        return self.encoder.encode_rows([row], grow=False).to_batch()

    def _get_dict_encoder(self) -> DictEncoder:
        if self._dict_encoder is None or self._dict_encoder.column_count != len(self.schema.column_kinds):
            self._dict_encoder = DictEncoder(self.schema)
        return self._dict_encoder

    def _run_blocks(self, rows: EncodedRows, action: int, probabilities: FloatArray = NO_PROBABILITIES) -> CodeArray:
        predictions = np.empty(rows.row_count, np.int32)
        for block, batch in rows.iterate_blocks():
            steps = row_batch.build_sequential_schedule(batch.row_count, action)
            self.run_schedule(batch, steps, predictions[block], probabilities[block])
        return predictions

    def __repr__(self) -> str:
        declarations = get_declarations(self.config_type)
        changed = [f"{name}={value!r}" for name, value in self.settings.items() if value != declarations[name].default]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_dict_encoder": None}

    def _export_classifier(self) -> ClassifierState:
        reduction = self.schema.export_reduction() if isinstance(self.schema, ReducedSchema) else None
        return ClassifierState(self.export_settings(), self.schema.export_state(), reduction)

    @classmethod
    def _from_classifier_state(cls, state: ClassifierState) -> Self:
        """Return a model with the settings and schema in `state`, and no learned state."""
        model = cls.from_settings(state.settings)
        require_valid((model.config.reduce is None) == (state.reduction is None), "reduction")
        model.schema.load_state(state.schema)
        if isinstance(model.schema, ReducedSchema) and state.reduction:
            model.schema.load_reduction(state.reduction)
        return model
