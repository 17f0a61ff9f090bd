"""The columns, categories and classes of a stream, which grow as new ones appear."""

from collections.abc import Iterable
from typing import NamedTuple

from driftline.data.columns import IGNORED, NOMINAL, NUMERIC, Column, ColumnKind, find_first_value, infer_kind
from driftline.data.row_batch import MISSING, EncodedRows, RowBatch, RowBatchState
from driftline.data.vocabulary import ClassVocabulary, Vocabulary, VocabularyState
from driftline.errors import InputError, logger
from driftline.state import Count, State, is_in_range, require_valid

MAX_COLUMNS, _MAX_NAME_LENGTH = 20_000, 2000


class SchemaState(State):
    """The stored form of a `Schema`."""

    column_order: list[str]
    column_kinds: dict[str, ColumnKind]
    categories: dict[str, VocabularyState]
    classes: VocabularyState
    row_count: Count
    grows_on_predict: bool


class Savepoint(NamedTuple):
    """The sizes to which `Schema.roll_back` truncates."""

    kind_count: int
    column_count: int
    category_counts: list[int]


class Schema:
    """Maps names and values to array columns and codes.

    Args:
        nominal: The names or array indices of columns whose numbers are categories.
        max_bytes: The memory limit of all categories together.
    """

    is_reduced = False

    def __init__(self, nominal: Iterable[str | int], max_bytes: int) -> None:
        self.declared_nominal = [str(name) for name in nominal]
        self.max_bytes = max_bytes
        self.column_order: list[str] = []  # also names the columns of a bare array
        self.column_kinds: dict[str, ColumnKind] = {}  # of the columns that have had a value
        self.input_numeric_names: list[str] = []
        self.categories: dict[str, Vocabulary] = {}
        self.classes = ClassVocabulary()
        self.row_count = 0  # of the rows that were allowed to grow the schema
        self.grows_on_predict = False  # a model that came fitted knows columns and categories that this has not seen

    @property
    def numeric_names(self) -> list[str]:
        """The names of the columns of `RowBatch.numbers`."""
        return self.input_numeric_names

    @property
    def nominal_names(self) -> list[str]:
        """The names of the columns of `RowBatch.codes`."""
        return list(self.categories)

    @property
    def feature_names(self) -> list[str]:
        """The columns that have a kind, in input order."""
        return [name for name in self.column_order if name in self.column_kinds]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of numeric and of nominal features in a `RowBatch`."""
        return len(self.input_numeric_names), len(self.categories)

    @property
    def nbytes(self) -> int:
        """The estimated size of the categories."""
        return sum(vocabulary.nbytes for vocabulary in self.categories.values())

    def reduce_rows(self, rows: EncodedRows, *, grow: bool) -> EncodedRows:
        """Map the input numeric columns of `rows` to `numeric_names`. With `grow`, the map may learn from them."""
        return rows

    def add_columns(self, columns: dict[str, Column]) -> None:
        """Add the new names in `columns`, and infer the kind of each from its first value."""
        self.column_order = list(dict.fromkeys([*self.column_order, *columns]))
        if len(self.column_order) > MAX_COLUMNS:
            raise InputError(f"There are more than {MAX_COLUMNS:,} columns, which is the limit.")
        if max(map(len, columns)) > _MAX_NAME_LENGTH:
            raise InputError(f"A column's name has more than {_MAX_NAME_LENGTH:,} characters, which is the limit.")
        new_names = (name for name in columns if name not in self.column_kinds)
        first_values = [(name, *first) for name in new_names if (first := find_first_value(columns[name]))]
        # In order of first value, so that the batch size cannot change a column's index.
        for name, _, value in sorted(first_values, key=lambda entry: entry[1]):
            is_declared = name in self.declared_nominal or getattr(columns[name].dtype, "name", None) == "category"
            kind = self.column_kinds[name] = NOMINAL if is_declared else infer_kind(name, value)
            if kind == NUMERIC:
                self.input_numeric_names.append(name)
            elif kind == IGNORED:
                logger.warning("Column %r holds dates or times, so it is not learned as a feature.", name)
            else:
                self.categories[name] = Vocabulary()
        self._divide_byte_limit()

    def create_savepoint(self) -> Savepoint:
        """Return the current sizes, for `roll_back`."""
        category_counts = [len(vocabulary) for vocabulary in self.categories.values()]
        return Savepoint(len(self.column_kinds), len(self.column_order), category_counts)

    def roll_back(self, savepoint: Savepoint) -> None:
        """Remove the columns and categories that were added since `savepoint`."""
        kinds = self.column_kinds = dict(list(self.column_kinds.items())[: savepoint.kind_count])
        self.column_order = self.column_order[: savepoint.column_count]
        self.input_numeric_names = [name for name in self.input_numeric_names if name in kinds]
        self.categories = {name: vocabulary for name, vocabulary in self.categories.items() if name in kinds}
        for vocabulary, length in zip(self.categories.values(), savepoint.category_counts, strict=True):
            vocabulary.truncate(length)
        self._divide_byte_limit()

    def _divide_byte_limit(self) -> None:
        for vocabulary in self.categories.values():
            vocabulary.max_bytes = self.max_bytes // len(self.categories)

    def validate_batch(self, batch: RowBatch, class_count: int | None = None, *, require_labels: bool = False) -> None:
        """Raise `ValueError` if a loaded `batch` has a column or code that the schema lacks. It may lack columns.

        Labels must be below `class_count`, by default the schema's, and present if `require_labels`.
        """
        sizes = [len(vocabulary) for vocabulary in self.categories.values()][: batch.codes.shape[1]]
        require_valid(batch.numbers.shape[1] <= self.shape[0] and batch.codes.shape[1] == len(sizes), "column count")
        require_valid(is_in_range(batch.codes, MISSING, sizes), "category codes")
        lowest_label = 0 if require_labels else MISSING
        require_valid(is_in_range(batch.labels, lowest_label, class_count or len(self.classes)), "label codes")

    def load_labelled_batch(self, state: RowBatchState) -> RowBatch:
        """Return the rows in `state`, which must all be labelled and valid for this schema."""
        batch = RowBatch.from_state(state)
        self.validate_batch(batch, require_labels=True)
        return batch

    def export_state(self) -> SchemaState:
        """Return the schema for a checkpoint."""
        categories = {name: vocabulary.export_state() for name, vocabulary in self.categories.items()}
        columns = self.column_order, self.column_kinds, categories
        return SchemaState(*columns, self.classes.export_state(), self.row_count, self.grows_on_predict)

    def load_state(self, state: SchemaState) -> None:
        """Validate `state`, and replace the columns and classes by it, in place: components share the schema."""
        kinds = self.column_kinds = dict(state.column_kinds)
        require_valid(kinds.keys() <= set(state.column_order), "column_order")
        require_valid([name for name in kinds if kinds[name] == NOMINAL] == list(state.categories), "categories")
        self.column_order = list(state.column_order)
        self.input_numeric_names = [name for name in kinds if kinds[name] == NUMERIC]
        self.categories = {name: Vocabulary.from_state(each) for name, each in state.categories.items()}
        self.classes = ClassVocabulary.from_state(state.classes)
        self.row_count, self.grows_on_predict = state.row_count, state.grows_on_predict
