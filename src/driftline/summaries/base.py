"""The base classes of the summaries: construction from settings or state, and the precondition of a merge."""

import types
from collections.abc import Callable
from typing import Annotated, Any, Self, get_args

import numpy as np

from driftline.config import Config, Configurable, Seed, StoredSettings, describe_setting
from driftline.errors import SettingError
from driftline.state import Count, State

type SeedSetting = Annotated[Seed, describe_setting("The seed of every random choice.")]


class SummaryState(State):
    """The stored settings of a summary."""

    settings: StoredSettings


class CountingSummaryState(SummaryState):
    """The stored settings of a summary, and the `count` of items that it has taken."""

    count: Count


class Summary[C: Config, S: SummaryState](Configurable[C]):
    """A summary with the settings `C` and the state `S`, which a subclass gives as type arguments.

    A field of `S` is saved from, and restored to, the attribute of the same name, which may have a leading underscore.
    A subclass converts any other field in `_export_fields` and `_restore_state`.
    """

    export_state: Callable[[], S]

    def __init_subclass__(cls) -> None:
        config_type, state_type = get_args(types.get_original_bases(cls)[0]) or (None, None)
        if isinstance(state_type, type) and issubclass(state_type, SummaryState):
            # Defined for each subclass, as the checkpoint decoder reads the state type from the return annotation.
            def export_state(self: Summary) -> state_type:  # type: ignore[valid-type]
                """Return the settings and contents for a checkpoint."""
                fields = self._export_fields() | {"settings": self.export_settings()}
                return state_type(*(fields[name] for name in state_type.__struct_fields__))

            cls.config_type, cls.export_state = config_type, export_state  # type: ignore[assignment]
        super().__init_subclass__()

    @property
    def nbytes(self) -> int:
        """The size of the contents."""
        return sum(part.nbytes for part in vars(self).values() if isinstance(part, np.ndarray))

    def _export_fields(self) -> dict[str, Any]:
        return {name.removeprefix("_"): value for name, value in vars(self).items()}

    @classmethod
    def from_state(cls, state: S) -> Self:
        """Return the summary in `state`. Raise `ValueError` if it is inconsistent."""
        summary = cls.from_settings(state.settings)
        for name in vars(summary):
            if (field_name := name.removeprefix("_")) in state.__struct_fields__:
                setattr(summary, name, getattr(state, field_name))
        summary._restore_state(state)
        return summary

    def _restore_state(self, state: S) -> None:
        """Validate `state`, and restore the fields that need conversion."""

    def _validate_merge(self, other: Self, *ignored_names: str) -> None:
        """Raise `SettingError` unless `other` has this type and these settings, apart from `ignored_names`."""
        names = [name for name in self.settings if name not in ignored_names]
        if type(other) is not type(self) or any(getattr(self, name) != getattr(other, name) for name in names):
            expected = " and ".join(["type", *names])
            raise SettingError(f"other must have the same {expected} as {self!r}; got {other!r:.100}.")


class CountingSummary[C: Config, S: CountingSummaryState](Summary[C, S]):
    """A summary whose `count` is the number of items that it has taken, excluding missing ones."""

    def __init__(self, *args: object, **settings: object) -> None:
        self.count = 0
        super().__init__(*args, **settings)

    @property
    def nbytes(self) -> int:
        """The size of the contents and the count."""
        return 8 + super().nbytes
