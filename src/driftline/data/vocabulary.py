"""Integer codes for categories and classes, assigned in order of first appearance."""

import re
from typing import Any, Self

import numpy as np

from driftline.arrays import CodeArray, ObjectArray
from driftline.data.columns import ColumnLike, Label, factorize_column, is_missing, to_column
from driftline.data.row_batch import MISSING
from driftline.errors import InputError, format_option
from driftline.kernels import kernel
from driftline.state import Count, State, UserValue, require_valid

MAX_CLASSES = 1000
_MAX_FRACTIONAL_CLASSES = 50
_UNKNOWN = -2
_UNBOUNDED = 2**62
_INTEGER_PATTERN = re.compile(r"(-?\d+)\.0*")
_FRACTION_PATTERN = re.compile(r"-?\d*[.,]\d+(e[-+]?\d+)?")

# A column may have this many categories, and one more for every few rows, which bounds the cost of an id column.
_INITIAL_CATEGORY_LIMIT = 1024
_ROWS_PER_CATEGORY = 16
_BYTES_PER_VALUE = 120


@kernel
def _translate_indices(indices: CodeArray, table: CodeArray, codes: CodeArray, start: int, first_admitted: int) -> int:
    """Look `indices` up in `table` from `start`. Return the first row whose unknown value may be added."""
    for row in range(start, len(codes)):
        code = table[indices[row]]
        if code == _UNKNOWN:
            if row >= first_admitted:
                return row
            code = MISSING
        codes[row] = code
    return len(codes)


class VocabularyState(State):
    """The stored form of a `Vocabulary`."""

    values: UserValue[list[Label]]
    max_bytes: Count = _UNBOUNDED


class Vocabulary:
    """The categories of one column, within `max_bytes`. A value with no code is encoded as missing."""

    def __init__(self, max_bytes: int = _UNBOUNDED) -> None:
        self.max_bytes = max_bytes
        self.values: list[Label] = []
        self.codes: dict[str, int] = {}
        self.nbytes = 0

    def __len__(self) -> int:
        return len(self.values)

    def _compute_key(self, value: object) -> str:
        """Return the text that identifies `value`: 80, 80.0 and " 80" have one key."""
        text = str(value.item() if isinstance(value, np.generic) else value).strip()
        match = _INTEGER_PATTERN.fullmatch(text) if text.endswith(("0", ".")) else None
        return match[1] if match else text

    def _get_first_admitted_row(self) -> int:
        """Return the first row number at which another value may be added."""
        if self.nbytes >= self.max_bytes:
            return _UNBOUNDED
        return max(0, len(self) - _INITIAL_CATEGORY_LIMIT + 1) * _ROWS_PER_CATEGORY

    def _find_code(self, value: object) -> int:
        if type(value) in (str, int) and (code := self.codes.get(str(value))) is not None:
            return code
        return MISSING if is_missing(value) else self.codes.get(self._compute_key(value), _UNKNOWN)

    def _add_value(self, value: Any) -> int:
        key = self._compute_key(value)
        self.codes[key] = len(self.values)
        self.values.append(value.item() if isinstance(value, np.generic) else value)
        self.nbytes += _BYTES_PER_VALUE + len(key)
        return len(self.values) - 1

    def truncate(self, length: int) -> None:
        """Remove all but the first `length` values, to undo a failed call."""
        while len(self) > length:
            key = self._compute_key(self.values.pop())
            del self.codes[key]
            self.nbytes -= _BYTES_PER_VALUE + len(key)

    def encode_value(self, value: object, row_number: int | None = 0) -> int:
        """Return the code of `value`. It is added if the limits at `row_number` allow; never if that is None."""
        code = self._find_code(value)
        if code != _UNKNOWN:
            return code
        is_admitted = row_number is not None and row_number >= self._get_first_admitted_row()
        return self._add_value(value) if is_admitted else MISSING

    def encode_column(self, column: ColumnLike, first_row: int | None = 0) -> CodeArray:
        """Return what `encode_value` would for each value of `column`, numbering the rows from `first_row`."""
        indices, values = factorize_column(to_column(column))
        if indices.dtype != np.int32 or not indices.flags.carray:
            indices = indices.astype(np.int32)
        table = np.array([*map(self._find_code, values), MISSING], np.int32)
        codes, row = np.empty(len(indices), np.int32), 0
        while True:
            first_admitted = _UNBOUNDED if first_row is None else self._get_first_admitted_row() - first_row
            row = _translate_indices(indices, table, codes, row, first_admitted)
            if row == len(codes):
                return codes
            table[indices[row]] = self.encode_value(values[indices[row]], _UNBOUNDED)

    def export_state(self) -> VocabularyState:
        """Return the values for a checkpoint."""
        return VocabularyState(UserValue(self.values), self.max_bytes)

    @classmethod
    def from_state(cls, state: VocabularyState) -> Self:
        """Return the vocabulary in `state`."""
        vocabulary, values = cls(state.max_bytes), state.values.value
        require_valid(isinstance(values, list) and None not in set(values), "vocabulary values")
        for value in values:
            vocabulary._add_value(value)
        require_valid(len(vocabulary.codes) == len(vocabulary), "vocabulary values")
        return vocabulary


class ClassVocabulary(Vocabulary):
    """The classes seen so far. Labels that differ only in letter case are one class, with the first spelling."""

    def _compute_key(self, value: object) -> str:
        return super()._compute_key(value).casefold()

    def _get_first_admitted_row(self) -> int:
        return 0

    def _add_value(self, value: Any) -> int:
        if len(self) >= MAX_CLASSES:
            problem = f"has more than {MAX_CLASSES:,} classes, which is the limit"
        elif _FRACTION_PATTERN.fullmatch(self._compute_key(value)) and self._has_many_fractions():
            problem = f"looks continuous ({value} is one of over {_MAX_FRACTIONAL_CLASSES} fractional labels)"
        else:
            return super()._add_value(value)
        hint = f"Check that {format_option('target')} is the right column, or bin its values into classes."
        raise InputError(f"The target {problem}. {hint}")

    def _has_many_fractions(self) -> bool:
        return sum(bool(_FRACTION_PATTERN.fullmatch(key)) for key in self.codes) >= _MAX_FRACTIONAL_CLASSES

    def encode_column(self, column: ColumnLike, first_row: int | None = 0) -> CodeArray:
        """Return the code of each label in `column`, adding none if `first_row` is None or if one is invalid."""
        class_count = len(self)
        try:
            return super().encode_column(column, first_row)
        except InputError:
            self.truncate(class_count)
            raise

    def decode_codes(self, codes: CodeArray) -> ObjectArray:
        """Return the label of each of `codes` as the user gave it, with None for `MISSING`."""
        return np.array([*self.values, None], object).take(codes)
