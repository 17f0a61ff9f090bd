"""Serialization of a user's estimator through skops, which constructs only trusted types."""

import inspect
import warnings
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
lazy import skops.io

from driftline.errors import CheckpointError, format_option, logger
from driftline.state import EstimatorPlaceholder, StoredEstimator, is_in_range, require_valid

# Beyond skops's own list: types that hold only data. LightGBM's and XGBoost's boosters keep their native format.
_TRUSTED_TYPES = {
    "collections.OrderedDict",
    "numpy.dtype",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",  # this and the next index without bounds checks; see `_validate_tree_nodes`
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
}


def serialize_stored(stored: StoredEstimator) -> bytes | None:
    """Return the payload of `stored`, or None if it is optional and cannot be serialized."""
    if stored.payload is None:
        try:
            payload = skops.io.dumps(stored.load())
            if stored.is_required:
                deserialize_stored(payload, list_untrusted_types(payload))
            stored.payload = payload
        except Exception as error:  # a user's estimator may hold any object
            if stored.is_required:
                hint = "Use classes and functions from the top of a module, with no lambda or open file as a parameter."
                raise CheckpointError(f"The base model cannot be saved: {str(error).rstrip('.')}. {hint}") from None
            logger.warning("The fitted base model cannot be saved (%s), so loading will fit it again.", error)
    return stored.payload


def list_untrusted_types(payload: bytes) -> list[str]:
    """Return the names of the types in `payload` that load only with `trust`."""
    return [name for name in skops.io.get_untrusted_types(data=payload) if name not in _TRUSTED_TYPES]


def deserialize_stored(payload: bytes | None, trust: Collection[str] | None) -> Any:
    """Return the estimator in `payload`, which may hold the types `trust`. With a `trust` of None, a placeholder."""
    if trust is None:
        return EstimatorPlaceholder()
    if payload is None:
        raise ValueError("it could not be serialized")
    if untrusted := [name for name in list_untrusted_types(payload) if name not in trust]:
        hint = f"If you trust the file, pass {format_option('trust', untrusted)}."
        raise CheckpointError(f"Its base model needs {', '.join(untrusted)}, and loading that may run its code. {hint}")
    try:
        with warnings.catch_warnings(action="ignore"):  # of another library version; its predictions are checked
            estimator = skops.io.loads(payload, trusted=[*_TRUSTED_TYPES, *trust])
    except (ImportError, AttributeError) as error:
        raise CheckpointError(f"Its base model needs code that Python cannot import: {error}.") from None
    for component, feature_count in _iterate_components(estimator, 0, set()):
        _validate_tree_nodes(component, feature_count)
        _add_new_parameters(component)
    return estimator


def _iterate_components(root: Any, feature_count: int, visited_ids: set[int]) -> Iterator[tuple[Any, int]]:
    """Yield every object inside `root`, with the number of features that its owning estimator takes."""
    if id(root) in visited_ids or callable(root):
        return
    visited_ids.add(id(root))
    feature_count = getattr(root, "n_features_in_", feature_count) if hasattr(root, "fit") else feature_count
    yield root, feature_count
    children: Iterable[Any] = root if isinstance(root, list | tuple) else getattr(root, "__dict__", {}).values()
    if isinstance(root, dict):
        children = root.values()
    elif isinstance(root, np.ndarray) and root.dtype == object:
        children = root.flat
    for child in children:
        yield from _iterate_components(child, feature_count, visited_ids)


def _validate_tree_nodes(tree: Any, feature_count: int) -> None:
    type_name = f"{type(tree).__module__}.{type(tree).__name__}"
    if type_name == "sklearn.tree._tree.Tree":
        require_valid(0 < tree.node_count <= tree.capacity, "node count of a base model's tree")
        left, right, features = tree.children_left, tree.children_right, tree.feature
        is_split = tree.children_left != -1
    elif type_name.endswith("_hist_gradient_boosting.predictor.TreePredictor"):
        nodes = tree.nodes
        left, right, features, is_split = nodes["left"], nodes["right"], nodes["feature_idx"], nodes["is_leaf"] == 0
        bitsets = nodes["bitset_idx"][is_split & (nodes["is_categorical"] != 0)]
        require_valid(len(nodes) and is_in_range(bitsets, 0, len(tree.raw_left_cat_bitsets)), "base tree bitsets")
    else:
        return
    next_nodes = np.flatnonzero(is_split) + 1
    for children in (left, right):
        require_valid(is_in_range(children[is_split], next_nodes, len(children)), "child index of a base model's tree")
    require_valid(is_in_range(features[is_split], 0, feature_count), "feature index of a base model's tree")


def _add_new_parameters(estimator: object) -> None:
    """Set the default of each parameter that the library has added since `estimator` was saved."""
    if hasattr(estimator, "get_params") and hasattr(estimator, "__dict__"):
        for name, parameter in inspect.signature(type(estimator)).parameters.items():
            if parameter.default is not parameter.empty and not hasattr(estimator, name):
                setattr(estimator, name, parameter.default)
