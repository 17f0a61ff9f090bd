"""The format 1 migration of a `DeferredClassifier`."""

import numpy as np

from driftline.checkpoint.codecs import Json
from driftline.checkpoint.migrations import format_1_learners
from driftline.checkpoint.migrations.format_1_data import migrate_classifier, migrate_stream_rows, select_fields

_SNAPSHOT_NAMES = {"row": "row_count", "seen": "row_counts", "sampled": "label_counts"}


def _migrate_version(data: Json, number: int) -> Json:
    if data is None:
        return None
    estimator_input = {name.replace("indicated", "indicator_codes"): value for name, value in data["feed"].items()}
    model = {
        **select_fields(data, "classes", "training", costs="class_costs"),
        "estimator": None if data["estimator"] == "base" else {"estimator": data["estimator"]},
        "probe_probabilities": data.get("probe"),
        "input": estimator_input,
    }
    return {"number": number, "model": model}


def _migrate_policy(data: Json) -> Json:
    match data["type"]:
        case "auto":
            return {
                **select_fields(data, "type", "newest_region", errors="region_errors", stale="stalest_region"),
                **select_fields(data, debt="cumulative_regret", patience="backoff_multiplier"),
                "unreported_regions": data["budding"],
                "buffer": migrate_stream_rows(data["kept"]),
                "needs_previous_model": data["retired"] is not None,
            }
        case "on-error":
            detector = format_1_learners.migrate_detector(data["detector"])
            return {"type": "on-error", "detector": detector, "buffer": migrate_stream_rows(data["kept"])}
        case "sliding":
            return select_fields(data, "type", recent="recent_batches")
        case "static" | "periodic":
            return {"type": "empty"}
    return {"type": "deferred", "region_labels": dict(data["labels"]), "previous_counts": dict(data["previous"])}


def _migrate_tracker(data: Json) -> Json:
    regions, history, snapshots = data["regions"], data["history"], data["history"]["snapshots"]
    snapshots = [select_fields(each, "ids", "centres", "modes", "classes", **_SNAPSHOT_NAMES) for each in snapshots]
    if regions is not None:
        regions = {
            **select_fields(regions, reach="max_distance", idle_after="idle_timeout"),
            **select_fields(regions["state"], "centres", "modes", "support", "counters", facts="statistics"),
            "scale": select_fields(regions["scale"], "table", columns="column_count"),
        }
    return {
        **select_fields(data, rows="row_count", window_rows="window_row_count"),
        "initial_sample": migrate_stream_rows(data["first_window"]),
        "regions": regions,
        "history": {**select_fields(history, "stride", windows="window_count"), "snapshots": snapshots},
        "queues": {name: migrate_stream_rows(rows) for name, rows in data["queues"].items()},
    }


def _migrate_deferred_classifier(data: Json) -> Json:
    classifier, base, companion = migrate_classifier(data), data["settings"]["base"], data["companion_model"]
    policy = data["strategy"]
    if is_stored := isinstance(base, dict):
        classifier["settings"] = classifier["settings"] | {"base": base["description"]}
    if companion["type"] == "forest":
        parameters = format_1_learners.migrate_tree_pools(companion)
        classes = np.union1d(format_1_learners.list_tree_labels(companion), policy["kept"]["labels"])
    else:
        parameters, classes = format_1_learners.migrate_class_counts(companion), np.flatnonzero(companion["counts"])
    job, version = data["waiting"], data["version"]
    return {
        **select_fields(data, "events", "last_notice", rebuilds="rebuild_count"),
        "classifier": classifier,
        "base": {"estimator": base["estimator"]} if is_stored else None,
        "companion": parameters,
        "ensemble": {"statistics": data["blend"]["record"], "companion_classes": list(map(int, classes[:2]))},
        "registry": {
            "latest_number": version,
            "current": _migrate_version(data["fitted"], version),
            "previous": _migrate_version(policy.get("retired"), version - 1),
        },
        "policy": _migrate_policy(policy),
        "tracker": _migrate_tracker(data),
        "pending_job": job and {name.replace("asked", "requested_rows"): value for name, value in job.items()},
    }


MIGRATIONS = {"deferred-classifier": _migrate_deferred_classifier}
