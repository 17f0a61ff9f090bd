"""The format 1 migration of a monitor or a replay."""

from driftline.checkpoint.codecs import Json
from driftline.checkpoint.migrations.format_1_data import Migration, migrate_stream_rows, select_fields
from driftline.checkpoint.migrations.format_1_summaries import migrate_load_shedder

_LABEL_COLUMN_NAMES = {"due": "due_time", "promised": "available_time", "matures": "maturity_time", "given": "is_given"}
_OTHER_COLUMN_NAMES = {"shed": "is_shed", "shown": "label_status", "said": "record", "shares": "probabilities"}


def _migrate_span(data: Json) -> Json:
    return data and ({"seconds": data["length"]} if data["timed"] else int(data["length"]))


def _migrate_counts(data: Json) -> Json:
    return select_fields(data, "totals", by_class="class_counts", ranks="score_histogram")


def _migrate_series(data: Json) -> Json:
    return {
        **select_fields(data, "confusion", "baselines", "windows_per_point"),
        **select_fields(data, seen="class_weights", windows="window_count"),
        "closed_windows": _migrate_counts(data["closed"]),
        "open_window": _migrate_counts(data["window"]),
        "points": [point | {"window": _migrate_counts(point["window"])} for point in data["points"]],
    }


def _migrate_engine(data: Json, settings: Json, counts: Json, sampled_series: list[Json], awaited_rows: Json) -> Json:
    row_count, request_count, mean_utility = data["budget"]["state"].tolist()
    row_counts = select_fields(data, rows="row_count", window_rows="window_row_count")
    runner = select_fields(data, "classes", own_events="events", first_row="row_offset", checked="reports_new_classes")
    metrics = {"labelled": _migrate_series(data["scores"]), "sampled": list(map(_migrate_series, sampled_series))}
    counts |= select_fields(data, labels_given="given", labels_lost="lost", labels_assumed="assumed")
    store = migrate_stream_rows(data["pending"], **_LABEL_COLUMN_NAMES, **_OTHER_COLUMN_NAMES)
    return {
        "settings": {
            **select_fields(data, "seed", "pending_bytes"),
            "budget": data["budget"]["share"],
            "window": _migrate_span(data["window"]),
            "assume_label": data["after"] and data["classes"]["values"][data["assumed_class"]],
            "after": _migrate_span(data["after"]),
            "shed": data["shedder"]["settings"]["share"],
            **settings,
        },
        "runner": runner,
        "clock": select_fields(data, "latest_time", "window_end", clock="tick") | row_counts,
        "sampler": {"row_count": row_count, "request_count": request_count, "mean_utility": mean_utility},
        "shedder": migrate_load_shedder(data["shedder"]),
        "scheduler": {"due_time": data["rebuild_due"], "awaited_rows": awaited_rows},
        "joiner": {"store": store, "metrics": metrics, "counts": counts},
        "elapsed_seconds": data["seconds"],
    }


def _migrate_monitor(data: Json) -> Json:
    sampled_series = [data["requested_scores"][name] for name in ("themselves", "passed_over")]
    return _migrate_engine(data, {}, dict(data["totals"]), sampled_series, data["awaited"])


def _migrate_replay(data: Json) -> Json:
    delay = "window" if data["delay"] is None else _migrate_span(data["delay"])
    settings = select_fields(data, "warmup", "labelled") | {"delay": delay}
    return _migrate_engine(data, settings, {"expired": data["rows_expired"]}, [], data["pending"]["row"][:0])


MIGRATIONS: dict[str, Migration] = {"monitor": _migrate_monitor, "replay": _migrate_replay}
