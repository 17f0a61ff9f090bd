"""Format 1 migrations of the incremental learners and the detectors."""

from driftline.checkpoint.codecs import Json
from driftline.checkpoint.migrations.format_1_data import Migration, migrate_classifier, migrate_row_store

# For each table of a tree, the columns that format 2 renames.
_COLUMN_NAMES = {
    "head": {
        "top": "used_words", "collect_at": "gc_threshold", "limit": "word_limit", "crowded": "is_full",
        "thaw_at": "reactivation_row", "rows": "row_count", "forgotten": "evicted_count",
        "made": "created_node_count", "weights": "total_weight", "unit": "unit_weight",
    },
    "nodes": {
        "test": "split_type", "fallback": "default_branch", "frozen": "is_inactive", "rows": "row_count",
        "serial": "node_id", "born": "first_row", "since": "first_statistics_row", "reviewed": "last_check_row",
        "value": "split_value", "checked": "last_attempt_weight", "bayes_lead": "bayes_advantage",
        "seen": "observed_weight", "lead": "advantage", "trials": "trial_count", "best_lead": "best_advantage",
    },
    "classes": {"inherited": "inherited_weight", "peak": "peak_density"},
    "tables": {"classes": "class_capacity", "slots": "slot_count"},
    "detectors": {"buckets": "bucket_count", "open_count": "pending_count", "open_total": "pending_total"},
}  # fmt: skip


def _rename_fields(data: Json, new_names: dict[str, str]) -> Json:
    return {new_names.get(name, name): value for name, value in data.items()}


def _migrate_tree(data: Json) -> Json:
    tables = {name: _rename_fields(data[name], new_names) for name, new_names in _COLUMN_NAMES.items()}
    names = {"head": "header", "totals": "table_weights", "counts": "category_weights", "flags": "dropped_flags"}
    return _rename_fields(data | tables, names)


def migrate_tree_pools(data: Json) -> Json:
    """Return the `TreePoolsState` of the tree model `data`."""
    trees = list(map(_migrate_tree, data["trees"]))
    window = migrate_row_store(data["window"]) if "window" in data else None
    return {"type": "tree-pools", "trees": trees, "planned_column_count": data["columns_planned_for"], "window": window}


def list_tree_labels(data: Json) -> list[int]:
    """Return the sorted class codes that have a positive weight in any node of the tree model `data`."""
    tables = [tree["classes"] for tree in data["trees"]]
    return sorted({label for table in tables for label in table["label"][table["weight"] > 0].tolist()})


def migrate_class_counts(data: Json) -> Json:
    """Return the `ClassCountsState` of the baseline model `data`."""
    return {"type": "class-counts", "class_weights": data["counts"]}


def migrate_detector(data: Json) -> Json:
    """Return the `DetectorState` of the detector `data`."""
    return {"settings": data["settings"], "statistics": data["state"]}


def _migrate_baseline(data: Json) -> Json:
    return {"classifier": migrate_classifier(data), "parameters": migrate_class_counts(data)}


def _migrate_tree_model(data: Json) -> Json:
    return {"classifier": migrate_classifier(data), "parameters": migrate_tree_pools(data)}


MIGRATIONS: dict[str, Migration] = {
    **dict.fromkeys(["majority", "no-change"], _migrate_baseline),
    **dict.fromkeys(["naive-bayes", "hoeffding-tree", "cvfdt", "adaptive-tree", "efdt", "forest"], _migrate_tree_model),
    **dict.fromkeys(["adwin", "ddm", "page-hinkley"], migrate_detector),
}
