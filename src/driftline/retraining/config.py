"""The settings of a `DeferredClassifier`."""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta

from driftline.config import ThreadCount, describe_setting
from driftline.data.spans import Span
from driftline.errors import SettingError
from driftline.models.classifier import ModelConfig
from driftline.models.protocol import DEFAULT_WINDOW

type PolicyName = Literal[
    "auto", "on-error", "static", "periodic", "sliding", "deferred", "deferred-bootstrap", "deferred-active"
]
type Clustering = Literal["neural-gas", "k-means", "som"]
type _PrototypeCount = Annotated[int, Meta(ge=1, le=10_000)]
type _PositiveFraction = Annotated[float, Meta(ge=1e-12, le=1)]
type _RowCount = Annotated[int, Meta(ge=1, le=10**9)]
type _ClassCosts = dict[Any, Annotated[float, Meta(gt=0, lt=10**12)]]
type _NonNegative = Annotated[float, Meta(ge=0)]

POLICY_NAMES: tuple[str, ...] = get_args(PolicyName.__value__)


class DeferredConfig(ModelConfig, frozen=True, kw_only=True):
    """The settings of a `DeferredClassifier`."""

    base: Annotated[object, describe_setting('An estimator, class, factory, "tree", "boosted" or "module:name".')] = (
        None
    )
    policy: Annotated[PolicyName, describe_setting("The policy that decides when to rebuild.")] = "auto"
    window: Annotated[object, describe_setting("Rows or time between checks.")] = DEFAULT_WINDOW
    rebuild_cost: Annotated[
        _NonNegative | None, describe_setting("For auto: the cost of a rebuild, in errors. By default 15% of a window.")
    ] = None
    companion: Annotated[bool, describe_setting("For auto: whether the forest is blended with the base model.")] = True
    class_cost: Annotated[_ClassCosts | None, describe_setting("The cost of missing each class; by default 1.")] = None
    threads: Annotated[ThreadCount | None, describe_setting("For auto; by default all cores.", is_mutable=True)] = None
    clustering: Annotated[Clustering, describe_setting("The rule by which prototypes move.")] = "neural-gas"
    prototypes: Annotated[_PrototypeCount, describe_setting("The initial number of prototypes.")] = 30
    max_prototypes: Annotated[_PrototypeCount, describe_setting("The maximum number of prototypes.")] = 50
    neighbours: Annotated[_PrototypeCount, describe_setting("The number of prototypes that each row moves.")] = 5
    learning_rate: Annotated[_PositiveFraction, describe_setting("The step size of the nearest prototype.")] = 0.02
    queue_rows: Annotated[_RowCount | None, describe_setting("The row limit of all queues, if under max_bytes's.")] = (
        None
    )
    training_share: Annotated[_PositiveFraction, describe_setting("A sampled training set's fraction of a window.")] = (
        0.4
    )
    significance: Annotated[_PositiveFraction, describe_setting("The chi-square test's overall level.")] = 0.01
    chi_square_threshold: Annotated[_NonNegative | None, describe_setting("If set, the threshold for equation 6.")] = (
        None
    )

    def __post_init__(self) -> None:
        Span.parse("window", self.window, require_positive=True)
        if self.prototypes > self.max_prototypes:
            raise SettingError(f"prototypes ({self.prototypes}) exceeds max_prototypes ({self.max_prototypes}).")
