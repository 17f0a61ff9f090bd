"""Events that a model or an engine reports to its user."""

from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Self

from driftline.state import Count, Int64, State, UserValue

REBUILD, FIRST_FIT, NEW_CLASS, NOTICE = "rebuild", "first fit", "new class", "notice"
NEW_REGION, STALE_REGION, REBUILD_REFUSED = "new region", "stale region", "rebuild refused"
ONE_CLASS_REFUSAL = "The current model stays, as every training label has the class"
MAX_EVENTS = 5000


@dataclass(frozen=True)
class Event:
    """One event.

    Attributes:
        kind: One of the kinds that this module names.
        row: The number of rows that had arrived.
        message: The description for the user.
        region: The id of the region that it concerns, if any.
        label: The class that it concerns, if any.
    """

    kind: str
    row: int
    message: str
    region: int | None = None
    label: Hashable = None

    def __str__(self) -> str:
        return f"row {self.row:,}: {self.message}"

    @property
    def is_rebuild(self) -> bool:
        """Whether a base model was fitted again, and then installed or refused. A one-class refusal has no fit."""
        return self.kind in (REBUILD, REBUILD_REFUSED) and not self.message.startswith(ONE_CLASS_REFUSAL)


class EventState(State):
    """The stored form of an `Event`."""

    kind: str
    row: Count
    message: str
    region: Int64 | None
    label: UserValue[Hashable]


class EventLog(deque[Event]):
    """The newest `maxlen` of `events`, oldest first."""

    def __init__(self, events: Iterable[Event] = (), maxlen: int = MAX_EVENTS) -> None:
        super().__init__(events, maxlen)

    def export_state(self) -> list[EventState]:
        """Return the events for a checkpoint."""
        return [EventState(each.kind, each.row, each.message, each.region, UserValue(each.label)) for each in self]

    @classmethod
    def from_state(cls, state: list[EventState]) -> Self:
        """Return the log in `state`."""
        return cls(Event(each.kind, each.row, each.message, each.region, each.label.value) for each in state)
