"""The typed state that a component exports for a checkpoint, and helpers to validate it on load.

A component `C` declares a `State` subclass, and has the methods `export_state()` and `C.from_state(state, ...)`.
The checkpoint codec checks field types, dtypes and dimension counts. `from_state` checks all else, above all every
value that a kernel uses as an index. The field names are the file format: renaming one needs a migration.
"""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Self

import msgspec
lazy import numpy as np
lazy from numpy.typing import ArrayLike

from driftline.errors import CheckpointError

type Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
type Int64 = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]


class State(msgspec.Struct, forbid_unknown_fields=True):
    """Base of all exported state. Arrays may be views of the component's own, valid until it next changes."""


class UserValue[T]:
    """A `State` field that holds a user's `value` of any type: labels, categories, ids or a setting."""

    __slots__ = ("value",)

    def __init__(self, value: T) -> None:
        self.value = value


class StoredEstimator:
    """A `State` field that holds a user's estimator. It is no dataclass, which msgspec would encode by its fields.

    Args:
        load: Returns the estimator. In a decoded state it deserializes `payload`, and may raise.
        is_required: Whether saving fails if the estimator cannot be serialized. Otherwise `load` raises later.
        payload: The serialized estimator, which the codec caches here.
    """

    def __init__(self, load: Callable[[], Any], is_required: bool = False, payload: bytes | None = None) -> None:
        self.load, self.is_required, self.payload = load, is_required, payload

    @classmethod
    def from_estimator(cls, estimator: object, *, is_required: bool = False) -> Self:
        """Return the field for `estimator`, which `is_required` or not."""
        return cls(functools.partial(operator.getitem, (estimator,), 0), is_required)


@dataclass
class EstimatorPlaceholder:
    """Replaces an estimator that `driftline inspect` leaves in the file. `description` is its `repr`."""

    description: str = ""

    def fit(self, *_: object) -> None:
        """Raise `CheckpointError`, as `predict` does."""
        raise CheckpointError("The base model was not loaded from the checkpoint.")

    predict = fit

    def __repr__(self) -> str:
        return self.description


def require_valid(condition: object, field_name: str) -> None:
    """Raise `ValueError` naming `field_name` unless `condition`, a boolean or an array or list of them, is all true."""
    if condition is not True and not np.all(np.asarray(condition)):
        raise ValueError(f"invalid {field_name}")


def is_in_range(values: np.ndarray, low: ArrayLike, high: ArrayLike) -> bool:
    """Return whether all `values` are in [`low`, `high`). NaN is in no range."""
    return bool((np.greater_equal(values, low) & np.less(values, high)).all())
