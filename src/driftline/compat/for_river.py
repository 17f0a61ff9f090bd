"""A Driftline model as a River classifier."""

import copy
from collections.abc import Iterator
from typing import Any, Self

lazy import pandas as pd

from driftline.compat.wrapped_model import clone_model, validate_model
from driftline.data.columns import ColumnLike, Label, Row, Table
from driftline.errors import InputError, require_extra
from driftline.learners.hoeffding import HoeffdingTree
from driftline.models.classifier import Classifier

with require_extra("river"):
    from river import base


class RiverClassifier(base.Classifier):
    """A River classifier that delegates to the Driftline `model`, which learns in place."""

    def __init__(self, model: Classifier[Any]) -> None:
        self.model = validate_model(model)
        # River requires independence of key order, but a model indexes its columns in order of first appearance.
        # The order is preserved only for a base model that was passed fitted, which may depend on it.
        self._must_sort_columns = not model.schema.grows_on_predict

    def learn_one(self, x: Row, y: Label, w: float = 1.0) -> None:
        """Learn the dict `x`, with the label `y` and the weight `w`."""
        if self._must_sort_columns:
            x, self._must_sort_columns = {name: x[name] for name in sorted(x, key=str)}, False
        self.model.learn_one(x, y, w)

    def predict_one(self, x: Row) -> Label:  # type: ignore[override]
        """Return the most probable class of the dict `x`, or None until a class has been learned."""
        try:
            return self.model.predict_one(x)
        except InputError:
            return self.model.predict_one(self._select_known_columns(x))

    def predict_proba_one(self, x: Row) -> dict[Label, float]:  # type: ignore[override]
        """Return the probability of each class for the dict `x`."""
        try:
            return self.model.predict_proba_one(x)
        except InputError:
            return self.model.predict_proba_one(self._select_known_columns(x))

    def _select_known_columns(self, x: Row) -> Row:
        """Return `x` without unknown columns. A model rejects a row with only those, which is valid in River."""
        return {name: value for name, value in x.items() if str(name) in self.model.schema.column_kinds}

    def learn_many(self, X: pd.DataFrame, y: ColumnLike, w: ColumnLike | None = None) -> None:
        """Learn the rows of the frame `X` in order, with the labels `y` and optional weights `w`."""
        if self._must_sort_columns:
            X, self._must_sort_columns = X[sorted(X.columns, key=str)], False
        self.model.learn(X, y, w)

    def predict_many(self, X: Table) -> pd.Series:
        """Return the most probable class of each row of `X`, with the index of `X`."""
        return pd.Series(self.model.predict(X), getattr(X, "index", None)).infer_objects()

    def predict_proba_many(self, X: Table) -> pd.DataFrame:
        """Return the probabilities for each row of `X`, with the index of `X` and a column for each class."""
        return pd.DataFrame(self.model.predict_proba(X), getattr(X, "index", None), self.model.classes)

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """Return an untrained copy, or a trained one if `include_attributes` and there are no `new_params`.

        `new_params` may contain `model`, and any of the model's settings.
        """
        if include_attributes and not new_params:
            return copy.deepcopy(self)
        changes = dict(new_params or {})
        return type(self)(clone_model(changes.pop("model", self.model), **changes))

    @property
    def _multiclass(self) -> bool:
        return True

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": HoeffdingTree()}
