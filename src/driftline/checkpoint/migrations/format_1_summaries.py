"""Format 1 migrations of the samplers, sketches, synopses, windows and load shedder."""

from driftline.checkpoint.codecs import Json
from driftline.checkpoint.migrations.format_1_data import Migration, select_fields


def _select_counting(data: Json, /, *unchanged_names: str, **new_names: str) -> Json:
    return select_fields(data, "settings", "count", *unchanged_names, **new_names)


def _migrate_sampler(data: Json, /, *unchanged_names: str, **new_names: str) -> Json:
    items = data["sample"]
    is_frame = isinstance(items, dict) and "frame" in items
    if isinstance(items, dict):
        items = items["frame"] if is_frame else select_fields(items, "shape", values="objects")
    return _select_counting(data, "positions", *unchanged_names, **new_names) | {"items": items, "is_frame": is_frame}


def migrate_load_shedder(data: Json) -> Json:
    """Return the `LoadShedderState` of the load shedder `data`."""
    return _select_counting(data, "shed", "labelled_shed", state="statistics")


def _migrate_aggregates(data: Json) -> Json:
    names = "mean", "squared_deviation_sum", "min", "max"
    return _select_counting(data) | dict(zip(names, data["state"].tolist(), strict=True))


def _migrate_quantiles(data: Json) -> Json:
    levels = [(level["values"], level["counts"]) for _, level in data["levels"]]
    return _select_counting(data, slack="max_rank_shift") | {"levels": levels}


def _migrate_frequent_items(data: Json) -> Json:
    items, counts = [item for item, _ in data["counters"]], [count for _, count in data["counters"]]
    return _select_counting(data, "error") | {"items": items, "item_counts": counts}


MIGRATIONS: dict[str, Migration] = {
    "reservoir": lambda data: _migrate_sampler(data, "slots", state="skip_state"),
    "weighted-reservoir": lambda data: _migrate_sampler(data, "priorities"),
    "recent-reservoir": lambda data: _migrate_sampler(data, "priorities"),
    "class-reservoir": lambda data: _migrate_sampler(data, "priorities", "classes", codes="class_codes"),
    "interval-sample": _migrate_sampler,
    "random-projection": lambda data: select_fields(data, "settings"),
    "random-subset": lambda data: select_fields(data, "settings"),
    "incremental-pca": lambda data: (
        select_fields(data, "settings", "sketch", "centre", waiting="buffered_rows")
        | select_fields(data, folded="sketched_row_count", lost="truncation_error")
    ),
    "count-min": lambda data: select_fields(data, "settings", "table"),
    "load-shedder": migrate_load_shedder,
    "aggregates": _migrate_aggregates,
    "histogram": lambda data: _select_counting(data, "counts", "exponent", first="first_bin"),
    "quantiles": _migrate_quantiles,
    "distinct-count": lambda data: _select_counting(data, "hashes"),
    "second-moment": lambda data: _select_counting(data, "table"),
    "frequent-items": _migrate_frequent_items,
    "haar-synopsis": lambda data: _select_counting(
        data, "levels", "starts", "differences", waiting="unpaired_sums", dropped="level_errors"
    ),
    "sliding-window": lambda data: (
        _select_counting(data, now="latest_time") | select_fields(data["rows"], value="values", time="times")
    ),
    "exponential-histogram": lambda data: _select_counting(data, "total", marks="boundaries", arrivals="positions"),
    "tilted-window": lambda data: _select_counting(data, "sums", lows="minima", highs="maxima"),
}
