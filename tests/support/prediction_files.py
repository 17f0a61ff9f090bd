"""Runs a replay that writes a predictions file."""

import polars as pl

import driftline as dl


def replay_to_file(output_directory, stream, model, **settings):
    """Replay `stream` through `model` with `settings`. Return the result, and the file from `output_directory`."""
    path = output_directory / "predictions.csv"
    result = dl.replay(stream, model, predictions=path, **settings)
    return result, pl.read_csv(path, infer_schema_length=None)
