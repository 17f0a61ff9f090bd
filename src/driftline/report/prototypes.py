"""The prototype map, with a slider over windows (figure 6 of the prototype paper)."""

import bisect
from collections import Counter
from operator import attrgetter

import numpy as np

from driftline.arrays import FloatArray
from driftline.data.events import NEW_REGION, REBUILD, STALE_REGION, Event
from driftline.data.row_batch import MISSING
from driftline.models.protocol import Model
from driftline.report import charts
from driftline.report.charts import Figure, PlotlyObject, escape_text, format_count, to_json_numbers, truncate_text
from driftline.retraining.classifier import DeferredClassifier
from driftline.retraining.prototypes.history import PrototypeSnapshot
from driftline.retraining.prototypes.rank_scale import MISMATCH_DISTANCE
from driftline.summaries.sketching import IncrementalPCA

type ClassMarkers = dict[int, PlotlyObject]  # by class code

_MAX_POINTS = 5000  # summed over all frames
_MAX_LEGEND_CLASSES, _MAX_CATEGORIES, _MAX_FRAME_EVENTS = 12, 8, 2
_MIN_SHIFT = 0.1  # in the feature's quantile scale
CHANGE_KINDS = (REBUILD, NEW_REGION, STALE_REGION)
_OTHER_MARKER: PlotlyObject = {"color": charts.GRAY, "symbol": "hexagon", "size": 10}
_UNLABELED_MARKER: PlotlyObject = {"color": charts.GRAY, "symbol": "circle-open", "size": 10}
_RING_MARKER: PlotlyObject = {"color": charts.TEXT_COLOR, "symbol": "circle-open", "line": {"width": 1.5}}


def _project_snapshots(model: DeferredClassifier, snapshots: list[PrototypeSnapshot]) -> tuple[FloatArray, list[str]]:
    """Return the 2-D positions of the prototypes in all `snapshots`, and the titles of the two axes."""
    assert model.tracker.regions is not None
    centers = np.vstack([snapshot.centres for snapshot in snapshots])
    modes = np.vstack([snapshot.modes for snapshot in snapshots])
    names, columns = model.schema.numeric_names[: centers.shape[1]], [centers.astype(np.float64)]
    if len(names) <= 2 and not modes.size:
        values = model.tracker.regions.scale.inverse_transform(columns[0])
        return np.pad(values, ((0, 0), (0, 2 - len(names)))), [*names, "", ""][:2]
    for name, codes in zip(model.schema.nominal_names, modes.T, strict=False):
        frequent_codes = [code for code, _ in Counter(codes.tolist()).most_common(_MAX_CATEGORIES)]
        columns.append((codes[:, None] == frequent_codes) * np.sqrt(MISMATCH_DISTANCE / 2))
        names += [name] * len(frequent_codes)
    points, pca = np.hstack(columns), IncrementalPCA(2)
    pca.update(points)
    titles = []
    for component in pca.components:
        top_names = list(dict.fromkeys(names[index] for index in np.argsort(-np.abs(component))))[:2]
        titles.append("Mostly " + ", ".join(truncate_text(name, 18) for name in top_names))
    return pca.transform(points), titles


def describe_prototype_shift(model: Model, region: int | None, row: int) -> str:
    """Name up to three features in which the prototype of `region` differs between `model`'s snapshots around `row`.

    A new region is compared with the nearest prototype of the earlier snapshot.
    """
    if region is None or not isinstance(model, DeferredClassifier):
        return ""
    snapshots = model.tracker.history.snapshots
    after_index = bisect.bisect_left(snapshots, row, key=attrgetter("row_count"))
    regions, schema = model.tracker.regions, model.schema
    if regions is None or not 0 < after_index < len(snapshots) or region not in snapshots[after_index].ids:
        return ""
    before, after = snapshots[after_index - 1 : after_index + 1]
    center, mode = after.centres[after.ids == region], after.modes[after.ids == region]
    distances = ((before.centres - center) ** 2).sum(axis=1) + MISMATCH_DISTANCE * (before.modes != mode).sum(axis=1)
    origin_index = np.where(before.ids == region, -1, distances).argmin()
    centers = np.vstack([before.centres[origin_index], center]).astype(np.float64)
    modes = np.vstack([before.modes[origin_index], mode])
    scale, descriptions = regions.scale, []
    values, shifts = scale.inverse_transform(centers), np.abs(centers[1] - centers[0])
    for index in np.flatnonzero((modes[0] != modes[1]) & (modes != MISSING).all(axis=0)):
        old, new = (schema.categories[schema.nominal_names[index]].values[code] for code in modes[:, index])
        descriptions.append(f"{schema.nominal_names[index]} from {old} to {new}")
    for index in np.argsort(-shifts)[: np.count_nonzero(shifts > _MIN_SHIFT)]:
        pair = values[:, index]
        old, new = (scale.compare_to_constant(index, value) or _format_value(value, pair) for value in pair)
        descriptions += [f"{schema.numeric_names[index]} from {old} to {new}"] * (old != new)
    return ", ".join(descriptions[:3])


def _format_value(value: float, pair: FloatArray) -> str:
    """Format `value` to the precision that gives the larger of `pair` three significant digits."""
    magnitude = np.abs(np.nan_to_num(pair)).max()
    decimals = max(0, 2 - int(np.floor(np.log10(magnitude)))) if magnitude else 0
    return f"{round(float(value), decimals) + 0.0:,.10g}"


def build_prototype_map(model: DeferredClassifier) -> Figure:
    """Return a figure with one frame per snapshot of `model`.

    Color and symbol encode the class, and area the sampled row count. The initial frame is the last one with the most
    classes.
    """
    snapshots = model.tracker.history.snapshots
    max_frame_count = max(1, _MAX_POINTS // max(len(snapshot.ids) for snapshot in snapshots))
    snapshots = charts.sample_evenly(snapshots, max_frame_count)
    positions, titles = _project_snapshots(model, snapshots)
    counts: Counter[int] = Counter()
    for snapshot in snapshots:
        for code, label_count in zip(snapshot.classes.tolist(), snapshot.label_counts.tolist(), strict=True):
            counts[code] += label_count
    del counts[MISSING]
    legend_codes = [code for code, _ in counts.most_common(_MAX_LEGEND_CLASSES)]
    markers = {code: charts.build_marker_style(index) for index, code in enumerate(legend_codes)}
    legend_entries = [(model.classes[code], markers[code]) for code in legend_codes]
    legend_entries += [("other classes", _OTHER_MARKER)] * (len(counts) > len(legend_codes))
    legend_entries += [("no label yet", _UNLABELED_MARKER)] * any(MISSING in snapshot.classes for snapshot in snapshots)
    legend_entries.append(("changed", _RING_MARKER | {"size": 13}))
    empty_trace = {"mode": "markers", "x": [None], "y": [None]}
    legend = [{**empty_trace, "name": escape_text(name, 16), "marker": marker} for name, marker in legend_entries]

    frames, previous_row = [], 0
    changes = [event for event in model.events if event.kind in CHANGE_KINDS]
    frame_positions = np.split(positions, np.cumsum([len(snapshot.ids) for snapshot in snapshots]))
    for snapshot, points in zip(snapshots, frame_positions, strict=False):
        frame_changes = [event for event in changes if previous_row < event.row <= snapshot.row_count]
        frames.append(_build_frame(model, snapshot, points, markers | {MISSING: _UNLABELED_MARKER}, frame_changes))
        previous_row = snapshot.row_count
    low, high = np.nan_to_num(positions).min(axis=0), np.nan_to_num(positions).max(axis=0)
    margin = np.where(high > low, 0.1 * (high - low), 1)
    ranges = np.column_stack([low - margin, high + margin]).tolist()
    axes = [charts.build_axis(title, range=bounds) for title, bounds in zip(titles, ranges, strict=True)]
    chart = charts.build_figure(legend, axes, height=440 + 8 * len(legend), showlegend=True)
    chart["layout"]["legend"].update(itemclick=False, itemdoubleclick=False)
    start_row = max(reversed(snapshots), key=lambda snapshot: len(set(snapshot.classes.tolist()) - {MISSING})).row_count
    chart["layout"]["meta"]["start"] = sum(snapshot.row_count < start_row for snapshot in snapshots)
    return chart | {"frames": frames}


def _build_frame(
    model: Model, snapshot: PrototypeSnapshot, points: FloatArray, markers: ClassMarkers, changes: list[Event]
) -> PlotlyObject:
    sizes = (7 + 23 * np.sqrt(snapshot.label_counts / snapshot.label_counts.max(initial=1))).round()
    styles = [markers.get(code, _OTHER_MARKER) for code in snapshot.classes.tolist()]
    names = ["no label yet" if code == MISSING else truncate_text(model.classes[code], 30) for code in snapshot.classes]
    titles = (f"Region {region}: {name}" for region, name in zip(snapshot.ids, names, strict=True))
    texts = zip(titles, snapshot.row_counts, snapshot.label_counts, strict=True)
    hover = [charts.format_hover_text(title, f"{total:,} rows, {sampled:,} sampled") for title, total, sampled in texts]
    marker = {key: [each[key] for each in styles] for key in ("color", "symbol")} | {"opacity": 0.75}
    has_changed = np.isin(snapshot.ids, [event.region for event in changes if event.region is not None])
    ring = _RING_MARKER | {"size": to_json_numbers(sizes[has_changed] * 1.3 + 10)}
    regions = _build_trace(points, marker=marker | {"size": to_json_numbers(sizes)}, hovertext=hover, hoverinfo="text")
    traces = [regions, _build_trace(points[has_changed], marker=ring, hoverinfo="skip")]
    event_lines = [f"Row {event.row:,}: {truncate_text(event.message, 300)}" for event in changes[-_MAX_FRAME_EVENTS:]]
    sample = f"{format_count(len(points), 'region')}, {format_count(int(snapshot.label_counts.sum()), 'row')} sampled"
    summary = f"The window that ended at row {snapshot.row_count:,}: {sample}."
    return {"name": "\n".join([summary, *event_lines]), "data": traces}


def _build_trace(positions: FloatArray, **attributes: object) -> PlotlyObject:
    x, y = map(to_json_numbers, positions.T)
    return {"x": x, "y": y, "mode": "markers", "showlegend": False, **attributes}
