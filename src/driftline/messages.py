"""Rows, labels and answers as the service and the connectors exchange them. The struct names appear in OpenAPI."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from driftline.engine.records import Predictions

MAX_ID_LENGTH = 256

type Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int
type ClassValue = Annotated[str, Meta(max_length=256)] | int | float | bool | None
type Features = dict[str, float | int | str | bool | None]


class Row(Struct, gc=False):
    """A row to predict. `time` is for windows of time, and defaults to the time of arrival."""

    id: Id
    features: Features
    time: float | str | None = None


class Rows(Struct):
    """The body of a prediction request."""

    rows: list[Row]


class Label(Struct, gc=False):
    """The true class of the row `id`."""

    id: Id
    label: ClassValue


class Labels(Struct):
    """The body of a label request."""

    labels: list[Label]


class Answer(Struct, gc=False):
    """The prediction for the row `id`, which is null until a class has been learned."""

    id: Id
    prediction: ClassValue
    confidence: float | None
    version: int
    probabilities: dict[str, float] | UnsetType = UNSET


class Answers(Struct):
    """The body of a prediction response."""

    predictions: list[Answer]


def build_answers(predictions: Predictions, with_probabilities: bool = False) -> list[Answer]:
    """Return an `Answer` for each of `predictions`, with the class probabilities if `with_probabilities`."""
    arrays = predictions.ids, predictions.labels, predictions.confidence, predictions.versions
    columns = [array.tolist() for array in arrays]
    if with_probabilities:
        names = list(map(str, predictions.classes))
        columns.append([dict(zip(names, row, strict=True)) for row in predictions.probabilities.tolist()])
    return list(map(Answer, *columns, strict=False))
