"""Format 1 migrations of schemas, rows and events, which the other migrations share."""

from collections.abc import Callable

from driftline.checkpoint.codecs import Json

type Migration = Callable[[Json], Json]

_BATCH_FIELDS = ("numbers", "codes", "labels", "weights")


def select_fields(data: Json, /, *unchanged_names: str, **new_names: str) -> Json:
    """Return the fields `unchanged_names` of `data`, and those in `new_names`, given as old="new", renamed."""
    return {name: data[name] for name in unchanged_names} | {new: data[old] for old, new in new_names.items()}


def migrate_row_store(data: Json, /, **new_names: str) -> Json:
    """Return the `RowStoreState` of the table `data`, with further columns renamed by `new_names`, as old="new"."""
    columns = {new_names.get(name, name): column for name, column in data.items() if name not in _BATCH_FIELDS}
    lists = {name: {"objects": each, "shape": [len(each)]} for name, each in columns.items() if isinstance(each, list)}
    return {"batch": select_fields(data, *_BATCH_FIELDS), "columns": columns | lists}


def migrate_stream_rows(data: Json, /, **new_names: str) -> Json:
    """Do as `migrate_row_store` with `data` and `new_names`, and rename the columns of row metadata too."""
    request_names = {"chance": "request_probability", "reason": "request_reason"}
    return migrate_row_store(data, row="row_number", opinion="top_predictions", **request_names, **new_names)


def migrate_classifier(data: Json) -> Json:
    """Return the `ClassifierState` of the model `data`."""
    schema, reduction = data["schema"], data.get("reduction")
    if reduction:
        reduction = select_fields(reduction, "centre", "matrix", first_rows="fit_rows", used="input_indices")
    columns = select_fields(schema, "classes", "grows_on_predict", order="column_order", rows="row_count")
    columns.update(column_kinds=dict(schema["kinds"]), categories=dict(schema["categories"]))
    return {"settings": data["settings"], "schema": columns, "reduction": reduction}
