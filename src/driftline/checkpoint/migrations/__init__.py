"""Migration of an older checkpoint's JSON to the current format. Its arrays are already resolved."""

from driftline.checkpoint.codecs import Json
from driftline.checkpoint.migrations import format_1_engine, format_1_learners, format_1_retraining, format_1_summaries

_MODULES = format_1_learners, format_1_summaries, format_1_retraining, format_1_engine
_MIGRATIONS = {tag: migration for module in _MODULES for tag, migration in module.MIGRATIONS.items()}


def _migrate_content(content: Json) -> Json:
    model = {"model": _migrate_content(content["model"])} if "model" in content else {}
    return {"type": content["type"], **model, "state": _MIGRATIONS[content["type"]](content)}


def migrate_document(document: dict[str, Json]) -> dict[str, Json]:
    """Return the format 1 `document`, the parsed `state.json`, in format 2."""
    return document | {"content": _migrate_content(document["content"]), "metadata": document["notes"]}
