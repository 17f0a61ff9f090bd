"""The policies that decide, at the end of each window, whether to rebuild the base model and on which rows."""

from driftline.retraining.policies import baselines
from driftline.retraining.policies.auto import AutoPolicy, AutoPolicyState
from driftline.retraining.policies.base import EmptyPolicyState, RetrainingPolicy
from driftline.retraining.policies.baselines import OnErrorPolicyState, SlidingPolicyState
from driftline.retraining.policies.deferred import ActivePolicy, BootstrapPolicy, DeferredPolicy, DeferredPolicyState

type PolicyState = EmptyPolicyState | SlidingPolicyState | OnErrorPolicyState | DeferredPolicyState | AutoPolicyState

POLICY_TYPES: dict[str, type[RetrainingPolicy]] = {
    "auto": AutoPolicy,
    "on-error": baselines.OnErrorPolicy,
    "static": baselines.StaticPolicy,
    "periodic": baselines.PeriodicPolicy,
    "sliding": baselines.SlidingPolicy,
    "deferred": DeferredPolicy,
    "deferred-bootstrap": BootstrapPolicy,
    "deferred-active": ActivePolicy,
}
