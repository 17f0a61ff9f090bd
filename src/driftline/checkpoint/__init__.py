"""The checkpoint archive, its codecs and its migrations. docs/checkpoints.md describes the format."""

from driftline.checkpoint.archive import dump_checkpoint, load, open_checkpoint, parse_checkpoint, save

__all__ = ["dump_checkpoint", "load", "open_checkpoint", "parse_checkpoint", "save"]
