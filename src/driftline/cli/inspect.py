"""`driftline inspect`."""

import json
import os
from typing import Annotated, Any

from typer import Argument, Option

from driftline.cli import display
from driftline.cli.options import AsJson
lazy from driftline.backtest.replay import Replay
lazy from driftline.checkpoint import open_checkpoint
lazy from driftline.models.classifier import Classifier
lazy from driftline.monitor import Monitor

_MAX_EVENTS = 20


def inspect_checkpoint(
    file: Annotated[str, Argument(metavar="FILE", help="A checkpoint.")],
    depth: Annotated[int, Option(min=0, metavar="N", help="How many levels of a tree to show.")] = 4,
    as_json: AsJson = False,
) -> None:
    """Show what a checkpoint holds: settings, columns, size, history, and the tree or the regions."""
    checkpoint = open_checkpoint(file, trust=None)
    content = checkpoint.content
    model = content.model if isinstance(content, Monitor | Replay) else content
    fields = {"holds": type(content).__name__, "format": checkpoint.format, "written_by": checkpoint.written_by}
    fields |= {"file_bytes": os.path.getsize(file), "needs_trust": checkpoint.untrusted_types}
    fields |= _describe_model(model, depth) if isinstance(model, Classifier) else {"settings": repr(model)}
    if content is not model:
        history = {name: value for name, value in content.result().to_dict().items() if not isinstance(value, dict)}
        fields["history"] = {**history, "pending_rows": len(content.engine.joiner.store)}
        fields["options"] = {**checkpoint.metadata.get("options", {}), "budget": content.engine.sampler.rate}
    fields["events"] = [str(event) for event in getattr(content, "events", ())]
    print(json.dumps(fields, default=repr) if as_json else _format_fields(fields))


def _describe_model(model: Classifier[Any], depth: int) -> dict[str, object]:
    schema = model.schema
    nominal_kinds = {name: f"nominal, {len(values):,} categories" for name, values in schema.categories.items()}
    return {
        "model": model.name,
        "rows": schema.row_count,
        "model_bytes": model.nbytes,
        "settings": {name: value for name, value in model.settings.items() if name != "class_cost" or value},
        "columns": schema.column_kinds | nominal_kinds,
        "classes": model.classes,
        "tree": model.describe(depth).splitlines() if hasattr(model, "describe") else [],
        "regions": model.describe_regions() if hasattr(model, "describe_regions") else [],
    }


def _format_value(value: object) -> str:
    return f"{value:,}" if type(value) is int else f"{value:.4g}" if isinstance(value, float) else str(value)


def _format_fields(fields: dict[str, Any]) -> str:
    fields = {name.replace("_", " ").capitalize(): value for name, value in fields.items()}
    scalars = [(title, _format_value(value)) for title, value in fields.items() if not isinstance(value, dict | list)]
    sections = [display.format_table(scalars)]
    for title, value in fields.items():
        if isinstance(value, dict):
            value = [f"{key}: {_format_value(item)}" for key, item in value.items() if item not in (None, (), [])]
        if value and isinstance(value, list):
            if title == "Events" and len(value) > _MAX_EVENTS:
                title, value = f"Events (the last {_MAX_EVENTS} of {len(value):,})", value[-_MAX_EVENTS:]
            sections.append("\n  ".join([f"{title}:", *map(str, value)]))
    return "\n\n".join(sections)
