"""The settings of an engine. The command line builds its options from these, so this must not import NumPy."""

from typing import Annotated

from msgspec import Meta

from driftline.config import Config, Fraction, Seed, describe_setting
from driftline.data.spans import Span

type _Size = Annotated[int, Meta(ge=0, le=2**48)]


class EngineConfig(Config, frozen=True):
    """The settings of a monitor, which a replay has too."""

    budget: Annotated[
        Fraction | None, describe_setting("The cap on requests, as a fraction of rows.", is_mutable=True, metavar="P")
    ] = None
    window: Annotated[
        object, describe_setting("Rows or time, such as 1h, between checks: a policy's own, or 1000.", metavar="SPAN")
    ] = None
    seed: Annotated[Seed, describe_setting("The same seed gives the same result.", metavar="N")] = 0
    pending_bytes: Annotated[_Size, describe_setting("Memory for rows that await labels.", metavar="N")] = 512_000_000
    assume_label: Annotated[object, describe_setting("The label of mature rows that have none.", metavar="CLASS")] = (
        None
    )
    after: Annotated[object, describe_setting("Rows or time, such as 60d, until a row is mature.", metavar="SPAN")] = (
        None
    )
    shed: Annotated[
        Fraction, describe_setting("The fraction of rows to predict but not learn.", is_mutable=True, metavar="P")
    ] = 0.0

    @property
    def maturity_delay(self) -> Span | None:
        """`after` as a span."""
        return None if self.after is None else Span.parse("after", self.after, require_positive=True)


class ReplayConfig(EngineConfig, frozen=True, kw_only=True):
    """The settings of a replay, which also simulates when labels arrive."""

    warmup: Annotated[
        _Size, describe_setting("Rows that are first learned with all labels, unscored.", metavar="N")
    ] = 0
    labelled: Annotated[Fraction, describe_setting("The fraction of later labels that are shown.", metavar="P")] = 1.0
    delay: Annotated[
        object, describe_setting("Rows or time until a label arrives, or 'window' for its end.", metavar="SPAN")
    ] = 0

    def __post_init__(self) -> None:
        _ = self.label_delay  # raises if it is invalid

    @property
    def label_delay(self) -> Span | None:
        """`delay` as a span; None for the window's end."""
        return None if self.delay == "window" else Span.parse("delay", self.delay)
