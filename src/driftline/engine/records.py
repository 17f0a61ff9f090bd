"""The values that a monitor returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, overload

import numpy as np

from driftline.arrays import CodeArray, FloatArray, IntArray, ObjectArray, RowIndex
from driftline.data.columns import Label
from driftline.evaluation.result import to_optional

OUTCOMES = ("learned", "duplicate", "corrected", "unknown", "empty")
LEARNED, DUPLICATE, CORRECTED, UNKNOWN, EMPTY = range(5)


@dataclass(frozen=True)
class Prediction:
    """The prediction of one row.

    Attributes:
        id: The row's id.
        prediction: The predicted class; None until a class has been learned.
        confidence: The probability of that class.
        probabilities: The probability of each class.
        version: The number of base models that had been installed.
    """

    id: str | int
    prediction: Label
    confidence: float | None
    probabilities: dict[Label, float]
    version: int


@dataclass(frozen=True, eq=False)
class Predictions(Sequence[Prediction]):
    """The predictions of a batch, as arrays. Indexing with an integer gives one row's `Prediction`.

    Attributes:
        ids, labels, versions: Each row's id, predicted class and model version.
        confidence: The probability of each predicted class; NaN with no prediction.
        probabilities: A column for each of `classes`.
        classes: The classes that the model has learned.
    """

    ids: ObjectArray
    labels: ObjectArray
    confidence: FloatArray
    probabilities: FloatArray
    classes: list[Label]
    versions: IntArray

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, index: int) -> Prediction: ...
    @overload
    def __getitem__(self, index: RowIndex) -> Self: ...
    def __getitem__(self, index: Any) -> Prediction | Self:
        if not isinstance(index, int | np.integer):
            return replace(self, **{name: array[index] for name, array in vars(self).items() if name != "classes"})
        probabilities = dict(zip(self.classes, self.probabilities[index].tolist(), strict=True))
        confidence, version = to_optional(self.confidence[index]), int(self.versions[index])
        return Prediction(self.ids[index], self.labels[index], confidence, probabilities, version)


@dataclass(frozen=True)
class Request:
    """A row whose label is requested.

    Attributes:
        id: The row's id.
        reason: Why it was selected.
        prediction, confidence: The predicted class, and its probability.
        features: The row, in the user's names and units.
    """

    id: str | int
    reason: str
    prediction: Label
    confidence: float | None
    features: dict[str, object]


@dataclass(frozen=True, eq=False, repr=False)
class Receipt:
    """The outcome of each label, as `codes` into `OUTCOMES`. Each outcome is an attribute that holds its count."""

    codes: CodeArray

    @property
    def outcomes(self) -> list[str]:
        """The name of each label's outcome."""
        return list(map(OUTCOMES.__getitem__, self.codes.tolist()))

    @property
    def counts(self) -> dict[str, int]:
        """The number of labels with each outcome."""
        return dict(zip(OUTCOMES, np.bincount(self.codes, minlength=len(OUTCOMES)).tolist(), strict=True))

    def __getattr__(self, name: str) -> int:
        if name not in OUTCOMES:
            raise AttributeError(f"Receipt has no attribute {name!r}.")
        return self.counts[name]

    def __repr__(self) -> str:
        return f"Receipt({', '.join(f'{name}={count}' for name, count in self.counts.items())})"
